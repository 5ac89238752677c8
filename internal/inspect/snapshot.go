// Package inspect is `nomad-vip status` and `nomad-vip doctor`. They are two views of one
// Snapshot and one table of checks. Only the files named read_ do I/O.
//
// A Snapshot adds up what the hosts have reported: candidacies.go by VIP, and jobs.go by
// group. It decides nothing that a host has decided.
package inspect

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// Snapshot is what Nomad's servers, the hosts and Consul said at one moment.
type Snapshot struct {
	Now         time.Time
	Nodes       []nomad.Node
	Jobs        []nomad.Job
	Allocations []model.Allocation
	Halted      map[model.JobID]model.Revision
	Records     map[string]holderkey.Record
	// Silent has the IDs of candidates that Nomad calls ready, but cannot reach.
	Silent map[string]bool
	// ExternalWatchers means that the operator has said that the watchers run outside Nomad.
	ExternalWatchers bool

	// NomadErr is set if the servers could not be read. Nothing of theirs is then filled in.
	NomadErr error
	// These say why there are no Nodes, why some Jobs or report variables may be missing, and why there are no Records.
	NodesErr, JobsErr, ReportsErr, ConsulErr error

	// Host is filled in only for `doctor`.
	Host

	// addUp makes the rest. byVIP has the candidacies by the name of their VIP.
	byVIP map[string][]candidacy
	rows  []jobRow
	vips  []VIP
}

// addUp returns the snapshot with its sums.
func (snap Snapshot) addUp() *Snapshot {
	snap.byVIP = snap.addUpCandidacies()
	snap.addReportedRuns()
	snap.rows = snap.addUpJobs()
	snap.vips = []VIP{}
	for _, name := range slices.Sorted(maps.Keys(snap.byVIP)) {
		snap.vips = append(snap.vips, snap.addUpVIP(name, snap.byVIP[name]))
	}
	return &snap
}

// node returns the node with this ID, or the zero value.
func (snap *Snapshot) node(id string) nomad.Node {
	if i := slices.IndexFunc(snap.Nodes, func(n nomad.Node) bool { return n.ID == id }); i >= 0 {
		return snap.Nodes[i]
	}
	return nomad.Node{}
}

// candidates returns the ready nodes that declare a VIP.
func (snap *Snapshot) candidates() []nomad.Node {
	return where(snap.Nodes, func(n nomad.Node) bool { return n.Ready && len(n.VIPs()) > 0 })
}

// unreachable reports whether the node's agent is down, whether or not Nomad has noticed.
func (snap *Snapshot) unreachable(n nomad.Node) bool {
	return n.ID != "" && !n.Ready || snap.Silent[n.ID]
}

// groups returns every group that has to do with a VIP.
func (snap *Snapshot) groups() (groups []model.Group) {
	for _, job := range snap.Jobs {
		groups = append(groups, job.Groups...)
	}
	return groups
}

// dueGroups returns the groups that are meant to have an allocation now.
func (snap *Snapshot) dueGroups() (groups []model.Group) {
	for _, job := range snap.Jobs {
		groups = append(groups, where(job.Groups, func(g model.Group) bool { return job.Due && g.Count > 0 })...)
	}
	return groups
}
