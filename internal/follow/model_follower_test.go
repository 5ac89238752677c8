package follow

import (
	"errors"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

const (
	heartbeat = 30 * time.Second
	// staleness is the most by which a watcher's copy of task states lags.
	staleness = 250 * time.Millisecond
)

// defect breaks a simulated watcher on purpose.
type defect struct {
	world func(*World)
	plan  func([]decision.Decision)
}

func (d defect) planner(w World, m *Memory) []decision.Decision {
	if d.world != nil {
		d.world(&w)
	}
	plan := Plan(w, m)
	if d.plan != nil {
		d.plan(plan)
	}
	return plan
}

// simFollower drives a Follower as the watcher does. It takes a step only when
// that would wake: on a change, a finished call, the step's Again and the heartbeat.
type simFollower struct {
	on      *simNode
	process *lifetime

	node        feed[model.Node]
	allocations feed[[]model.Allocation]
	cluster     feed[Cluster]

	state    Follower
	snapshot Snapshot
	plan     []decision.Decision
	timer    alarm
	inFlight map[string]bool
}

func newSimFollower(n *simNode) *simFollower {
	f := &simFollower{on: n, process: n.watcher, inFlight: map[string]bool{}}
	f.node = feed[model.Node]{process: f.process, link: &n.link, wake: f.wake, read: func() model.Node { return n.record }}
	f.allocations = feed[[]model.Allocation]{process: f.process, link: &n.link, wake: f.wake, read: n.allocations}
	f.cluster = feed[Cluster]{process: f.process, link: &n.link, wake: f.wake, read: func() (c Cluster) {
		for _, peer := range n.nomad.nodes {
			c.Nodes = append(c.Nodes, peer.record)
		}
		return c
	}}
	f.state.plan = n.nomad.defect.planner
	f.node.restart()
	f.allocations.restart()
	return f
}

func (f *simFollower) wake() {
	n := f.on
	f.timer.generation++
	if f.snapshot.ReadBefore(n.reading) {
		f.snapshot.Held = n.reading.HeldNames()
		f.node.restart()
		f.allocations.restart()
	}
	if f.snapshot.Lost = f.node.value == nil || f.allocations.value == nil; !f.snapshot.Lost {
		f.snapshot.Node, f.snapshot.Allocations = *f.node.value, *f.allocations.value
	}
	if n.reading == nil {
		return
	}
	step := f.state.Step(n.now(), n.reading, f.snapshot, f.cluster.value)
	f.plan = step.Verdicts
	for _, d := range step.Changed {
		n.log(d.Allocation.ID, "verdict:", string(d.Reason))
		a := n.nomad.all[d.Allocation.Created-1]
		a.healing = d.Reason == verdict.GateJammed || a.healing && d.Reason.Progress() != verdict.Settled
	}
	for _, d := range step.Begin {
		f.begin(d)
	}
	if step.ReadCluster {
		f.cluster.restart()
	}
	f.cluster.want(len(step.Seeking) > 0)
	if wait := step.Again.Sub(n.now()); !step.Again.IsZero() && wait <= heartbeat {
		f.timer.set(f.process, wait, f.wake)
	} else if !f.snapshot.Lost {
		f.timer.set(f.process, heartbeat, f.beat)
	}
}

// beat is a backstop, so it must never find anything new.
func (f *simFollower) beat() {
	before := f.plan
	f.wake()
	if !slices.EqualFunc(before, f.plan, func(a, b decision.Decision) bool { return a.Reason == b.Reason && a.Action == b.Action }) {
		f.on.violate(errOverslept, f.on.name)
	}
}

func (f *simFollower) begin(d decision.Decision) {
	n, id := f.on, d.Allocation.ID
	a := n.nomad.all[d.Allocation.Created-1]
	n.log(id, "call:", string(d.Action))
	if harm := f.harm(d, a); harm != "" {
		n.violate(errHarm, string(d.Action), "of", id, harm)
	}
	serve := a.restart
	if d.Action != decision.Restart {
		serve = func(reply func(error)) { n.nomad.stop(a, reply) }
	}
	if d.Action == decision.Stop && a.stopAskedAt == 0 {
		a.stopAskedAt = n.elapsed
	}
	f.inFlight[id] = true
	n.call(f.process, serve, func(err error) {
		delete(f.inFlight, id)
		if f.state.Ended(id, outcomeOf(err), n.now()) {
			f.wake()
		}
	})
}

func outcomeOf(err error) decision.Outcome {
	switch {
	case err == nil:
		return decision.Done
	case errors.Is(err, errEnded):
		return decision.Refused
	}
	return decision.Failed
}

// harm says what is wrong with an action, by all that the watcher could know.
func (f *simFollower) harm(d decision.Decision, a *simAllocation) string {
	n, job := f.on, f.on.nomad.job
	a.noteState()
	switch {
	case n.reading.Unknown:
		return "on an unknown reading"
	case f.inFlight[a.ID]:
		return "with a call in flight"
	case job.Follow == "off":
		return "with vip_follow off"
	case d.Action == decision.Reevaluate && a.Live:
		return "while it is live"
	case d.Action == decision.Restart && n.reading.States[0].Held() && n.elapsed-a.jammedAt > staleness:
		return "on the holder, and not jammed"
	case d.Action == decision.Restart && !n.reading.States[0].Held() && n.elapsed-max(a.openAt, a.jammedAt) > staleness:
		return "behind its gate"
	case d.Action != decision.Stop, d.Reason == verdict.EndUnreported && (a.failed || a.run.ended):
		return ""
	case job.suits(n.reading.States[0].Held()):
		return "in its place by the kernel"
	case job.suits(f.node.value.Devices["web"]):
		return "in its place by the servers"
	case d.Allocation.Migrating:
		return "when it is already marked"
	case job.Follow != "strict" && !slices.ContainsFunc(f.cluster.value.Nodes, n.nomad.feasible):
		return "with nowhere to go"
	}
	return ""
}
