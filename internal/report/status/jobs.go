package status

import (
	"maps"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
)

// NoCopy means that a gated or `run` group has no allocation on a candidate. No
// watcher gives this reason, since each sees only its own node's allocations.
const NoCopy decide.Reason = "no_copy"

// details says what an operator can do about each reason that is stuck.
var details = map[decide.Reason]string{
	decide.NoDestination:    "no ready, eligible node meets its VIP constraints",
	decide.DeploymentHalted: "its deployment is failed or paused, so Nomad would not place it: resume that, or run the job again",
	decide.FollowInvalid:    "vip_follow must be auto, strict or off",
	decide.GateNotPrestart:  "its gate is not a prestart task, and so holds nothing back",
	decide.VIPUnwatched:     "it names a VIP that its node does not declare",
	decide.VIPAmbiguous:     "which VIP it means is unknown, since the name has a variable that only its node can expand",
	decide.CrashLoop:        "a task of it keeps crashing: see `nomad alloc logs`",
	decide.NoRoom:           "the node that it should go to has no room for it",
	decide.ConstraintUnmet:  "the node that it should go to does not suit it",
	decide.NoHostNetwork:    "the node that it should go to lacks its host_network",
	decide.ServersStale:     "the servers have not heard that the VIP has moved: see the agent's log on its node",
	decide.Unplaced:         "it has no allocation, though a node meets its VIP constraints: see `nomad job status`",
}

// jobRow is a row of the jobs' table, with what it was made from.
type jobRow struct {
	Placement
	group  decide.Group
	nodeID string
	// allocation is the zero value where one is lacking.
	allocation decide.Allocation
}

func placement(g decide.Group, reason decide.Reason, state decide.Progress) jobRow {
	d := jobRow{Placement: Placement{Namespace: g.Job.Namespace, Job: g.Job.Name, Group: g.Name, Way: "follow", State: state, Reason: reason}, group: g}
	if g.StandsBy() {
		d.Way = "standby"
	} else if g.Runs() {
		d.Way = "run"
	}
	if state == decide.Stuck {
		d.Detail = details[reason]
	}
	return d
}

// on gives the row a node, and the allocation there if there is one.
func (d jobRow) on(n nomadapi.Node, a decide.Allocation) jobRow {
	d.Node, d.nodeID, d.Allocation, d.allocation = n.Name, n.ID, a.ID, a
	return d
}

func (d *jobRow) markStuck(detail string) { d.State, d.Detail = decide.Stuck, detail }

func sameGroup(a, b decide.Group) bool { return a.Job == b.Job && a.Name == b.Name }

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
func (c cluster) unplaced(g decide.Group) jobRow {
	accepted := slices.ContainsFunc(c.Nodes, func(n nomadapi.Node) bool { return n.Accepts(g) })
	moving := c.moving()
	halted, isHalted := c.Halted[g.Job]
	switch {
	case !accepted && moving:
		return placement(g, decide.AwaitingDestination, decide.Moving)
	case !accepted:
		return placement(g, decide.NoDestination, decide.Stuck)
	case isHalted && halted == g.Revision && g.Type != "system":
		return placement(g, decide.DeploymentHalted, decide.Stuck)
	case moving:
		return placement(g, decide.Unplaced, decide.Moving)
	}
	d := placement(g, decide.Unplaced, decide.Stuck)
	for _, n := range c.Nodes {
		if why := n.Refuses(g).Detail; why != "" {
			d.Detail = "it has no allocation: " + why
		}
	}
	return d
}
