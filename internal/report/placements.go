package report

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// NoCopy means that a gated or `run` group has no allocation on a candidate. It
// takes a view of the whole group, which no watcher has.
const NoCopy decide.Reason = "no_copy"

// overdue is how long a job may take to follow a VIP, or to start. A VIP takes
// some 3 s to move, so clients have then had no answer for nearly 30 s.
const overdue = 25 * time.Second

// replacementPatience is how long an allocation that replaces another may be silent before it runs.
const replacementPatience = 5 * time.Second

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

const notActive = "its tasks do not run on the holder: see `nomad alloc status`"

// decided is a row of the jobs' table, with what it was made from.
type decided struct {
	Placement
	group  decide.Group
	nodeID string
	// allocation is the zero value where one is lacking.
	allocation decide.Allocation
}

func placement(g decide.Group, reason decide.Reason, state decide.Progress) decided {
	d := decided{Placement: Placement{Namespace: g.Job.Namespace, Job: g.Job.Name, Group: g.Name, Way: "follow", State: state, Reason: reason}, group: g}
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
func (d decided) on(n nomadapi.Node, a decide.Allocation) decided {
	d.Node, d.nodeID, d.Allocation, d.allocation = n.Name, n.ID, a.ID, a
	return d
}

func (d *decided) stick(detail string) { d.State, d.Detail = decide.Stuck, detail }

func sameGroup(a, b decide.Group) bool { return a.Job == b.Job && a.Name == b.Name }

func (c Cluster) placements(stakes map[string][]stake) []decided {
	out := c.decideAll(stakes)
	for _, g := range c.dueGroups() {
		copies := slices.DeleteFunc(slices.Clone(out), func(d decided) bool { return !sameGroup(d.group, g) })
		switch everywhere := g.StandsBy() || g.Runs(); {
		case len(copies) == 0 && (everywhere || g.Follows()):
			out = append(out, c.pending(g, stakes))
		case everywhere:
			out = append(out, c.lackingCopies(g, copies, stakes)...)
		}
	}
	slices.SortFunc(out, func(a, b decided) int {
		return slices.Compare([]string{a.Namespace, a.Job, a.Group, a.Node, a.Allocation}, []string{b.Namespace, b.Job, b.Group, b.Node, b.Allocation})
	})
	return out
}

// dueGroups returns the groups that are meant to have an allocation now.
func (c Cluster) dueGroups() []decide.Group {
	var groups []decide.Group
	for _, job := range c.Jobs {
		for _, g := range job.Groups {
			if job.Due && g.Count > 0 {
				groups = append(groups, g.Group)
			}
		}
	}
	return groups
}

// decideAll asks, for each node, the question that its watcher asks. The node's
// stakes stand in for its kernel.
func (c Cluster) decideAll(stakes map[string][]stake) []decided {
	states := map[string][]vip.State{}
	for _, name := range slices.Sorted(maps.Keys(stakes)) {
		for _, s := range stakes[name] {
			states[s.node.ID] = append(states[s.node.ID], s.State)
		}
	}
	live := map[string][]decide.Allocation{}
	for _, a := range c.Allocations {
		if a.Live {
			live[a.NodeID] = append(live[a.NodeID], withNamesOn(c.node(a.NodeID), a))
		}
	}
	cluster := &decide.Cluster{Halted: c.Halted}
	for _, n := range c.Nodes {
		cluster.Nodes = append(cluster.Nodes, n.Node)
	}
	var out []decided
	for _, n := range c.Nodes {
		if !n.Ready {
			continue
		}
		kernel := &vip.Reading{States: states[n.ID]}
		for text := range strings.SplitSeq(n.Attributes[attribute.HostAddresses], ",") {
			if addr, err := netip.ParseAddr(text); err == nil {
				kernel.HostAddresses = append(kernel.HostAddresses, addr)
			}
		}
		// Lost makes the follower give its verdicts and nothing more.
		servers := decide.Snapshot{Node: n.Node, Allocations: live[n.ID], Lost: true}
		for _, verdict := range new(decide.Follower).Step(c.Now, kernel, servers, cluster).Verdicts {
			if verdict.Reason == decide.NoDestination && c.moving(stakes) {
				verdict.Reason = decide.AwaitingDestination // it may have been placed since the nodes were read
			} else if verdict.Reason == decide.AwaitingServers && len(kernel.States) == 0 {
				verdict.Reason = decide.InPlace // a node without VIPs has nothing to tell them
			}
			d := placement(verdict.Allocation.Group, verdict.Reason, verdict.Reason.Progress()).on(n, verdict.Allocation)
			if d.State == decide.Stuck && verdict.Detail != "" {
				d.Detail += ": " + verdict.Detail
			}
			judgeRun(&d, n, kernel)
			c.stickIfHopeless(&d, verdict.Action, n, stakes)
			out = append(out, d)
		}
	}
	return out
}

// stickIfHopeless adds to a verdict whether anything will come of it.
func (c Cluster) stickIfHopeless(d *decided, action decide.Action, n nomadapi.Node, stakes map[string][]stake) {
	a := d.allocation
	if (d.Reason == decide.InPlace || d.Reason == decide.Active) && !runs(a) {
		d.State, d.Reason = decide.Moving, decide.Starting
	}
	if names := waitsFor(a.Group, n); slices.ContainsFunc(names, unresolved) && d.State == decide.Settled {
		d.Reason = decide.VIPAmbiguous // the watcher may go by all of a node's VIPs, but that says nothing of the candidates
		d.stick(details[d.Reason])
	}
	if d.State != decide.Moving {
		return
	}
	var moved time.Time
	for _, s := range published(n) {
		moved = later(moved, changed(stakes[s.Name]))
	}
	idle := c.Now.Sub(later(moved, a.LastEvent())) > overdue
	switch watcher := c.watcherOn(n.ID); {
	case action != decide.Leave && watcher == WatcherMissing:
		d.stick("no watcher runs on " + n.Name + " to " + string(action) + " it")
	case action != decide.Leave && watcher == WatcherDryRun:
		d.stick("the watcher on " + n.Name + " is a dry run, and will not " + string(action) + " it")
	case c.Now.Sub(moved) > overdue && c.shouldServe(*d, n, stakes) && !c.justBegun(a):
		d.stick(notActive)
	case action != decide.Leave && idle:
		d.stick("the watcher on " + n.Name + " has not acted: run `nomad-vip doctor` there")
	case idle && !a.LastEvent().IsZero():
		d.stick("it has made no progress on " + n.Name + " for " + overdue.String() + ": see `nomad alloc status`")
	}
}

// shouldServe reports whether clients wait for this allocation to start.
func (c Cluster) shouldServe(d decided, n nomadapi.Node, stakes map[string][]stake) bool {
	if d.Way == "follow" {
		return d.Reason == decide.Starting && slices.ContainsFunc(published(n), vip.State.Held)
	}
	names := waitsFor(d.group, n)
	holders := holdersOf(names, stakes)
	return activeOnHolder(d.group) && d.Reason != decide.Stopping &&
		slices.ContainsFunc(holders, func(h nomadapi.Node) bool { return h.ID == n.ID }) &&
		!c.gatesJustMoved(d.group, holders)
}

// justBegun reports whether an allocation has only just begun, as when its job is
// new or updated. A gated one begins long before its tasks do.
func (c Cluster) justBegun(a decide.Allocation) bool {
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
func awaitsRestart(t decide.TaskState) bool {
	return t.State == "pending" && t.Event == "Restarting" && t.Delay > 0
}

// runs reports whether a main task runs, and no other has yet to.
func runs(a decide.Allocation) bool {
	var running bool
	for _, t := range a.Group.Tasks {
		switch state := a.Tasks[t.Name]; {
		case t.Hook != "" || t.Share || t.WaitFor+t.ExitWithout != "":
		case state.State == "running":
			running = true
		case state.State != "dead" || state.Failed:
			return false
		}
	}
	return running
}

// moving reports whether any VIP has just come or gone anywhere.
func (c Cluster) moving(stakes map[string][]stake) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(stakes)), func(s []stake) bool { return c.recent(changed(s)) })
}

// pending says why a group has no allocation.
func (c Cluster) pending(g decide.Group, stakes map[string][]stake) decided {
	accepted := slices.ContainsFunc(c.Nodes, func(n nomadapi.Node) bool { return n.Accepts(g) })
	moving := c.moving(stakes)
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
