package status

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// This file is about groups that keep a copy on every candidate: those with a
// gate, and those with a `run`.

// activeOnHolder is false for a group whose every `run` has -backup.
func activeOnHolder(g model.Group) bool {
	return slices.ContainsFunc(g.Tasks, func(t model.Task) bool { return t.WaitFor != "" || t.Run != nil && !t.Run.Backup })
}

// candidatesForAll finds the hosts whose candidacy for each of these VIPs passes a test.
// It returns their candidacies for the first VIP.
func (c cluster) candidatesForAll(names []string, test func(candidacy) bool) []candidacy {
	var found []candidacy
	for i, name := range names {
		these := slices.DeleteFunc(c.candidaciesFor(name), func(s candidacy) bool { return !test(s) })
		if i == 0 {
			found = these
		}
		found = slices.DeleteFunc(found, func(s candidacy) bool {
			return !slices.ContainsFunc(these, func(other candidacy) bool { return other.node.ID == s.node.ID })
		})
	}
	return found
}

// holdersOf returns the nodes that hold all these VIPs.
func (c cluster) holdersOf(names []string) []nomad.Node {
	var nodes []nomad.Node
	for _, s := range c.candidatesForAll(names, candidacy.Held) {
		nodes = append(nodes, s.node)
	}
	return nodes
}

func among(nodes []nomad.Node, id string) bool {
	return slices.ContainsFunc(nodes, func(n nomad.Node) bool { return n.ID == id })
}

// nameSets returns the different lists of VIPs that a group's copies wait for.
// There is more than one only if a name has a variable, or an update is under way.
func (c cluster) nameSets(g model.Group, placed []jobRow) [][]string {
	var sets [][]string
	for _, d := range placed {
		if !sameGroup(d.group, g) {
			continue
		}
		names := snapshot.AwaitedVIPs(d.group, c.Node(d.nodeID))
		if !slices.ContainsFunc(sets, func(set []string) bool { return slices.Equal(set, names) }) {
			sets = append(sets, names)
		}
	}
	return sets
}

// lackingCopies returns a row for each host that holds the group's VIPs, or
// might be the next to, and has no copy.
func (c cluster) lackingCopies(g model.Group, copies []jobRow) []jobRow {
	var lacking []jobRow
	for _, names := range c.nameSets(g, copies) {
		holders := c.holdersOf(names)
		for _, s := range c.candidatesForAll(names, func(candidacy) bool { return true }) {
			here := func(d jobRow) bool { return d.nodeID == s.node.ID }
			holds := among(holders, s.node.ID)
			wanted := holds || !c.unreachable(s.node) && s.node.Eligible && placement.Meets(s.node.Node, g)
			if !wanted || slices.ContainsFunc(copies, here) || slices.ContainsFunc(lacking, here) {
				continue
			}
			d := newRow(g, NoCopy, verdict.Moving).on(s.node, model.Allocation{})
			const advice = ": see its count, its constraints and `nomad job status`"
			switch {
			case c.recent(changed(c.candidaciesFor(names[0]))) || c.gatesJustMoved(g, holders): // too early to tell
			case holds:
				d.markStuck("it has no allocation on the holder" + advice)
			case c.Now.Sub(c.lastEvent(g, s.node.ID)) > overdue:
				d.markStuck("it has no allocation on the candidate " + s.node.Name + advice)
			}
			lacking = append(lacking, d)
		}
	}
	return lacking
}

// lastEvent returns when anything last happened to the group on a node, in an allocation that may have ended.
func (c cluster) lastEvent(g model.Group, nodeID string) (last time.Time) {
	for _, a := range c.Allocations {
		if a.NodeID == nodeID && sameGroup(a.Group, g) {
			last = later(last, a.LastEvent())
		}
	}
	return last
}

// gatesJustMoved reports whether a gate or guard has just opened, shut or failed on a
// node where the known holders do not explain it. Task states reach the servers
// seconds before attributes do, so this is the first sign that the VIP has moved.
func (c cluster) gatesJustMoved(g model.Group, holders []nomad.Node) bool {
	for _, a := range c.Allocations {
		if !sameGroup(a.Group, g) {
			continue
		}
		onHolder := among(holders, a.NodeID)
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
