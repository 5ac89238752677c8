// Package control is the plugin's loop that knows how this host stands as a
// candidate for each VIP. It keeps the VIPs' history, watches keepalived and, when
// steering is on, writes the track files. Package steering makes the decisions.
package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// poll is how often keepalived's sockets and the files that it tracks are looked at.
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
	Fitness   map[string]hostreport.Fitness
	Advised   bool
	// Released has the sessions whose run is stopping and need not wait any longer.
	Released map[*share.Session]bool
	// Rejected has those whose run is to exit, because its version has failed on the VIP.
	Rejected map[*share.Session]bool
	// Standbys has those whose run is to prepare a handover, with the number of copies to wait for.
	Standbys map[*share.Session]int
}

// Controller is the loop.
type Controller struct {
	Config
	Published latest.Value[Published]
	// DrainedFile, if set, exists while the node is drained and steering is not paused. Unlike the state file, it must outlast a reboot.
	DrainedFile string

	trials    latest.Value[trials]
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
	c.files.written, c.files.seen = map[string]int{}, c.memory.Directory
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
			c.files.check(c.TrackDir, c.keepalived.sockets)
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

// pass decides and applies once, and returns when to do so again if that is before the next poll.
func (c *Controller) pass(reading *vip.Reading, heard []message, now time.Time) (wake time.Time) {
	said, units, orders := c.watcherSaid(), unitsOf(reading.States), map[string]order{}
	repaired := c.files.takeRepaired()
	states, shown := make([]steering.State, len(units)), make([]vip.SteeringState, len(units))
	for i, u := range units {
		in := steering.Input{Now: now, Held: u.held(), News: newsFor(u, heard), Advice: u.advice(said.Advice), Watcher: said.Watcher, Repaired: repaired}
		in.Followers = said.Watcher != nil && slices.ContainsFunc(said.Watcher.Followed, func(name string) bool { return name == "" || u.has(name) })
		states[i], shown[i] = c.steer(u, in, orders)
		if at := states[i].WakeAt(now); !at.IsZero() && (wake.IsZero() || at.Before(wake)) {
			wake = at
		}
	}
	// The files come first: a client is waiting for them.
	err := c.files.apply(orders)

	next := memory{VIPs: map[string]remembered{}, Files: slices.Sorted(maps.Keys(c.files.written)), Directory: c.files.seen}
	out := Published{
		Reading: reading, Advised: said.Advice != nil, Broken: map[string]bool{}, Standings: map[string]vip.Standing{},
		Fitness: map[string]hostreport.Fitness{}, Released: map[*share.Session]bool{}, Rejected: map[*share.Session]bool{}, Standbys: map[*share.Session]int{},
	}
	for i, u := range units {
		for _, s := range u {
			standing, fitness := c.standing(u, s, states[i], shown[i], now)
			out.Standings[s.Name], out.Fitness[s.Name], next.VIPs[s.Name] = standing, fitness, remembered{s.Held(), standing, states[i]}
			if states[i].Announce && s.Held() {
				go c.announce(s.VIP)
			}
		}
		c.answerRuns(&out, u, states[i], now)
	}
	if last, _ := c.Published.Get(); last == nil || !reflect.DeepEqual(*last, out) {
		c.Published.Set(out)
	}
	c.trials.Set(trials{states, said.Watcher})
	c.logChanges(next)
	if c.unsaved || !reflect.DeepEqual(next, c.memory) {
		failed := c.save(next)
		c.memory, c.unsaved, err = next, failed != nil, errors.Join(err, failed)
	}
	c.logProblem(err)
	return wake
}

// steer takes one step for a unit, and adds its track files to orders.
func (c *Controller) steer(u unit, in steering.Input, orders map[string]order) (steering.State, vip.SteeringState) {
	if c.TrackDir == "" {
		return steering.State{}, vip.SteeringOff
	}
	state := steering.Step(c.memory.steeringOf(u), in)
	anyTracked := false
	for _, s := range u {
		path, tracked, safe := trackFile(c.TrackDir, s.VIP)
		if orders[path] = (order{value: steering.ValueNoOpinion}); safe {
			orders[path] = order{value: state.Value, fault: tracked && (state.Fault != "" || state.Yields())}
		}
		anyTracked = anyTracked || tracked
	}
	if !anyTracked {
		state.Handover = steering.Handover{} // keepalived would not hear of it
		return state, vip.SteeringUntracked
	}
	return state, state.Shown
}

func (c *Controller) announce(v vip.VIP) {
	if err := kernel.Announce(v.Addresses); err != nil {
		c.log.Warn("cannot announce the vip", "vip", v.Name, "error", err)
	}
}

// standing returns what the host reports of one VIP of a unit.
func (c *Controller) standing(u unit, s vip.State, state steering.State, shown vip.SteeringState, now time.Time) (vip.Standing, hostreport.Fitness) {
	keepalived, cause := c.keepalived.state(u)
	if state.Yields() && shown.Works() {
		keepalived, cause = vip.KeepalivedFault, vip.CauseLease
	}
	before, known := c.memory.recall(s.VIP)
	standing := steering.Record(before.Standing, before.Held || !known && s.Held(), s.Held(), now, cmp.Or(before.Steering.Fault, cause))
	standing.Keepalived, standing.Steering, standing.Priority, standing.Problem = keepalived, shown, 0, ""
	standing.Orphaned, standing.Paused = s.Reason == vip.Orphaned, state.Paused
	if s.Instance != nil {
		standing.Priority = s.Instance.Priority
	}
	if shown.Works() {
		if standing.Problem = c.files.problem(); standing.Problem == "" && state.Ignored {
			standing.Problem = "keepalived kept the VIP when its track file told it to give it up: see that it is not frozen, " +
				"and may read that file, which SELinux or a read-only mount can prevent; then reload it"
		}
	}
	fitness := state.Fitness()
	if !shown.Works() || standing.Problem != "" {
		fitness.Value, fitness.Asks = steering.ValueNoOpinion, ""
	}
	return standing, fitness
}

// answerRuns adds what the runs of a unit are to be told, and which of them are broken.
func (c *Controller) answerRuns(out *Published, u unit, state steering.State, now time.Time) {
	rejected := map[string]bool{}
	for _, own := range state.Copies {
		if rejected[own.Allocation] = rejected[own.Allocation] || own.Rejected; own.Broken {
			out.Broken[own.Allocation] = true
		}
	}
	for session, said := range c.sessions {
		if run := runOf(said); run != nil && u.has(run.VIP) {
			if n := state.Standbys(jobOf(session, run)); n > 0 {
				out.Standbys[session] = n
			}
		}
		if run := said.Run; run != nil && u.has(run.VIP) {
			if run.Phase == share.Stopping && !state.HandingOver(now) {
				out.Released[session] = true
			}
			if rejected[session.Allocation] {
				out.Rejected[session] = true
			}
		}
	}
}

func (c *Controller) logChanges(next memory) {
	for name, now := range next.VIPs {
		before, known := c.memory.VIPs[name]
		if now.Steering.Fault != "" && before.Steering.Fault == "" {
			c.log.Info("handing the vip over", "vip", name, "cause", string(now.Steering.Fault))
		}
		if now.Steering.Paused != before.Steering.Paused {
			c.log.Info("pause changed", "vip", name, "paused", now.Steering.Paused)
		}
		if now.Steering.Refused && !before.Steering.Refused {
			c.log.Warn("not handing the vip over, since a job's -release has failed", "vip", name)
		}
		if known && (!now.Standing.Left.Equal(before.Standing.Left) || now.Standing.Cause != before.Standing.Cause) {
			c.log.Info("vip left this node", "vip", name, "cause", string(now.Standing.Cause))
		}
		if problem := now.Standing.Problem; problem != "" && problem != before.Standing.Problem {
			c.log.Error("steering does not work", "vip", name, "cause", hclog.Quote(problem))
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
