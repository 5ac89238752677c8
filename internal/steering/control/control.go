// Package control is the plugin's loop that knows how this host stands as a
// candidate for each VIP. It keeps the VIPs' history, watches keepalived and, when
// steering is on, writes the track files. Package steering makes the decisions.
package control

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// poll is how often keepalived's sockets and tracked files are looked at.
const poll = time.Second

// Config is the plugin's settings for steering.
type Config struct {
	// TrackDir is empty when steering is off.
	TrackDir string
	// Namespaces are those whose jobs may steer.
	Namespaces []string
}

// Published is what the loop tells the rest of the plugin.
type Published struct {
	// Reading is the one that the rest was made from.
	Reading *vip.Reading
	// Broken has the allocations whose run keeps crashing.
	Broken    map[string]bool
	Standings map[string]vip.Standing
	Advised   bool
	// Released has the sessions whose run is stopping and need not wait any longer.
	Released map[*share.Session]bool
}

// Controller is the loop.
type Controller struct {
	Config
	Published latest.Value[Published]

	readings  *latest.Value[vip.Reading]
	stateFile string
	log       hclog.Logger
	messages  chan message

	// The rest belongs to Run.
	memory     memory
	unsaved    bool
	files      trackFiles
	keepalived keepalivedWatch
	sessions   map[*share.Session]share.Message
	problem    string
}

// New returns a Controller that starts nothing.
func New(readings *latest.Value[vip.Reading], stateFile string, log hclog.Logger) *Controller {
	return &Controller{readings: readings, stateFile: stateFile, log: log, messages: make(chan message), sessions: map[*share.Session]share.Message{}}
}

// Run blocks until ctx ends. It leaves the track files as they are.
func (c *Controller) Run(ctx context.Context) {
	first, err := c.readings.Wait(ctx)
	if err != nil {
		return
	}
	c.memory = c.restore(first, time.Now())
	c.files.written = map[string]int{}
	for _, path := range c.memory.Files {
		c.files.written[path] = unwritten
	}
	if c.keepalived.read == nil { // else a test has replaced the kernel
		probe := kernel.OpenVRRPProbe()
		defer probe.Close()
		c.keepalived.read = probe.Read
	}

	var heard []message
	var beat <-chan time.Time
	var polled *vip.Reading
	for {
		reading, changed := c.readings.Get()
		if beat == nil || reading != polled {
			c.keepalived.poll(reading.States, c.files.written)
			beat, polled = kernel.Beat(poll), reading
			heard = append(heard, c.connectedRuns()...) // their VIPs may be new, or grouped anew
		}
		var wake <-chan time.Time
		if at := c.pass(reading, heard, time.Now()); !at.IsZero() {
			wake = time.After(time.Until(at))
		}
		heard = nil
		select {
		case <-ctx.Done():
			return
		case m := <-c.messages:
			heard = c.take(m)
		case <-changed:
		case <-wake:
		case <-beat:
			beat = nil
		}
	}
}

// pass decides and applies once, and returns when to do so again at the latest.
func (c *Controller) pass(reading *vip.Reading, heard []message, now time.Time) (wake time.Time) {
	advice := c.advice()
	next := memory{VIPs: map[string]remembered{}}
	orders := map[string]order{}
	out := Published{Reading: reading, Broken: map[string]bool{}, Standings: map[string]vip.Standing{}, Advised: advice != nil, Released: map[*share.Session]bool{}}
	for _, u := range unitsOf(reading.States) {
		last := c.memory.steeringOf(u)
		state, shown := c.steer(u, last, steering.Input{Now: now, Held: u.held(), News: newsFor(u, heard), Advice: u.advice(advice)}, orders)
		if at := state.WakeAt(now); !at.IsZero() && (wake.IsZero() || at.Before(wake)) {
			wake = at
		}
		for _, id := range state.BrokenAllocations() {
			out.Broken[id] = true
		}
		keepalived, cause := c.keepalived.state(u)
		if last.Fault != "" {
			cause = last.Fault
		}
		for _, s := range u {
			before, known := c.memory.recall(s.VIP)
			standing := steering.Record(before.Standing, before.Held || !known && s.Held(), s.Held(), now, cause)
			standing.Keepalived, standing.Steering, standing.Priority = keepalived, shown, 0
			if s.Instance != nil {
				standing.Priority = s.Instance.Priority
			}
			out.Standings[s.Name], next.VIPs[s.Name] = standing, remembered{s.Held(), standing, state}
		}
		for session, said := range c.sessions {
			if run := said.Run; run != nil && run.Phase == share.Stopping && u.has(run.VIP) && !state.HandingOver() {
				out.Released[session] = true
			}
		}
	}

	// The files come first: a client is waiting for them.
	err := c.files.apply(orders)
	if last, _ := c.Published.Get(); last == nil || !reflect.DeepEqual(*last, out) {
		c.Published.Set(out)
	}
	c.logChanges(next)
	next.Files = slices.Sorted(maps.Keys(c.files.written))
	if c.unsaved || !reflect.DeepEqual(next, c.memory) {
		failed := next.save(c.stateFile)
		c.memory, c.unsaved, err = next, failed != nil, errors.Join(err, failed)
	}
	c.logProblem(err)
	return wake
}

// steer takes one step for a unit, and adds its track files to orders.
func (c *Controller) steer(u unit, before steering.State, in steering.Input, orders map[string]order) (steering.State, vip.SteeringState) {
	if c.TrackDir == "" {
		return steering.State{}, vip.SteeringOff
	}
	state := steering.Step(before, in)
	anyTracked := false
	for _, s := range u {
		path, tracked, safe := trackFile(c.TrackDir, s.VIP)
		if orders[path] = (order{value: steering.ValueNoOpinion}); safe {
			orders[path] = order{value: state.Value(), fault: tracked && state.Fault != ""}
		}
		anyTracked = anyTracked || tracked
	}
	if !anyTracked {
		state.Fault, state.Owed = "", "" // keepalived would not hear of it
		return state, vip.SteeringUntracked
	}
	return state, state.Steering()
}

func (c *Controller) logChanges(next memory) {
	for name, now := range next.VIPs {
		before, known := c.memory.VIPs[name]
		if now.Steering.Fault != "" && before.Steering.Fault == "" {
			c.log.Info("handing the vip over", "vip", name, "cause", string(now.Steering.Fault))
		}
		if known && (!now.Standing.Left.Equal(before.Standing.Left) || now.Standing.Cause != before.Standing.Cause) {
			c.log.Info("vip left this node", "vip", name, "cause", string(now.Standing.Cause))
		}
		if now.Standing.Steering != before.Standing.Steering || now.Standing.Keepalived != before.Standing.Keepalived {
			c.log.Info("standing changed", "vip", name, "steering", string(now.Standing.Steering), "keepalived", string(now.Standing.Keepalived))
		}
	}
}

func (c *Controller) logProblem(err error) {
	var problem string
	if err != nil {
		problem = err.Error()
	}
	if problem != "" && problem != c.problem {
		c.log.Error("cannot write a file; retrying", "error", hclog.Quote(problem))
	}
	c.problem = problem
}
