package inspect

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// activeOnHolder is false for a group whose every `run` has -backup.
func activeOnHolder(g model.Group) bool {
	return slices.ContainsFunc(g.Tasks, func(t model.Task) bool { return t.WaitFor != "" || t.Run != nil && !t.Run.Backup })
}

// lacking returns a row for each allocation that a group should have, beside these.
func (snap *Snapshot) lacking(g model.Group, rows []jobRow) (lacking []jobRow) {
	// age is how long Nomad has had to place one on a node.
	age := func(nodeID string) time.Duration {
		return snap.Now.Sub(later(later(g.Submitted, changed(snap.candidaciesOf(g))), snap.lastEvent(g, nodeID))).Abs()
	}
	if len(rows) == 0 && waitsEverywhere(g) || g.Follows() && (len(rows) == 0 || snap.placementFailure(g) != "") {
		return []jobRow{snap.unplaced(g, age("") < attribute.Lag)}
	}
	for _, n := range snap.Nodes {
		if !waitsEverywhere(g) || slices.ContainsFunc(rows, func(row jobRow) bool { return row.nodeID == n.ID }) {
			continue
		}
		declares, holds := snap.awaitedOn(n, rows)
		const fix = ": see its count, its constraints and `nomad job status`"
		row := newRow(g, n, model.Allocation{}, verdict.NoCopy)
		switch {
		case holds && age(n.ID) >= attribute.Lag:
			row.markStuck("it has no allocation on the holder" + fix)
		case !holds && (!declares || snap.unreachable(n) || !placement.Accepts(n.Node, g)):
			continue
		case age(n.ID) > overdue:
			row.markStuck("it has no allocation on the candidate " + n.Name + fix)
		default:
			row.State, row.Detail = verdict.Moving, ""
		}
		lacking = append(lacking, row)
	}
	return lacking
}

// awaitedOn reports whether a node declares the VIPs that one of these copies waits for, and whether it holds them.
// Copies differ in their VIPs if a name has a variable, or an update is under way.
func (snap *Snapshot) awaitedOn(n nomad.Node, copies []jobRow) (declares, holds bool) {
	for _, row := range copies {
		if names := awaitedVIPs(row.group, snap.node(row.nodeID)); len(names) > 0 {
			d, h := snap.holdsAll(n.ID, names)
			declares, holds = declares || d, holds || h
		}
	}
	return declares, holds
}

// placementFailure returns the scheduler's reason why a group lacks an allocation, or "".
func (snap *Snapshot) placementFailure(g model.Group) string {
	if i := slices.IndexFunc(snap.Jobs, func(j nomad.Job) bool { return j.ID == g.Job }); i >= 0 {
		return snap.Jobs[i].Failures[g.Name]
	}
	return ""
}

// unplaced says why a group lacks an allocation. Just after a change, that is to be expected.
func (snap *Snapshot) unplaced(g model.Group, justChanged bool) jobRow {
	row := func(reason verdict.Reason) jobRow { return newRow(g, nomad.Node{}, model.Allocation{}, reason) }
	accepted := slices.ContainsFunc(snap.Nodes, func(n nomad.Node) bool { return placement.Accepts(n.Node, g) })
	switch halted, isHalted := snap.Halted[g.Job]; {
	case !accepted && justChanged:
		return row(verdict.AwaitingDestination)
	case !accepted:
		return row(verdict.NoDestination)
	case isHalted && halted == g.Revision && g.Type != "system":
		return row(verdict.DeploymentHalted)
	}
	unplaced := row(verdict.Unplaced)
	if why := snap.placementFailure(g); why != "" { // it may be from before the VIP's last move, so a present cause replaces it
		unplaced.Detail = "Nomad could not place it: " + why
	}
	for _, n := range snap.Nodes {
		if why := placement.Refuses(n.Node, g).Detail; why != "" {
			unplaced.Detail = "it has no allocation: " + why
		}
	}
	if justChanged {
		unplaced.State, unplaced.Detail = verdict.Moving, ""
	}
	return unplaced
}
