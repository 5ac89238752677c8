package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Reader gathers snapshots. A dead node holds it up for two seconds at most. It
// belongs to one goroutine.
type Reader struct {
	nomad   *nomad.Client
	consul  *holderkey.Store
	nodes   nomad.NodeDetails
	jobs    nomad.JobList
	reports map[string]*nomad.ReportList // by namespace
}

// NewReader returns a Reader. consul is nil when that is turned off.
func NewReader(client *nomad.Client, consul *holderkey.Store) *Reader {
	return &Reader{client, consul, nomad.NodeDetails{Client: client}, nomad.JobList{Client: client}, map[string]*nomad.ReportList{}}
}

// Cluster reads what `status` needs. If Nomad does not answer, or will not list the nodes, NomadErr says
// so. The snapshot then still has what Consul said, unless the token is to blame: that is no outage.
func (r *Reader) Cluster(ctx context.Context) Snapshot {
	var records map[string]holderkey.Record
	var consulErr error
	var consul sync.WaitGroup
	consul.Go(func() { records, consulErr = r.records(ctx) })
	snap := r.servers(ctx)
	if err := cmp.Or(snap.NomadErr, r.nomad.BlameToken(ctx, snap.NodesErr)); err != nil {
		snap = Snapshot{NomadErr: unreadable(err)}
	}
	if consul.Wait(); errors.As(snap.NomadErr, new(nomad.NoToken)) || remote.IsDenied(snap.NomadErr) {
		records = nil
	}
	snap.Now, snap.Records, snap.ConsulErr = time.Now(), records, consulErr
	return snap
}

// servers reads all that the token may of what Nomad's servers know.
func (r *Reader) servers(ctx context.Context) (snap Snapshot) {
	err := r.readLists(ctx, &snap)
	if err == nil {
		err = r.readNodes(ctx, &snap)
	}
	if err != nil {
		snap = Snapshot{NomadErr: err, JobsErr: err}
	}
	snap.Now = time.Now()
	return snap
}

func (r *Reader) readLists(ctx context.Context, snap *Snapshot) (err error) {
	if snap.Nodes, _, snap.NodesErr = r.nodes.Nodes(ctx, remote.Block{}); snap.NodesErr != nil && !remote.IsDenied(snap.NodesErr) {
		return snap.NodesErr
	}
	slices.SortFunc(snap.Nodes, func(a, b nomad.Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	if snap.Jobs, snap.JobsErr = r.jobs.Jobs(ctx); snap.JobsErr == nil {
		snap.JobsErr = r.nomad.CheckReadJob(ctx)
	}
	if err = snap.JobsErr; err == nil || remote.IsDenied(err) {
		snap.Halted, _, err = r.nomad.Halted(ctx, remote.Block{})
	}
	if remote.IsDenied(err) {
		return nil // JobsErr says so
	}
	return err
}

// readNodes reads the candidates, and the other nodes on which a job that uses a VIP runs.
func (r *Reader) readNodes(ctx context.Context, snap *Snapshot) (err error) {
	var candidates []string
	var wanted []*nomad.Node
	for i, n := range snap.Nodes {
		isCandidate := n.Ready && len(n.VIPs()) > 0
		if isCandidate {
			candidates = append(candidates, n.ID)
		}
		if isCandidate || slices.ContainsFunc(snap.Jobs, func(j nomad.Job) bool { _, runs := j.Nodes[n.ID]; return runs && len(j.Groups) > 0 }) {
			wanted = append(wanted, &snap.Nodes[i])
		}
	}
	// If it is the servers that have fallen silent, the next read fails.
	snap.Silent = r.nomad.Silent(ctx, candidates)
	if snap.Allocations, err = r.nomad.FillRooms(ctx, wanted); err == nil {
		r.readReports(ctx, snap) // last, since these change first
	}
	return err
}

// readReports takes a node's variable from the namespace of its watcher, if the node trusts that.
func (r *Reader) readReports(ctx context.Context, snap *Snapshot) {
	all := nomad.Reports{}
	watchers := where(snap.Jobs, func(j nomad.Job) bool { return j.Watcher != nil })
	if len(watchers) == 0 && snap.JobsErr != nil { // a token that may not read the job may still read the reports
		watchers = []nomad.Job{{ID: model.JobID{Namespace: "default"}}}
	}
	for _, job := range watchers {
		namespace := job.ID.Namespace
		r.reports[namespace] = cmp.Or(r.reports[namespace], &nomad.ReportList{Client: r.nomad, Namespace: namespace})
		reports, _, err := r.reports[namespace].Read(ctx, remote.Block{})
		snap.ReportsErr = cmp.Or(snap.ReportsErr, err)
		for _, n := range snap.Nodes {
			if _, runs := job.Nodes[n.ID]; attribute.MaySteer(n.Attributes, namespace) && (runs || all[n.ID] == "") {
				all[n.ID] = reports[n.ID]
			}
		}
	}
	all.Add(snap.Nodes)
}

func (r *Reader) records(ctx context.Context) (map[string]holderkey.Record, error) {
	if r.consul == nil {
		return nil, errors.New("it is turned off")
	}
	records, _, err := r.consul.Records(ctx, remote.Block{})
	if refusal, ok := errors.AsType[*remote.Denied](err); ok {
		refusal.Rule = strings.Replace(refusal.Rule, `"write"`, `"read"`, 1) // only the watcher writes
	}
	return records, err
}

// unreadable words the error that ends a command because Nomad cannot be read.
func unreadable(err error) error { return fmt.Errorf("cannot read Nomad: %w", err) }
