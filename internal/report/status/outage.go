package status

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// aftermath is how long after a VIP's last move a job that does not serve is put down to that move.
const aftermath = 45 * time.Second

// markOutages marks as stuck the groups that do not serve yet, long after a VIP began
// to move. Each move alone may be recent, while clients have had no answer since the first.
func (c cluster) markOutages(rows []jobRow) {
	for _, candidacies := range c.byVIP {
		if c.Now.Sub(changed(candidacies)) >= aftermath {
			continue
		}
		longSeries := c.Now.Sub(movesBegan(candidacies)) > overdue
		for i, d := range rows {
			if d.State == verdict.Moving && c.awaitedByClients(d, rows) &&
				(longSeries || c.missedLastStay(d.group, candidacies)) && !c.servedLately(d.group, candidacies) {
				rows[i].markStuck("a VIP began to move over " + overdue.String() + " ago, and this does not run where it should yet")
			}
		}
	}
}

// missedLastStay reports whether a group that needs the VIP never ran during its last stay, though
// the stay and the group both began over overdue ago. However long that stay was, it ended no outage.
func (c cluster) missedLastStay(g model.Group, candidacies []candidacy) bool {
	host := slices.MaxFunc(candidacies, func(a, b candidacy) int {
		return lastStay(a, candidacies).end.Compare(lastStay(b, candidacies).end)
	})
	last := lastStay(host, candidacies)
	needed := len(c.byVIP) == 1 || slices.ContainsFunc(usedNames(g, host.node), host.answersTo)
	// The allocations of a node that is down are not read.
	if !needed || !host.node.Ready || last.end.IsZero() || c.Now.Sub(last.start) <= overdue {
		return false
	}
	old := func(at time.Time) bool { return !at.IsZero() && c.Now.Sub(at) > overdue }
	var existed bool
	for _, a := range c.Allocations {
		if !sameGroup(a.Group, g) {
			continue
		}
		if a.NodeID == host.node.ID && last.overlaps(a) {
			return false
		}
		for _, state := range a.Tasks {
			existed = existed || old(state.Started) || old(state.At)
		}
	}
	return existed
}

// servedLately reports whether a group kept up with the VIP until less than overdue
// ago: it was running on a holder when that lost the VIP, or has run since on the new one.
func (c cluster) servedLately(g model.Group, candidacies []candidacy) bool {
	return slices.ContainsFunc(candidacies, func(host candidacy) bool {
		last := lastStay(host, candidacies)
		return slices.ContainsFunc(c.Allocations, func(a model.Allocation) bool {
			return a.NodeID == host.node.ID && sameGroup(a.Group, g) &&
				(c.Now.Sub(last.end) <= overdue && last.endedWhileRunning(a) || c.justStoppedOnHolder(a, host))
		})
	})
}

// justStoppedOnHolder reports whether an allocation's main tasks have run since the VIP came to
// its host, until less than overdue ago. A standby looks so until the servers hear that the VIP has left.
func (c cluster) justStoppedOnHolder(a model.Allocation, host candidacy) bool {
	arrived := host.standing.LastArrival()
	if host.claimed || !host.hasStanding {
		arrived = later(arrived, host.Since) // the servers may know only of an earlier stay, or of none
	}
	return host.Held() && allMainTasks(a, func(state model.TaskState) bool {
		return state.Started.After(arrived) && state.Crashes == 0 && c.Now.Sub(state.At) <= overdue
	})
}

// allMainTasks reports whether every task that has no lifecycle hook passes a test.
func allMainTasks(a model.Allocation, passes func(model.TaskState) bool) bool {
	return !slices.ContainsFunc(a.Group.Tasks, func(t model.Task) bool { return t.Hook == "" && !passes(a.Tasks[t.Name]) })
}

// takeover is how long keepalived may leave a VIP without a holder. The end of a stay
// may be known only from the next arrival, and tasks gave way that much earlier.
const takeover = 4 * time.Second

// stay is a time for which one host held a VIP.
type stay struct{ start, end time.Time }

// lastStay returns a host's last stay that has ended, or the zero value.
func lastStay(host candidacy, candidacies []candidacy) stay {
	last := stay{end: host.standing.Left}
	untold := host.saidHeld && !host.Held()
	for _, at := range host.standing.Arrivals {
		if untold || at.Before(last.end) {
			last.start = later(last.start, at)
		}
	}
	if untold {
		last.end = changed(candidacies)
	}
	// A host that has yet to tell the servers lost the VIP when the next stay began. One that
	// noticed late, or was left in a split brain, lost its clients when the present stay did.
	for _, other := range candidacies {
		for _, at := range other.standing.Arrivals {
			if (untold || other.Held() && at.Equal(other.standing.LastArrival())) && at.After(last.start) && at.Before(last.end) {
				last.end = at
			}
		}
	}
	return last
}

// endedWhileRunning reports whether all the main tasks of an allocation ran at the stay's end.
func (s stay) endedWhileRunning(a model.Allocation) bool {
	return allMainTasks(a, func(state model.TaskState) bool {
		started := !state.Started.IsZero() && state.Started.Before(s.end)
		// A task that is back behind its gate may have last started in an earlier stay.
		stoppedLater := state.At.After(s.end.Add(-takeover)) && (state.State == "dead" || state.Started.After(s.start))
		return started && (state.State == "running" || stoppedLater)
	})
}

// overlaps reports whether all the main tasks of an allocation may have run at some time in the stay.
func (s stay) overlaps(a model.Allocation) bool {
	return allMainTasks(a, func(state model.TaskState) bool {
		return state.Started.Before(s.end) && (state.State == "running" || !state.Started.IsZero() && state.At.After(s.start))
	})
}

// awaitedByClients reports whether a group's service depends on this row's coming into place.
func (c cluster) awaitedByClients(d jobRow, rows []jobRow) bool {
	if d.Way == "follow" {
		return snapshot.FollowsHolder(d.group) &&
			!slices.ContainsFunc(rows, func(other jobRow) bool { return other.State == verdict.Settled && sameGroup(other.group, d.group) })
	}
	return d.Way == "standby" && d.nodeID != "" && activeOnHolder(d.group) && among(c.holdersOf(snapshot.AwaitedVIPs(d.group, c.Node(d.nodeID))), d.nodeID)
}

// movesBegan returns the start of the VIP's latest series of moves. In a series, the
// VIP either has no holder or stays on each for less than overdue.
func movesBegan(candidacies []candidacy) time.Time {
	began := changed(candidacies)
	var times []time.Time
	var left, arrivedBefore time.Time
	var leftUntold bool
	for _, s := range candidacies {
		times = append(append(times, s.standing.Left), s.standing.Arrivals...)
		left, leftUntold = later(left, s.standing.Left), leftUntold || s.saidHeld && !s.Held()
		for _, at := range s.standing.Arrivals {
			if began.Sub(at) > withdrawal {
				arrivedBefore = later(arrivedBefore, at)
			}
		}
	}
	// Under preemption the former holder leaves just after an arrival, and the VIP has a holder throughout.
	if !leftUntold && !left.IsZero() && left.Sub(arrivedBefore) > withdrawal && left.Before(began) {
		began = left
	}
	slices.SortFunc(times, func(a, b time.Time) int { return b.Compare(a) })
	for _, at := range times {
		if at.Before(began) && began.Sub(at) < overdue {
			began = at
		}
	}
	return began
}
