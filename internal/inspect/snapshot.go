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
	"github.com/nomadvip/nomad-vip/internal/vip"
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

	// addUp makes the rest. byVIP has the candidacies by the name of their VIP, and terms has their terms.
	byVIP  map[string][]candidacy
	terms  map[string][]term
	rows   []jobRow
	vips   []VIP
	leases []Lease
}

// addUp returns the snapshot with its sums.
func (snap Snapshot) addUp() *Snapshot {
	snap.byVIP, snap.terms = snap.addUpCandidacies(), map[string][]term{}
	for name, candidacies := range snap.byVIP {
		snap.terms[name] = termsOf(candidacies)
	}
	snap.addReportedRuns()
	snap.rows = snap.addUpJobs()
	snap.leases = snap.addUpLeases()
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

// where returns a new list of the items that pass a test.
func where[T any](items []T, passes func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !passes(item) })
}

// declared returns the VIPs that these nodes declare, once for each node.
func declared(nodes ...nomad.Node) (vips []vip.VIP) {
	for _, n := range nodes {
		for _, s := range n.VIPs() {
			vips = append(vips, s.VIP)
		}
	}
	return vips
}

// names returns the names of the VIPs that these nodes declare, sorted.
func names(nodes []nomad.Node) (list []string) {
	for _, v := range declared(nodes...) {
		list = append(list, v.Name)
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// candidatesFor returns the ready nodes that declare one VIP.
func (snap *Snapshot) candidatesFor(name string) []nomad.Node {
	return where(snap.candidates(), func(n nomad.Node) bool {
		_, declares := n.VIP(name)
		return declares
	})
}

func nodeNames(nodes []nomad.Node) string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.Name
	}
	return vip.Abridge(list)
}

func (snap *Snapshot) isSelf(n nomad.Node) bool { return snap.Self != nil && snap.Self.ID == n.ID }

// candidaciesOf returns the candidacies for the VIPs that a group uses. One that names none, such as one on
// vip.held, may use any.
func (snap *Snapshot) candidaciesOf(g model.Group) []candidacy {
	names := awaitedVIPs(g, nomad.Node{})
	for _, m := range mentions(g) {
		names = append(names, m.name)
	}
	if found := snap.candidaciesFor(names...); len(found) > 0 {
		return found
	}
	return snap.candidaciesFor(slices.Collect(maps.Keys(snap.byVIP))...)
}
