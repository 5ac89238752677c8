package loop

import (
	"cmp"
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// NodeReader is the loop that reads this node and its allocations from the
// servers, for the other loops.
type NodeReader struct {
	Nomad *nomad.Client
	// Name is the -node-name flag.
	Name     string
	Readings *latest.Value[vip.Reading]
	Health   remote.Health
	Log      hclog.Logger
	// Nodes and Snapshots are what it writes. Nodes does not wait for the allocations.
	Nodes     *latest.Value[nomad.Node]
	Snapshots *latest.Value[follow.Snapshot]
	// Identify is told the node's ID and name after each read.
	Identify func(id, name string)
}

// Run returns when ctx ends.
func (r *NodeReader) Run(ctx context.Context, id string) {
	wake := make(chan struct{}, 1)
	nodes := remote.NewFeed(r.Health, wake, "read this node", func(ctx context.Context, b remote.Block) (nomad.Node, uint64, error) {
		return r.Nomad.Node(ctx, id, b)
	})
	lists := remote.NewFeed(r.Health, wake, "read allocations", func(ctx context.Context, b remote.Block) ([]model.Allocation, uint64, error) {
		return r.Nomad.Allocations(ctx, id, b)
	})
	nodes.Start(ctx)
	lists.Start(ctx)
	go r.checkReadJob(ctx)

	var snapshot follow.Snapshot
	for everRead := false; ; {
		r.Health.Beat("node")
		reading, changed := r.Readings.Get()
		if snapshot.ReadBefore(reading) {
			snapshot.Held = reading.HeldNames()
			nodes.Restart(ctx)
			lists.Restart(ctx)
		}
		node, allocations := nodes.Value(), lists.Value()
		if node != nil {
			r.identify(node.Node)
			r.Nodes.Set(*node)
		}
		wasLost := snapshot.Lost
		if snapshot.Lost = node == nil || allocations == nil; !snapshot.Lost {
			snapshot.Node, snapshot.Allocations, everRead = node.Node, *allocations, true
		}
		if everRead && (!snapshot.Lost || !wasLost) {
			r.Snapshots.Set(snapshot)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-wake:
		case <-time.After(remote.Heartbeat):
		}
	}
}

func (r *NodeReader) identify(node model.Node) {
	// The watcher's job passes the name that the node had when the task started.
	// A flag that only repeats Nomad's name must not outlast a rename.
	if r.Name == node.Name {
		r.Name = ""
	}
	r.Identify(node.ID, cmp.Or(r.Name, node.Name))
}

// checkReadJob warns once if some namespaces' allocations would go unseen.
func (r *NodeReader) checkReadJob(ctx context.Context) {
	for retry := remote.Retry(0); ; retry = remote.Retry(retry) {
		err := r.Nomad.CheckReadJob(ctx)
		if remote.IsDenied(err) {
			r.Log.Warn("jobs in namespaces that the token cannot read will not follow", "error", hclog.Quote(err.Error()))
		}
		if err == nil || remote.IsDenied(err) || !remote.Pause(ctx, retry) {
			return
		}
	}
}
