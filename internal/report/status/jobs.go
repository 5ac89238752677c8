package status

import (
	"maps"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// NoCopy means that a gated or `run` group has no allocation on a candidate. No
// watcher gives this reason, since each sees only its own node's allocations.
const NoCopy verdict.Reason = "no_copy"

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
}

// jobRow is a row of the jobs' table, with what it was made from.
type jobRow struct {
	Placement
	group  model.Group
	nodeID string
	// allocation is the zero value where one is lacking.
	allocation model.Allocation
}

func newRow(g model.Group, reason verdict.Reason, state verdict.Progress) jobRow {
	d := jobRow{Placement: Placement{Namespace: g.Job.Namespace, Job: g.Job.Name, Group: g.Name, Way: "follow", State: state, Reason: reason}, group: g}
	if g.StandsBy() {
		d.Way = "standby"
	} else if g.Runs() {
		d.Way = "run"
	}
	if state == verdict.Stuck {
		d.Detail = details[reason]
	}
	return d
}

// on gives the row a node, and the allocation there if there is one.
func (d jobRow) on(n nomad.Node, a model.Allocation) jobRow {
	d.Node, d.nodeID, d.Allocation, d.allocation = n.Name, n.ID, a.ID, a
	return d
}

func (d *jobRow) markStuck(detail string) { d.State, d.Detail = verdict.Stuck, detail }

func sameGroup(a, b model.Group) bool { return a.Job == b.Job && a.Name == b.Name }

// placements returns a row for each live allocation, and for each that is lacking.
func (c cluster) placements() []jobRow {
	out := c.replay()
	for _, g := range c.DueGroups() {
		copies := slices.DeleteFunc(slices.Clone(out), func(d jobRow) bool { return !sameGroup(d.group, g) })
		switch everywhere := snapshot.WaitsEverywhere(g); {
		case len(copies) == 0 && (everywhere || g.Follows()):
			out = append(out, c.unplaced(g))
		case everywhere:
			out = append(out, c.lackingCopies(g, copies)...)
		}
	}
	c.markOutages(out)
	slices.SortFunc(out, func(a, b jobRow) int {
		return slices.Compare([]string{a.Namespace, a.Job, a.Group, a.Node, a.Allocation}, []string{b.Namespace, b.Job, b.Group, b.Node, b.Allocation})
	})
	return out
}

// moving reports whether any VIP has just come or gone anywhere.
func (c cluster) moving() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.byVIP)), func(s []candidacy) bool { return c.recent(changed(s)) })
}

// unplaced says why a group has no allocation.
func (c cluster) unplaced(g model.Group) jobRow {
	accepted := slices.ContainsFunc(c.Nodes, func(n nomad.Node) bool { return placement.Accepts(n.Node, g) })
	moving := c.moving()
	halted, isHalted := c.Halted[g.Job]
	switch {
	case !accepted && moving:
		return newRow(g, verdict.AwaitingDestination, verdict.Moving)
	case !accepted:
		return newRow(g, verdict.NoDestination, verdict.Stuck)
	case isHalted && halted == g.Revision && g.Type != "system":
		return newRow(g, verdict.DeploymentHalted, verdict.Stuck)
	case moving:
		return newRow(g, verdict.Unplaced, verdict.Moving)
	}
	d := newRow(g, verdict.Unplaced, verdict.Stuck)
	for _, n := range c.Nodes {
		if why := placement.Refuses(n.Node, g).Detail; why != "" {
			d.Detail = "it has no allocation: " + why
		}
	}
	return d
}
