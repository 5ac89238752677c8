// Package report makes what `status` and `doctor` print, in three steps that
// are kept apart. A Reader gathers a snapshot: a Cluster, or a Host with its
// Cluster. Judge and Diagnose are pure functions of a snapshot. Their results
// are the JSON, and write themselves as text.
package report

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nomadvip/nomad-vip/internal/consulkv"
	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// Cluster is what the servers said at one moment.
type Cluster struct {
	Now         time.Time
	Nodes       []nomadapi.Node
	Jobs        []nomadapi.Job
	Allocations []decide.Allocation
	Halted      map[decide.JobID]decide.Revision
	Records     map[string]consulkv.Record
	// Silent has the IDs of candidates that Nomad calls ready, but cannot reach.
	Silent map[string]bool
	// Drains says when each draining node began to.
	Drains map[string]time.Time
	// ExternalWatchers is the operator's word that Nomad is not meant to run the watchers.
	ExternalWatchers bool
	// NomadErr says why there are only Records.
	NomadErr error
	// JobsErr says why some jobs, or all, may be missing.
	JobsErr error
	// ConsulErr says why there are no Records.
	ConsulErr error
}

// Reader gathers snapshots. A dead node holds it up for two seconds at most. It
// belongs to one goroutine.
type Reader struct {
	nomad  *nomadapi.Client
	consul *consulkv.Store
	nodes  nomadapi.NodeDetails
	jobs   nomadapi.JobList
}

// NewReader returns a Reader. consul is nil when that is turned off.
func NewReader(nomad *nomadapi.Client, consul *consulkv.Store) *Reader {
	return &Reader{nomad, consul, nomadapi.NodeDetails{Client: nomad}, nomadapi.JobList{Client: nomad}}
}

var errConsulOff = errors.New("it is turned off")

// Cluster fails if Nomad does not answer, or will not list the nodes. The
// snapshot then still has what Consul said.
func (r *Reader) Cluster(ctx context.Context) (Cluster, error) {
	var records map[string]consulkv.Record
	var consulErr error
	var consul sync.WaitGroup
	consul.Go(func() { records, consulErr = r.records(ctx) })
	c, err := r.fromNomad(ctx)
	if err != nil {
		c = Cluster{NomadErr: unreadable(err)}
	}
	consul.Wait()
	c.Now, c.Records, c.ConsulErr = time.Now(), records, consulErr
	return c, c.NomadErr
}

func (r *Reader) fromNomad(ctx context.Context) (Cluster, error) {
	c, nodesErr, err := r.nodesAndJobs(ctx)
	if err == nil {
		err = r.nomad.BlameToken(ctx, nodesErr)
	}
	if err != nil {
		return c, err
	}
	var candidates, ineligible []string
	for _, n := range c.candidates() {
		candidates = append(candidates, n.ID)
	}
	for _, n := range c.Nodes {
		if n.Ready && !n.Eligible {
			ineligible = append(ineligible, n.ID)
		}
	}
	// If it is the servers that have fallen silent, the reads after this one fail.
	c.Silent = r.nomad.Silent(ctx, candidates)
	if c.Drains, err = r.nomad.Drains(ctx, ineligible); err != nil {
		return c, err
	}
	// Before the allocations, so that one which has just been replaced is not taken to have no room.
	if slices.ContainsFunc(c.dueGroups(), decide.Group.Follows) {
		rooms, err := r.nomad.Rooms(ctx, candidates)
		if err != nil {
			return c, err
		}
		for i, n := range c.Nodes {
			c.Nodes[i].Room = rooms[n.ID]
		}
	}
	if c.Allocations, err = r.nomad.CopiesOn(ctx, c.nodesOfInterest()); err != nil {
		return c, err
	}
	if c.Halted, _, err = r.nomad.Halted(ctx, remote.Block{}); denied(err) {
		err = nil // JobsErr says so
	}
	return c, err
}

func (r *Reader) records(ctx context.Context) (map[string]consulkv.Record, error) {
	if r.consul == nil {
		return nil, errConsulOff
	}
	records, _, err := r.consul.Records(ctx, remote.Block{})
	if refusal := (*remote.Denied)(nil); errors.As(err, &refusal) {
		refusal.Rule = strings.Replace(refusal.Rule, `"write"`, `"read"`, 1) // only the watcher writes
	}
	return records, err
}

// nodesAndJobs gives a refusal to list the nodes apart from other failures.
func (r *Reader) nodesAndJobs(ctx context.Context) (c Cluster, nodesErr, err error) {
	if c.Nodes, _, nodesErr = r.nodes.Nodes(ctx, remote.Block{}); nodesErr != nil && !denied(nodesErr) {
		return c, nil, nodesErr
	}
	slices.SortFunc(c.Nodes, func(a, b nomadapi.Node) int { return strings.Compare(a.Name+"\x00"+a.ID, b.Name+"\x00"+b.ID) })
	if c.Jobs, c.JobsErr = r.jobs.Jobs(ctx); c.JobsErr == nil {
		c.JobsErr = r.nomad.CheckReadJob(ctx)
	}
	if c.JobsErr != nil && !denied(c.JobsErr) {
		return c, nil, c.JobsErr
	}
	return c, nodesErr, nil
}

// nodesOfInterest returns the IDs of the nodes whose allocations are worth reading.
func (c Cluster) nodesOfInterest() []string {
	ids := map[string]bool{}
	for _, n := range c.candidates() {
		ids[n.ID] = true
	}
	for _, job := range c.Jobs {
		if len(job.Groups) > 0 {
			maps.Copy(ids, job.Nodes)
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

func denied(err error) bool {
	var refusal *remote.Denied
	return errors.As(err, &refusal)
}

func unreadable(err error) error { return fmt.Errorf("cannot read Nomad: %w", err) }
