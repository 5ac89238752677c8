package follow

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// placementTimeout is how long Nomad gets to fill an ended allocation's place by itself.
const placementTimeout = 3 * time.Second

// vacancy decides on an allocation that has ended. Where Nomad may leave its place empty
// until the job's next evaluation, it asks for one.
func (p planner) vacancy(a model.Allocation) decision.Decision {
	last := p.memory.attempts[a.ID]
	if !p.systemNodeEmpty(a, last) && !p.failureOverlooked(a, last) {
		return decision.Decision{}
	}
	d := decision.Decision{Reason: verdict.AwaitingPlacement}
	due := decision.Later(p.since(a, verdict.AwaitingPlacement).Add(placementTimeout), last.After(0))
	switch {
	case p.Kernel.Unknown:
		d.Reason = verdict.ReadingUnknown
	case last.InFlight():
	case p.Now.Before(due):
		d.Again = due
	default:
		d.Action = decision.Reevaluate
	}
	return d
}

// systemNodeEmpty reports whether a system job's allocation was stopped or lost, on a node
// that suits the job again. Nomad leaves such a node empty always in release 1.11.2, and in
// others if the VIP returns just as the allocation is stopped. An evaluation is due once each
// time the VIP moves, and again when that has been forgotten.
func (p planner) systemNodeEmpty(a model.Allocation, last decision.Attempt) bool {
	g := a.Group
	if g.Type != "system" || !g.Follows() || g.Mode() == model.FollowOff || !a.Migrating && !a.Lost || a.Created != p.newest[g.ID()] {
		return false
	}
	met, watched := p.kernelMeets(g)
	asked := last.Reevaluated() && last.Started.After(p.changed)
	return met && watched && placement.Accepts(p.Node, g) && !asked
}

// failureOverlooked reports whether a guarded allocation has failed, and is still not replaced
// when it should be. Nomad can overlook a failure in two ways. A leader that has just started
// makes no evaluation for an allocation that it has yet to load. And a delayed evaluation that
// meets a second failure names a later evaluation for it, but does not make that one.
// One evaluation is enough, and the job's reschedule block still decides. Asking marks the
// allocation, so no later watcher asks again.
func (p planner) failureOverlooked(a model.Allocation, last decision.Attempt) bool {
	guarded := slices.ContainsFunc(a.Group.Tasks, func(t model.Task) bool { return t.ExitWithout != "" })
	due := !a.ReplaceBy.IsZero() && !p.Now.Before(a.ReplaceBy)
	return a.Group.Type == "service" && guarded && due && !a.Migrating && !last.Reevaluated()
}
