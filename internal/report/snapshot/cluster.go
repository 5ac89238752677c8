// Package snapshot reads the cluster for `status` and `doctor`, and answers the
// questions that both ask of it. Only the Reader does I/O.
package snapshot

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// Cluster is what Nomad's servers and Consul said at one moment.
type Cluster struct {
	Now         time.Time
	Nodes       []nomad.Node
	Jobs        []nomad.Job
	Allocations []model.Allocation
	Halted      map[model.JobID]model.Revision
	Records     map[string]holderkey.Record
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
func (c Cluster) Node(id string) nomad.Node {
	if i := slices.IndexFunc(c.Nodes, func(n nomad.Node) bool { return n.ID == id }); i >= 0 {
		return c.Nodes[i]
	}
	return nomad.Node{}
}

// Candidates returns the ready nodes that declare a VIP.
func (c Cluster) Candidates() []nomad.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n nomad.Node) bool { return !n.Ready || len(VIPsOf(n)) == 0 })
}

// Groups returns every group that names a VIP.
func (c Cluster) Groups() []nomad.Group {
	var groups []nomad.Group
	for _, job := range c.Jobs {
		groups = append(groups, job.Groups...)
	}
	return groups
}

// DueGroups returns the groups that are meant to have an allocation now.
func (c Cluster) DueGroups() []model.Group {
	var groups []model.Group
	for _, job := range c.Jobs {
		for _, g := range job.Groups {
			if job.Due && g.Count > 0 {
				groups = append(groups, g.Group)
			}
		}
	}
	return groups
}
