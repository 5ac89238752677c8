package watcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// follower is the loop that stops and restarts this node's allocations. While
// all is in place it reads only its own node, so its load on the servers does
// not grow with the cluster.
type follower struct {
	*watcher
	node        remote.Feed[nomadapi.Node]
	allocations remote.Feed[[]decide.Allocation]
	// These run only while an allocation looks for a destination.
	peers, detailedPeers remote.Feed[[]nomadapi.Node]
	halted               remote.Feed[map[decide.JobID]decide.Revision]

	memory   decide.Memory
	inFlight int
	outcomes chan outcome
}

func feed[T any](w *watcher, wake chan<- struct{}, target, call string, query func(context.Context, remote.Block) (T, uint64, error)) remote.Feed[T] {
	return remote.Feed[T]{Query: query, Report: w.health.reporter(target, call), Wake: wake}
}

func (w *watcher) follow(ctx context.Context) {
	id := w.findNode(ctx)
	if id == "" {
		return
	}
	wake := make(chan struct{}, 1)
	f := &follower{
		watcher: w,
		node: feed(w, wake, targetNomad, "read this node", func(ctx context.Context, b remote.Block) (nomadapi.Node, uint64, error) {
			return w.Nomad.Node(ctx, id, b)
		}),
		allocations: feed(w, wake, targetNomad, "read allocations", func(ctx context.Context, b remote.Block) ([]decide.Allocation, uint64, error) {
			return w.Nomad.Allocations(ctx, id, b)
		}),
		peers:         feed(w, wake, targetNomad, "list nodes", w.Nomad.Nodes),
		detailedPeers: feed(w, wake, targetNomad, "read nodes", (&nomadapi.NodeDetails{Client: w.Nomad}).Nodes),
		halted:        feed(w, wake, targetNomad, "list deployments", w.Nomad.Halted),
		outcomes:      make(chan outcome, maxInFlight),
	}
	go w.checkReadJob(ctx)
	f.node.Start(ctx)
	f.allocations.Start(ctx)

	var held []string
	var learnt *nomadapi.Node
	for {
		w.health.beat("follow")
		reading, changed := w.readings.Get()
		if reading != nil && !slices.Equal(held, reading.HeldNames()) {
			// A query may have hung since the failure that moved the VIP.
			held = reading.HeldNames()
			f.node.Restart(ctx)
			f.allocations.Restart(ctx)
		}
		node := f.node.Value()
		if node != nil && node != learnt {
			learnt = node
			w.learn(*node)
		}
		next := heartbeat
		if allocations := f.allocations.Value(); reading != nil && node != nil && allocations != nil {
			next = f.reconcile(ctx, reading, node.Node, *allocations)
		}
		if f.await(ctx, changed, wake, next); ctx.Err() != nil {
			return
		}
	}
}

// await blocks until there is reason for another pass.
func (f *follower) await(ctx context.Context, changed, wake <-chan struct{}, limit time.Duration) {
	for timer := time.After(limit); ; {
		select {
		case <-ctx.Done():
		case <-changed:
		case <-wake:
		case <-timer:
		case o := <-f.outcomes:
			// A pass for each of many calls would cost the square of their number.
			if f.finish(o); f.inFlight > maxInFlight/2 {
				continue
			}
		}
		return
	}
}

// reconcile decides and acts once, and returns how soon to do so again.
func (f *follower) reconcile(ctx context.Context, kernel *vip.Reading, node decide.Node, allocations []decide.Allocation) time.Duration {
	now := time.Now()
	world := decide.World{Now: now, Kernel: kernel, Node: node, Allocations: allocations, Cluster: f.cluster(allocations)}
	plan := decide.Plan(world, &f.memory)
	for _, d := range f.memory.Note(plan, now) {
		f.logVerdict(d)
	}
	f.metrics.setPlan(plan)
	f.readCluster(ctx, plan, allocations)

	next := heartbeat
	for _, d := range plan {
		if d.Again.After(now) {
			next = min(next, d.Again.Sub(now))
		}
		if d.Action != decide.Leave && !f.DryRun && f.inFlight < maxInFlight {
			f.begin(ctx, d, now)
		}
	}
	if !slices.ContainsFunc(plan, func(d decide.Decision) bool { return d.Reason.Progress() != decide.Settled }) {
		f.health.reporter(targetNomad, "act")(nil) // what failed is no longer wanted
	}
	return next
}

// peerFeeds returns the feed of other nodes that these allocations need, and the other.
func (f *follower) peerFeeds(allocations []decide.Allocation) (wanted, other *remote.Feed[[]nomadapi.Node]) {
	if slices.ContainsFunc(allocations, func(a decide.Allocation) bool { return a.Live && a.Group.NeedsNodeDetail() }) {
		return &f.detailedPeers, &f.peers
	}
	return &f.peers, &f.detailedPeers
}

func (f *follower) cluster(allocations []decide.Allocation) *decide.Cluster {
	wanted, _ := f.peerFeeds(allocations)
	peers, halted := wanted.Value(), f.halted.Value()
	if peers == nil || halted == nil {
		return nil
	}
	cluster := &decide.Cluster{Halted: *halted}
	for _, n := range *peers {
		cluster.Nodes = append(cluster.Nodes, n.Node)
	}
	return cluster
}

func (f *follower) readCluster(ctx context.Context, plan []decide.Decision, allocations []decide.Allocation) {
	wanted, other := f.peerFeeds(allocations)
	other.Stop()
	if slices.ContainsFunc(plan, func(d decide.Decision) bool { return d.NeedsCluster }) {
		wanted.Start(ctx)
		f.halted.Start(ctx)
	} else {
		wanted.Stop()
		f.halted.Stop()
	}
}

func (f *follower) logVerdict(d decide.Decision) {
	log := f.about(d.Allocation).With("reason", string(d.Reason))
	switch progress := d.Reason.Progress(); {
	case d.Action != decide.Leave && f.DryRun:
		log.Info("dry run: would act on allocation", "action", string(d.Action))
	case d.Action != decide.Leave:
		// finish logs it.
	case progress == decide.Stuck:
		log.Warn("allocation is stuck")
	case d.Reason == decide.Stopping, d.Reason == decide.Restarting:
		log.Debug("allocation state changed")
	default:
		log.Info("allocation state changed")
	}
	if d.Action == decide.Leave && (d.Reason.Progress() != decide.Settled || d.Reason == decide.FollowOff) {
		f.metrics.skips.WithLabelValues(string(d.Reason)).Inc()
	}
}

func (f *follower) about(a decide.Allocation) hclog.Logger {
	return f.Log.With("namespace", a.Group.Job.Namespace, "job", hclog.Quote(a.Group.Job.Name), "allocation", a.ID)
}

// checkReadJob warns once if some namespaces' allocations would go unseen.
func (w *watcher) checkReadJob(ctx context.Context) {
	for retry := remote.Retry(0); ; retry = remote.Retry(retry) {
		err := w.Nomad.CheckReadJob(ctx)
		var denied *remote.Denied
		if errors.As(err, &denied) {
			w.Log.Warn("jobs in namespaces that the token cannot read will not follow", "error", hclog.Quote(err.Error()))
		}
		if err == nil || denied != nil || !remote.Pause(ctx, retry) {
			return
		}
	}
}
