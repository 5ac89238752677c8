package report

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// This file is about groups that keep a copy on every candidate: those with a
// gate, and those with a `run`.

// activeOnHolder is false for a group whose every `run` has -backup.
func activeOnHolder(g decide.Group) bool {
	return slices.ContainsFunc(g.Tasks, func(t decide.Task) bool { return t.WaitFor != "" || t.Run != nil && !t.Run.Backup })
}

// judgeRun adds to the watcher's verdict on a `run` what only its node's standing
// and its task's events tell.
func judgeRun(d *decided, n nomadapi.Node, kernel *vip.Reading) {
	for _, t := range d.group.Tasks {
		if t.Run == nil || d.State == decide.Stuck {
			continue
		}
		state, _ := kernel.Find(nameOn(n, t.Run.VIP))
		var steering vip.SteeringState
		if standing, _ := attribute.Standing(n.Attributes, state.Name); t.Run.Steer && attribute.MaySteer(n.Attributes, d.Namespace) {
			steering = standing.Steering
		}
		switch task := d.allocation.Tasks[t.Name]; {
		case steering == vip.SteeringBroken:
			d.Reason = decide.CrashLoop
			d.stick("a `run -steer` for " + state.Name + " keeps crashing on " + n.Name + ": see `nomad alloc logs`, then restart or update it")
		case task.Failed || awaitsRestart(task):
			d.Reason = decide.NotRunning
			d.stick("task " + t.Name + " has ended on " + n.Name + ", and does not run again yet: see `nomad alloc status`")
		case d.allocation.Migrating:
			d.Reason, d.State = decide.Stopping, decide.Moving
		case steering == vip.SteeringFailing && d.State == decide.Settled:
			d.Reason, d.State = decide.Starting, decide.Moving
		case d.Reason == decide.Running && !unresolved(t.Run.VIP):
			d.Reason = decide.VIPAmbiguous
			d.stick("who holds " + t.Run.VIP + " is unknown, since only its own flags declare that VIP")
		}
	}
}

// withAll returns the stakes, in the first of these VIPs, of the hosts whose stake in each of them passes a test.
func withAll(names []string, stakes map[string][]stake, test func(stake) bool) []stake {
	var found []stake
	for i, name := range names {
		these := slices.DeleteFunc(stakesIn(name, stakes), func(s stake) bool { return !test(s) })
		if i == 0 {
			found = these
		}
		found = slices.DeleteFunc(found, func(s stake) bool {
			return !slices.ContainsFunc(these, func(other stake) bool { return other.node.ID == s.node.ID })
		})
	}
	return found
}

// holdersOf returns the nodes that hold all these VIPs.
func holdersOf(names []string, stakes map[string][]stake) []nomadapi.Node {
	var nodes []nomadapi.Node
	for _, s := range withAll(names, stakes, stake.Held) {
		nodes = append(nodes, s.node)
	}
	return nodes
}

// nameSets returns the different lists of VIPs that a group's copies wait for.
// Only variables, or an update under way, make that more than one.
func (c Cluster) nameSets(g decide.Group, placed []decided) [][]string {
	var sets [][]string
	for _, d := range placed {
		if !sameGroup(d.group, g) {
			continue
		}
		names := waitsFor(d.group, c.node(d.nodeID))
		if !slices.ContainsFunc(sets, func(set []string) bool { return slices.Equal(set, names) }) {
			sets = append(sets, names)
		}
	}
	return sets
}

// lackingCopies returns a row for each host that holds the group's VIPs, or
// might be the next to, and has no copy.
func (c Cluster) lackingCopies(g decide.Group, copies []decided, stakes map[string][]stake) []decided {
	var lacking []decided
	for _, names := range c.nameSets(g, copies) {
		holders := holdersOf(names, stakes)
		for _, s := range withAll(names, stakes, func(stake) bool { return true }) {
			here := func(d decided) bool { return d.nodeID == s.node.ID }
			holds := slices.ContainsFunc(holders, func(n nomadapi.Node) bool { return n.ID == s.node.ID })
			wanted := holds || !c.unreachable(s.node) && s.node.Eligible && s.node.Meets(g)
			if !wanted || slices.ContainsFunc(copies, here) || slices.ContainsFunc(lacking, here) {
				continue
			}
			d := placement(g, NoCopy, decide.Moving).on(s.node, decide.Allocation{})
			const advice = ": see its count, its constraints and `nomad job status`"
			switch {
			case c.recent(changed(stakesIn(names[0], stakes))) || c.gatesJustMoved(g, holders):
			case holds:
				d.stick("it has no allocation on the holder" + advice)
			case c.Now.Sub(c.lastEvent(g, s.node.ID)) > overdue:
				d.stick("it has no allocation on the candidate " + s.node.Name + advice)
			}
			lacking = append(lacking, d)
		}
	}
	return lacking
}

// lastEvent returns when anything last happened to the group on a node, in an allocation that may have ended.
func (c Cluster) lastEvent(g decide.Group, nodeID string) (last time.Time) {
	for _, a := range c.Allocations {
		if a.NodeID == nodeID && sameGroup(a.Group, g) {
			last = later(last, a.LastEvent())
		}
	}
	return last
}

// gatesJustMoved reports whether a gate or guard has just acted against what is
// known of the holders. Task states reach the servers at once, so that is the
// first news of a move.
func (c Cluster) gatesJustMoved(g decide.Group, holders []nomadapi.Node) bool {
	for _, a := range c.Allocations {
		if !sameGroup(a.Group, g) {
			continue
		}
		onHolder := slices.ContainsFunc(holders, func(n nomadapi.Node) bool { return n.ID == a.NodeID })
		for _, t := range a.Group.Tasks {
			state := a.Tasks[t.Name]
			shut := t.WaitFor != "" && onHolder && state.State != "dead"
			opened := t.WaitFor != "" && !onHolder && state.State == "dead" && a.Live
			if tripped := t.ExitWithout != "" && state.Failed; (shut || opened || tripped) && c.recent(state.At) {
				return true
			}
		}
	}
	return false
}
