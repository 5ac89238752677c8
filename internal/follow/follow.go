package follow

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/backoff"
	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// serversTimeout is how long the servers may disagree with the kernel before that counts as stuck.
const serversTimeout = 3 * attribute.Lag

// follow decides on a live allocation that is placed by a VIP.
func (p planner) follow(a model.Allocation) decision.Decision {
	last, mode := p.memory.attempts[a.ID], a.Group.Mode()
	if a.Migrating || last.Action == decision.Stop && last.InFlight() {
		return decision.Decision{Reason: verdict.Stopping} // another stop would only add an evaluation
	}
	if again := last.After(decision.StopTimeout); last.Action == decision.Stop && p.Now.Before(again) {
		return decision.Decision{Reason: verdict.Stopping, Again: again, NeedsCluster: last.Failed() && mode == model.FollowAuto}
	}

	byKernel, watched := p.kernelMeets(a.Group)
	byServers := placement.Meets(p.Node, a.Group)
	switch {
	case mode == "":
		return decision.Decision{Reason: verdict.FollowInvalid}
	case !watched:
		return decision.Decision{Reason: verdict.VIPUnwatched}
	case byKernel && byServers:
		return decision.Decision{Reason: verdict.InPlace}
	case mode == model.FollowOff:
		return decision.Decision{Reason: verdict.FollowOff}
	case p.Kernel.Unknown:
		return decision.Decision{Reason: verdict.ReadingUnknown}
	case byKernel:
		return p.awaitServers(decision.Decision{Reason: verdict.ServersBehind})
	}

	d := decision.Decision{NeedsCluster: mode == model.FollowAuto}
	previous := p.memory.attempts[a.Previous]
	if previous.Action == decision.Stop {
		d.Repeats = previous.Repeats + 1 // the last stop landed here again
	}
	notBefore := previous.Ended.Add(backoff.Nth(d.Repeats, time.Second, decision.LongestBackoff))
	var to *placement.Destination
	var refusal placement.Refusal
	if mode == model.FollowAuto && !byServers {
		to, refusal = p.destinations.find(a.Group)
	}
	switch {
	case p.destinations.replaced[a.ID]:
		// The other node was read after this one. The room that seems to be lacking there is its own.
		d.Reason = verdict.Stopping
	case byServers:
		// Stopped now, it could be placed on this node again.
		d.Reason = verdict.AwaitingServers
		return p.awaitServers(d)
	case mode == model.FollowAuto && p.Cluster == nil:
		d.Reason = verdict.AwaitingCluster
	case refusal.Reason == verdict.NoDestination:
		d.Reason = verdict.NoDestination
		if due := p.changed.Add(attribute.Lag); p.Now.Before(due) {
			d.Reason, d.Again = verdict.AwaitingDestination, due
		}
	case refusal.Reason != "":
		d.Reason, d.Detail, d.Again = refusal.Reason, refusal.Detail, p.destinations.until
	case mode == model.FollowAuto && p.halted(a.Group):
		d.Reason = verdict.DeploymentHalted
	case d.Repeats > 0 && p.Now.Before(notBefore):
		d.Reason, d.Again = verdict.BackingOff, notBefore
	case last.InFlight():
		d.Reason = verdict.Restarting
	default:
		d.Reason, d.Action = verdict.Misplaced, decision.Stop
		if to != nil {
			to.Expect(a.Group)
		}
	}
	return d
}

// awaitServers limits the wait for the servers to hear what the kernel says.
func (p planner) awaitServers(d decision.Decision) decision.Decision {
	if due := p.changed.Add(serversTimeout); p.Now.Before(due) {
		d.Again = due
	} else if !p.changed.IsZero() {
		d.Reason = verdict.ServersStale
	}
	return d
}

// kernelMeets is Node.Meets with the kernel's values for the VIP keys. If watched
// is false, the group depends on a VIP that this watcher does not know, and met
// means nothing.
func (p planner) kernelMeets(g model.Group) (met, watched bool) {
	watched = true
	var undeclared bool
	resolve := func(target string) (string, bool) {
		key := model.VIPKey(target)
		servers, published := p.Node.Resolve(target)
		if key == "" {
			return servers, published
		}
		name, _ := attribute.SplitKey(key)
		if _, known := p.held[name]; name != "" && !known {
			_, renamed := p.Kernel.Find(name)
			watched, undeclared = watched && !published && !renamed, true
		}
		value, ok := p.attrs[key]
		if key == attribute.AnyHeld && value == "false" && (p.Kernel.Partial || servers == "true" && p.holdsUnwatched()) {
			watched = false
		}
		return value, ok
	}
	met = placement.MeetsWith(g, resolve, p.held)
	for _, c := range g.Constraints {
		// A job that keeps away from a VIP is in place on a node that has never heard
		// of it. One that fails for want of the name may only have lost the name.
		if undeclared = false; !placement.Holds(c, resolve) && undeclared {
			watched = false
		}
	}
	for _, d := range g.Devices {
		if _, known := p.held[d.Name]; d.Name != "" && !known {
			watched = false
		}
		for name := range p.Node.Devices {
			if _, known := p.held[name]; !known && d.Name == "" {
				watched = false
			}
		}
	}
	return met, watched
}

// holdsUnwatched reports whether the plugin sees a VIP here that this watcher
// was not told of.
func (p planner) holdsUnwatched() bool {
	for key, value := range p.Node.Attributes {
		name, field := attribute.SplitKey(key)
		if _, known := p.held[name]; field == attribute.FieldHeld && value == "true" && !known {
			return true
		}
	}
	return false
}

// halted reports whether Nomad would withhold a placement that it cannot make at once.
// A system job's new node gets its allocation whatever becomes of the old one.
func (p planner) halted(g model.Group) bool {
	deployed, ok := p.Cluster.Halted[g.Job]
	return ok && g.Type != "system" && deployed.Created == g.Revision.Created && deployed.Version >= g.Revision.Version
}

// Departed returns the last allocation of each group that has none left alive
// among these. Batch jobs are left out, since they are meant to end.
func Departed(allocations []model.Allocation) []model.Allocation {
	last := map[model.GroupID]model.Allocation{}
	for _, a := range allocations {
		if other, found := last[a.Group.ID()]; !found || a.Live || !other.Live && a.Created > other.Created {
			last[a.Group.ID()] = a
		}
	}
	var departed []model.Allocation
	for _, a := range last {
		if !a.Live && a.Group.Type != "batch" && a.Group.Type != "sysbatch" {
			departed = append(departed, a)
		}
	}
	return departed
}
