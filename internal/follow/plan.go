package follow

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Action is what to ask of Nomad.
type Action string

// The actions.
const (
	Leave   Action = ""
	Stop    Action = "stop"
	Restart Action = "restart"
	// Reevaluate stops an allocation that has already stopped. That changes
	// nothing but makes an evaluation, for which the watcher has no other right.
	Reevaluate Action = "reevaluate"
)

// Decision is the verdict on one allocation.
type Decision struct {
	Allocation model.Allocation
	Reason     verdict.Reason
	Action     Action
	// Detail is the Refusal's, for a follower that has nowhere to go.
	Detail string
	// Again is when time alone could change the verdict; zero for never.
	Again time.Time
	// NeedsCluster tells the watcher to keep fetching other nodes and deployments.
	NeedsCluster bool
	// TasksToVerify are tasks whose state, as the servers have it, calls for the
	// restart but may be stale. The restart goes ahead only if the Nomad client
	// confirms the state of at least one.
	TasksToVerify []string
	// UnlessRunning are tasks to ask the client about next. One that runs cancels the restart,
	// and its answer makes the client report anew. If none does, the allocation may have ended
	// unreported. The restart then goes ahead, since only Nomad's refusal of it shows that.
	UnlessRunning []string

	repeats int // how many such actions in a row have not helped
}

// Acting reports whether an action is due, is under way, or is waiting to be tried again.
func (d Decision) Acting() bool {
	return d.Action != Leave || d.Reason == verdict.Stopping || d.Reason == verdict.Restarting || d.Reason == verdict.BackingOff || d.Reason == verdict.AwaitingPlacement
}

// Plan decides on every allocation that follows or stands by for a VIP.
func Plan(w World, m *Memory) []Decision {
	p := planner{World: w, memory: m, attrs: attribute.Of(w.Kernel), held: map[string]bool{}, newest: map[model.GroupID]uint64{}}
	p.destinations = newDestinations(w, m)
	for _, s := range w.Kernel.States {
		p.held[s.Name] = s.Held()
		p.changed = later(p.changed, s.Since)
	}
	for _, a := range w.Allocations {
		p.newest[a.Group.ID()] = max(p.newest[a.Group.ID()], a.Created)
	}
	var decisions []Decision
	for _, a := range w.Allocations {
		if d := p.noteCrashes(a, p.decide(a)); d.Reason != "" {
			d.Allocation = a
			decisions = append(decisions, d)
		}
	}
	return decisions
}

// planner is a World with what every decision would otherwise work out again.
type planner struct {
	World
	memory *Memory
	attrs  map[string]string // the VIP attributes by the kernel
	held   map[string]bool
	newest map[model.GroupID]uint64
	// changed is when a VIP last came or went.
	changed      time.Time
	destinations *destinations
}

// decide returns no Reason for an allocation that is none of nomad-vip's business.
func (p planner) decide(a model.Allocation) Decision {
	if !a.Live {
		return p.vacancy(a)
	}
	var follow Decision
	if a.Group.Follows() {
		follow = p.follow(a)
	}
	if !a.Group.StandsBy() || follow.Reason == verdict.Misplaced || follow.Reason == verdict.Stopping {
		return follow
	}
	gate := p.gate(a)
	if follow.Reason != "" && follow.Reason != verdict.InPlace && gate.Reason.Progress() == verdict.Settled {
		return follow
	}
	gate.NeedsCluster = follow.NeedsCluster
	gate.Again = sooner(gate.Again, follow.Again)
	return gate
}

// noteCrashes replaces a verdict that would hide a crash loop.
func (p planner) noteCrashes(a model.Allocation, d Decision) Decision {
	if crash, crashing := crashLoop(a, p.Now); crashing && (d.Reason == verdict.InPlace || d.Reason == verdict.Active || d.Reason == verdict.Starting) {
		d.Reason, d.Again = verdict.CrashLoop, sooner(d.Again, crash.Again)
	}
	return d
}
