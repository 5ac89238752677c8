package status

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// overdue is how long a job may take to follow a VIP, or to start. A VIP takes
// some 3 s to move, so clients have then had no answer for nearly 30 s.
const overdue = 25 * time.Second

// replacementPatience is how long an allocation that replaces another may go without an event before it runs.
const replacementPatience = 5 * time.Second

const notActive = "its tasks do not run on the holder: see `nomad alloc status`"

// markIfStuck marks a moving allocation as stuck if no watcher will act on it, or it has waited too long.
func (c cluster) markIfStuck(d *jobRow, action decision.Action, n nomad.Node) {
	a := d.allocation
	if d.State != verdict.Moving {
		return
	}
	var moved time.Time
	for _, s := range snapshot.VIPsOf(n) {
		moved = later(moved, changed(c.byVIP[s.Name]))
	}
	// An allocation with no event may have been placed since the nodes were read.
	idle := !a.LastEvent().IsZero() && c.Now.Sub(later(moved, a.LastEvent())) > overdue
	switch watcher := c.watcherOn(n.ID); {
	case action != decision.Leave && watcher == snapshot.WatcherMissing:
		d.markStuck("no watcher runs on " + n.Name + " to " + string(action) + " it")
	case action != decision.Leave && watcher == snapshot.WatcherDryRun:
		d.markStuck("the watcher on " + n.Name + " is a dry run, and will not " + string(action) + " it")
	case c.Now.Sub(moved) > overdue && c.shouldServe(*d, n) && !c.justBegun(a):
		d.markStuck(notActive)
	case action != decision.Leave && idle:
		d.markStuck("the watcher on " + n.Name + " has not acted: run `nomad-vip doctor` there")
	case idle:
		d.markStuck("it has made no progress on " + n.Name + " for " + overdue.String() + ": see `nomad alloc status`")
	}
}

// shouldServe reports whether this allocation is the one that ought to answer on the VIP by now.
func (c cluster) shouldServe(d jobRow, n nomad.Node) bool {
	if d.Way == "follow" {
		return d.Reason == verdict.Starting && slices.ContainsFunc(snapshot.VIPsOf(n), vip.State.Held)
	}
	holders := c.holdersOf(snapshot.AwaitedVIPs(d.group, n))
	return activeOnHolder(d.group) && d.Reason != verdict.Stopping && among(holders, n.ID) && !c.gatesJustMoved(d.group, holders)
}

// justBegun reports whether an allocation has only just begun, as when its job is
// new or updated. That never excuses a gated one, which is placed long before its tasks start.
func (c cluster) justBegun(a model.Allocation) bool {
	if a.Group.StandsBy() || slices.ContainsFunc(slices.Collect(maps.Values(a.Tasks)), awaitsRestart) {
		return false
	}
	patience := overdue
	if a.Previous != "" {
		patience = replacementPatience
	}
	return a.LastEvent().IsZero() && a.Previous == "" || c.Now.Sub(a.LastEvent()) < patience
}

// awaitsRestart reports whether a task has ended by itself, and Nomad means to start it again.
func awaitsRestart(t model.TaskState) bool {
	return t.State == "pending" && t.Event == "Restarting" && t.Delay > 0
}
