package decide

import (
	"errors"
	"slices"
	"time"
)

const (
	heartbeat = 30 * time.Second
	// staleness is the most by which a watcher's copy of task states lags.
	staleness = 250 * time.Millisecond
)

// defect breaks a simulated watcher on purpose.
type defect struct {
	world func(*World)
	plan  func([]Decision)
}

// simFollower is the watcher's follow loop. It plans only when that would wake:
// on a change, a finished call, a Decision's Again and the heartbeat.
type simFollower struct {
	on      *simNode
	process *lifetime

	node        feed[Node]
	allocations feed[[]Allocation]
	cluster     feed[Cluster]

	held     bool
	memory   Memory
	plan     []Decision
	timer    alarm
	inFlight map[string]bool
}

func newSimFollower(n *simNode) *simFollower {
	f := &simFollower{on: n, process: n.watcher, inFlight: map[string]bool{}}
	f.node = feed[Node]{process: f.process, link: &n.link, wake: f.wake, read: func() Node { return n.record }}
	f.allocations = feed[[]Allocation]{process: f.process, link: &n.link, wake: f.wake, read: n.allocations}
	f.cluster = feed[Cluster]{process: f.process, link: &n.link, wake: f.wake, read: func() (c Cluster) {
		for _, peer := range n.nomad.nodes {
			c.Nodes = append(c.Nodes, peer.record)
		}
		return c
	}}
	f.node.restart()
	f.allocations.restart()
	return f
}

func (f *simFollower) wake() {
	n := f.on
	f.timer.generation++
	if n.reading != nil && n.reading.States[0].Held() != f.held {
		f.held = !f.held
		f.node.restart()
		f.allocations.restart()
	}
	if n.reading == nil || f.node.value == nil || f.allocations.value == nil {
		return
	}
	now := n.now()
	world := World{Now: now, Kernel: n.reading, Node: *f.node.value, Allocations: *f.allocations.value, Cluster: f.cluster.value}
	if tamper := n.nomad.defect.world; tamper != nil {
		tamper(&world)
	}
	f.plan = Plan(world, &f.memory)
	if tamper := n.nomad.defect.plan; tamper != nil {
		tamper(f.plan)
	}
	for _, d := range f.memory.Note(f.plan, now) {
		n.log(d.Allocation.ID, "verdict:", string(d.Reason))
		a := n.nomad.all[d.Allocation.Created-1]
		a.healing = d.Reason == GateJammed || a.healing && d.Reason.Progress() != Settled
	}

	next, woken := heartbeat, f.beat
	for _, d := range f.plan {
		if d.Again.After(now) && d.Again.Sub(now) <= next {
			next, woken = d.Again.Sub(now), f.wake
		}
		if d.Action != Leave {
			f.begin(d)
		}
	}
	f.cluster.want(slices.ContainsFunc(f.plan, func(d Decision) bool { return d.NeedsCluster }))
	f.timer.set(f.process, next, woken)
}

// beat is a backstop, so it must never find anything new.
func (f *simFollower) beat() {
	before := f.plan
	f.wake()
	if !slices.EqualFunc(before, f.plan, func(a, b Decision) bool { return a.Reason == b.Reason && a.Action == b.Action }) {
		f.on.violate(errOverslept, f.on.name)
	}
}

func (f *simFollower) begin(d Decision) {
	n, id := f.on, d.Allocation.ID
	a := n.nomad.all[d.Allocation.Created-1]
	n.log(id, "call:", string(d.Action))
	if harm := f.harm(d, a); harm != "" {
		n.violate(errHarm, string(d.Action), "of", id, harm)
	}
	serve := a.restart
	if d.Action != Restart {
		serve = func(reply func(error)) { n.nomad.stop(a, reply) }
	}
	if d.Action == Stop && a.stopAskedAt == 0 {
		a.stopAskedAt = n.elapsed
	}
	f.memory.Began(d, n.now())
	f.inFlight[id] = true
	n.call(f.process, serve, func(err error) {
		delete(f.inFlight, id)
		f.memory.Ended(id, outcomeOf(err), n.now())
		f.wake()
	})
}

func outcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return Done
	case errors.Is(err, errEnded):
		return Refused
	}
	return Failed
}

// harm says what is wrong with an action, by all that the watcher could know.
func (f *simFollower) harm(d Decision, a *simAllocation) string {
	n, job := f.on, f.on.nomad.job
	a.noteState()
	switch {
	case n.reading.Unknown:
		return "on an unknown reading"
	case f.inFlight[a.ID]:
		return "with a call in flight"
	case job.Follow == "off":
		return "with vip_follow off"
	case d.Action == Reevaluate && a.Live:
		return "while it is live"
	case d.Action == Restart && f.held && n.elapsed-a.jammedAt > staleness:
		return "on the holder, and not jammed"
	case d.Action == Restart && !f.held && n.elapsed-max(a.openAt, a.jammedAt) > staleness:
		return "behind its gate"
	case d.Action != Stop, d.Reason == EndUnreported && (a.failed || a.run.ended):
		return ""
	case job.suits(f.held):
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
