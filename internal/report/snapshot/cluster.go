// Package snapshot reads the cluster for `status` and `doctor`, and answers the
// questions that both ask of it. Only the Reader does I/O.
package snapshot

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/consulkv"
	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
)

// Cluster is what Nomad's servers and Consul said at one moment.
type Cluster struct {
	Now         time.Time
	Nodes       []nomadapi.Node
	Jobs        []nomadapi.Job
	Allocations []decide.Allocation
	Halted      map[decide.JobID]decide.Revision
	Records     map[string]consulkv.Record
	// Silent has the IDs of candidates that Nomad calls ready, but cannot reach.
	Silent map[string]bool
	// Drains has the time at which each drain began, by node ID.
	Drains map[string]time.Time
	// ExternalWatchers means that the operator has said that the watchers run outside Nomad.
	ExternalWatchers bool
	// NomadErr is set if Nomad could not be read. Only what came from Consul is then filled in.
	NomadErr error
	// JobsErr says why some jobs, or all, may be missing.
	JobsErr error
	// ConsulErr says why there are no Records.
	ConsulErr error
}

// Node returns the node with this ID, or the zero value.
func (c Cluster) Node(id string) nomadapi.Node {
	if i := slices.IndexFunc(c.Nodes, func(n nomadapi.Node) bool { return n.ID == id }); i >= 0 {
		return c.Nodes[i]
	}
	return nomadapi.Node{}
}

// Candidates returns the ready nodes that declare a VIP.
func (c Cluster) Candidates() []nomadapi.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n nomadapi.Node) bool { return !n.Ready || len(VIPsOf(n)) == 0 })
}

// Groups returns every group that names a VIP.
func (c Cluster) Groups() []nomadapi.Group {
	var groups []nomadapi.Group
	for _, job := range c.Jobs {
		groups = append(groups, job.Groups...)
	}
	return groups
}

// DueGroups returns the groups that are meant to have an allocation now.
func (c Cluster) DueGroups() []decide.Group {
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
