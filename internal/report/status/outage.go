package status

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
)

// aftermath is how long after a VIP's last move a job that does not serve is put down to that move.
const aftermath = 45 * time.Second

// markOutages marks as stuck the groups that do not serve yet, long after a VIP began
// to move. Each move alone may be recent, while clients have had no answer since the first.
func (c cluster) markOutages(rows []jobRow) {
	var overlong bool
	for _, candidacies := range c.byVIP {
		overlong = overlong || c.Now.Sub(changed(candidacies)) < aftermath && c.Now.Sub(movesBegan(candidacies)) > overdue
	}
	for i, d := range rows {
		if overlong && d.State == decide.Moving && c.awaitedByClients(d, rows) {
			rows[i].markStuck("a VIP began to move over " + overdue.String() + " ago, and this does not run where it should yet")
		}
	}
}

// awaitedByClients reports whether a group's service depends on this row's coming into place.
func (c cluster) awaitedByClients(d jobRow, rows []jobRow) bool {
	if d.Way == "follow" {
		return !slices.ContainsFunc(rows, func(other jobRow) bool { return other.State == decide.Settled && sameGroup(other.group, d.group) })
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
