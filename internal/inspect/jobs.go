package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// overdue is how long a job may take to follow a VIP, or to start. A VIP takes
// some 3 s to move, so clients have then had no answer for nearly 30 s.
const overdue = 25 * time.Second

// details says what an operator can do about each reason that is stuck.
var details = map[verdict.Reason]string{
	verdict.NoDestination:    "no ready, eligible node meets its VIP constraints",
	verdict.DeploymentHalted: "its deployment is failed or paused, so Nomad would not place it: resume that, or run the job again",
	verdict.FollowInvalid:    "vip_follow must be auto, strict or off",
	verdict.GateNotPrestart:  "its gate is not a prestart task, and so holds nothing back",
	verdict.VIPUnwatched:     "it names a VIP that its node does not declare",
	verdict.VIPAmbiguous:     "which VIP it means is unknown, since the name has a variable that only its node can expand",
	verdict.CrashLoop:        "a task of it keeps crashing: see `nomad alloc logs`",
	verdict.NoRoom:           "the node that it should go to has no room for it",
	verdict.ConstraintUnmet:  "the node that it should go to does not suit it",
	verdict.NoHostNetwork:    "the node that it should go to lacks its host_network",
	verdict.ServersStale:     "the servers have not heard that the VIP has moved: see the agent's log on its node",
	verdict.Unplaced:         "it has no allocation, though a node meets its VIP constraints: see `nomad job status`",
	verdict.BackingOff:       "stopping or restarting it has not helped: see the watcher's log, and look for a VIP that flaps",
	verdict.NotReady:         "its -ready or its -demote does not pass: see `nomad alloc logs`",
	verdict.OutOfStep:        "its data is behind the last primary's, so it is not promoted",
	verdict.ForeignData:      "its data is from before the job began afresh: save it, delete nomad-vip.*.state in its -state-dir, and run `nomad alloc restart`",
	verdict.AwaitingLease:    "another copy holds the lease, or may: see whether two hosts have the VIP",
	verdict.LeaseUnknown:     "Nomad's servers do not answer it or refuse it, so it cannot have the lease: see `nomad alloc logs -stderr`",
	verdict.Unreported:       "its `run` has not said whether it serves: give the group a share task, or replace the allocation if it has one",
}

// jobRow is a row of the jobs' table, with what it was made from.
type jobRow struct {
	Placement
	group  model.Group
	nodeID string
	// allocation is the zero value where one is lacking.
	allocation model.Allocation
}

// newRow takes a node and an allocation that may be zero.
func newRow(g model.Group, n nomad.Node, a model.Allocation, reason verdict.Reason) jobRow {
	row := jobRow{group: g, nodeID: n.ID, allocation: a, Placement: Placement{
		Namespace: g.Job.Namespace, Job: g.Job.Name, Group: g.Name, Way: "run", Node: n.Name, Allocation: a.ID, State: reason.Progress(), Reason: reason,
	}}
	if g.StandsBy() {
		row.Way = "standby"
	} else if g.Follows() && !g.Runs() {
		row.Way = "follow"
	}
	if row.State == verdict.Stuck {
		row.Detail = cmp.Or(details[reason], "see `nomad alloc status`")
	}
	return row
}

func (row *jobRow) markStuck(detail string) { row.State, row.Detail = verdict.Stuck, detail }

// addUpJobs returns a row for each live allocation on a ready node, and for each that is lacking.
func (snap *Snapshot) addUpJobs() (all []jobRow) {
	byGroup := map[model.GroupID][]jobRow{}
	for _, a := range snap.Allocations {
		// A share task may be there for something else than a `run`.
		unrelated := !a.Group.Follows() && !waitsEverywhere(a.Group) && a.MainTasksRun()
		if n := snap.node(a.NodeID); a.Live && n.Ready && !unrelated {
			byGroup[a.Group.ID()] = append(byGroup[a.Group.ID()], snap.rowOf(a, n))
		}
	}
	for _, g := range snap.dueGroups() {
		byGroup[g.ID()] = append(byGroup[g.ID()], snap.lacking(g, byGroup[g.ID()])...)
		snap.markOutage(g, byGroup[g.ID()])
	}
	all = slices.Concat(slices.Collect(maps.Values(byGroup))...)
	slices.SortFunc(all, func(a, b jobRow) int {
		return slices.Compare([]string{a.Namespace, a.Job, a.Group, a.Node, a.Allocation}, []string{b.Namespace, b.Job, b.Group, b.Node, b.Allocation})
	})
	return all
}

// rowOf gives an allocation the reason that its host reports. What the servers know serves where the host
// says nothing, and where it says that all is well and they know better, as when its report lags or it is frozen.
func (snap *Snapshot) rowOf(a model.Allocation, n nomad.Node) jobRow {
	if snap.Silent[n.ID] {
		return newRow(a.Group, n, a, verdict.Unreported)
	}
	// An allocation with no event has only just been placed.
	reason, since, detail := snap.byServers(a, n), later(cmp.Or(a.LastEvent(), snap.Now), changed(snap.candidaciesOf(a.Group))), ""
	doubted := reason.Progress() != verdict.Settled && reason != verdict.Unreported
	if said := snap.reported(a); said.Reason != "" && !said.Ended && said.Reason != verdict.Running && (!doubted || said.Reason.Progress() != verdict.Settled) {
		reason, since, detail = said.Reason, said.Since, said.Detail
	}
	row := newRow(a.Group, n, a, reason)
	needsWatcher, watcher := reason == verdict.Misplaced || reason == verdict.GateOpen, snap.watcherOn(n.ID)
	switch ended := endedTask(a); {
	case row.State == verdict.Stuck && detail != "":
		row.Detail += ": " + detail
	case row.State != verdict.Moving:
	case ended != "" && (reason == verdict.Starting || reason == verdict.NotRunning):
		row.markStuck("task " + ended + " has ended on " + n.Name + ", and does not run again yet: see `nomad alloc status`")
	case needsWatcher && watcher == WatcherMissing:
		row.markStuck("no watcher runs on " + n.Name + " to move it")
	case needsWatcher && watcher == WatcherDryRun:
		row.markStuck("the watcher on " + n.Name + " is a dry run, and will not move it")
	case snap.Now.Sub(since) <= overdue, reason == verdict.Unreported && n.Driver != nil && n.Report == nil: // host_unknown says why
	default:
		row.markStuck(cmp.Or(details[reason], fmt.Sprintf("it has made no progress on %s for %s: see `nomad alloc status` and the watcher's log", n.Name, overdue)))
	}
	return row
}

// byServers is what follows from an allocation's task states and its node's attributes alone.
func (snap *Snapshot) byServers(a model.Allocation, n nomad.Node) verdict.Reason {
	g := a.Group
	gateIs := func(state string) bool {
		return slices.ContainsFunc(g.Tasks, func(t model.Task) bool { return t.WaitFor != "" && a.Tasks[t.Name].State == state })
	}
	misplaced := !placement.Meets(n.Node, g)
	declared, held := snap.holdsAll(n.ID, awaitedVIPs(g, n))
	switch {
	case a.Migrating:
		return verdict.Stopping
	case g.Follows() && g.Mode() == "":
		return verdict.FollowInvalid
	case misplaced && g.Mode() == model.FollowOff:
		return verdict.FollowOff
	case misplaced:
		return verdict.Misplaced
	case g.StandsBy() && !declared:
		return verdict.Unreported
	case g.StandsBy() && !held && gateIs("running"):
		return verdict.Standby
	case g.StandsBy() && !held && gateIs("dead"):
		return verdict.GateOpen
	case !a.MainTasksRun() && (g.StandsBy() || g.Follows()):
		return verdict.Starting
	case !a.MainTasksRun():
		return verdict.NotRunning
	case g.StandsBy():
		return verdict.Active
	// A running task says nothing of hooks, nor of a `run` that its script has yet to start.
	case slices.ContainsFunc(runTasks(g), func(t model.Task) bool { return t.Run.Promotes || t.Run.Program == "" }):
		return verdict.Unreported
	case g.Runs():
		return verdict.Running
	}
	return verdict.InPlace
}

// endedTask names a task of the user's that has failed or waits for its restart block, or returns "".
func endedTask(a model.Allocation) string {
	for _, t := range a.Group.Tasks {
		if state := a.Tasks[t.Name]; t.Driver != attribute.Driver && (state.Failed || state.State == "pending" && state.Event == "Restarting" && state.Delay > 0) {
			return t.Name
		}
	}
	return ""
}

// markOutage marks a group as stuck if clients need it and no host has said that it served for a while.
// Each of its allocations may be new, as when the VIP keeps moving.
func (snap *Snapshot) markOutage(g model.Group, rows []jobRow) {
	mayServe := func(row jobRow) bool {
		return row.Reason.Serves() || row.Reason == verdict.Unreported && !snap.Silent[row.nodeID]
	}
	if slices.ContainsFunc(rows, mayServe) || snap.Now.Sub(snap.lastServed(g)) <= overdue {
		return
	}
	for i, row := range rows {
		_, onHolder := snap.holdsAll(row.nodeID, awaitedVIPs(row.group, snap.node(row.nodeID)))
		needed := followsHolder(g) || activeOnHolder(g) && (onHolder || row.nodeID == "")
		if needed && row.State == verdict.Moving {
			rows[i].markStuck(fmt.Sprintf("it has not served for over %s: see `nomad job status`, and whether its VIP keeps moving", overdue))
		}
	}
}

// lastServed returns when a group last served on any host, or else when its job was submitted.
// A version that answers a failure, as a revert does, does not start the count again.
func (snap *Snapshot) lastServed(g model.Group) (last time.Time) {
	if !slices.ContainsFunc(snap.Allocations, func(a model.Allocation) bool {
		return a.Group.ID() == g.ID() && a.Group.Revision != g.Revision && endedTask(a) != "" && g.Submitted.Sub(a.LastEvent()) < overdue
	}) {
		last = g.Submitted
	}
	for _, s := range snap.candidaciesOf(g) {
		report := cmp.Or(s.node.Report, &hostreport.Report{})
		untold, served := !report.Watched, time.Time{}
		for _, a := range report.Allocations {
			if a.GroupID() == g.ID() {
				served, untold = later(served, a.Served), untold || a.Serves()
			}
		}
		// The host has yet to say when the group stopped, so take the last moment that it may have.
		if untold {
			served = later(served, snap.lastEvent(g, s.node.ID))
		}
		// On a drained node, the VIP's coming and going has started nothing.
		if untold && (s.node.Eligible || slices.ContainsFunc(snap.Allocations, func(a model.Allocation) bool {
			return a.Live && a.NodeID == s.node.ID && a.Group.ID() == g.ID()
		})) {
			served = later(served, s.Since)
		}
		if displaced, ok := displacedAt(s, snap.terms[s.Name]); ok && displaced.Before(served) {
			served = displaced
		}
		last = later(last, served)
	}
	return last
}

// lastEvent returns when anything last happened to the group on a node, or with "" on any node.
func (snap *Snapshot) lastEvent(g model.Group, nodeID string) (last time.Time) {
	for _, a := range snap.Allocations {
		if (nodeID == "" || a.NodeID == nodeID) && a.Group.ID() == g.ID() {
			last = later(last, a.LastEvent())
		}
	}
	return last
}
