package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// Reader gathers snapshots. A dead node holds it up for two seconds at most. It
// belongs to one goroutine.
type Reader struct {
	nomad  *nomad.Client
	consul *holderkey.Store
	nodes  nomad.NodeDetails
	jobs   nomad.JobList
}

// NewReader returns a Reader. consul is nil when that is turned off.
func NewReader(client *nomad.Client, consul *holderkey.Store) *Reader {
	return &Reader{client, consul, nomad.NodeDetails{Client: client}, nomad.JobList{Client: client}}
}

var errConsulOff = errors.New("it is turned off")

// Cluster fails if Nomad does not answer, or will not list the nodes. The
// snapshot then still has what Consul said, unless the token is to blame: that is no outage.
func (r *Reader) Cluster(ctx context.Context) (Cluster, error) {
	var records map[string]holderkey.Record
	var consulErr error
	var consul sync.WaitGroup
	consul.Go(func() { records, consulErr = r.records(ctx) })
	c, err := r.fromNomad(ctx)
	if err != nil {
		c = Cluster{NomadErr: Unreadable(err)}
	}
	if consul.Wait(); errors.As(err, new(nomad.NoToken)) || errors.As(err, new(*remote.Denied)) {
		records = nil
	}
	c.Now, c.Records, c.ConsulErr = time.Now(), records, consulErr
	return c, c.NomadErr
}

func (r *Reader) fromNomad(ctx context.Context) (Cluster, error) {
	c, nodesErr, err := r.NodesAndJobs(ctx)
	if err == nil {
		err = r.nomad.BlameToken(ctx, nodesErr)
	}
	if err != nil {
		return c, err
	}
	var candidates, ineligible []string
	for _, n := range c.Candidates() {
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
	// Read the free room before the allocations. In the other order, an allocation
	// could seem to have no room because its own replacement has just taken it.
	if slices.ContainsFunc(c.DueGroups(), model.Group.Follows) {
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
	if c.Halted, _, err = r.nomad.Halted(ctx, remote.Block{}); Denied(err) {
		err = nil // JobsErr already reports that the token may not read jobs
	}
	return c, err
}

func (r *Reader) records(ctx context.Context) (map[string]holderkey.Record, error) {
	if r.consul == nil {
		return nil, errConsulOff
	}
	records, _, err := r.consul.Records(ctx, remote.Block{})
	if refusal := (*remote.Denied)(nil); errors.As(err, &refusal) {
		refusal.Rule = strings.Replace(refusal.Rule, `"write"`, `"read"`, 1) // only the watcher writes
	}
	return records, err
}

// NodesAndJobs reads only the nodes and the jobs. If the token may not list the
// nodes, it says so in nodesErr and still reads the jobs. Any other failure is err.
func (r *Reader) NodesAndJobs(ctx context.Context) (c Cluster, nodesErr, err error) {
	if c.Nodes, _, nodesErr = r.nodes.Nodes(ctx, remote.Block{}); nodesErr != nil && !Denied(nodesErr) {
		return c, nil, nodesErr
	}
	slices.SortFunc(c.Nodes, func(a, b nomad.Node) int { return strings.Compare(a.Name+"\x00"+a.ID, b.Name+"\x00"+b.ID) })
	if c.Jobs, c.JobsErr = r.jobs.Jobs(ctx); c.JobsErr == nil {
		c.JobsErr = r.nomad.CheckReadJob(ctx)
	}
	if c.JobsErr != nil && !Denied(c.JobsErr) {
		return c, nil, c.JobsErr
	}
	return c, nodesErr, nil
}

// nodesOfInterest returns the IDs of the nodes whose allocations are worth reading.
func (c Cluster) nodesOfInterest() []string {
	ids := map[string]bool{}
	for _, n := range c.Candidates() {
		ids[n.ID] = true
	}
	for _, job := range c.Jobs {
		if len(job.Groups) > 0 {
			maps.Copy(ids, job.Nodes)
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

// Denied reports whether an error is a refusal by ACL.
func Denied(err error) bool {
	var refusal *remote.Denied
	return errors.As(err, &refusal)
}

// Unreadable words the error that ends a report because Nomad cannot be read.
func Unreadable(err error) error { return fmt.Errorf("cannot read Nomad: %w", err) }
