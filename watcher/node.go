package watcher

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// identity is who the keys say holds a VIP.
type identity struct{ id, name string }

// orHostName returns name, or else the one that Nomad would give the node.
func orHostName(name string) string {
	host, _ := os.Hostname()
	return cmp.Or(name, host)
}

// findNode returns the ID of the agent's own node, or "" once ctx has ended.
func findNode(ctx context.Context, nomad *nomad.Client, name string, health *health) string {
	for retry := remote.Retry(0); ; retry = remote.Retry(retry) {
		id, err := nomad.LocalNodeID(ctx, name)
		health.reporter(targetNomad, "find this node")(err)
		if id != "" || !remote.Pause(ctx, retry) {
			return id
		}
	}
}

// nodeReader is the loop that reads this node and its allocations from the
// servers, for the other loops.
type nodeReader struct {
	nomad *nomad.Client
	// name is the -node-name flag.
	name     string
	readings *latest.Value[vip.Reading]
	health   *health
	log      hclog.Logger

	// These are what it writes.
	snapshots *latest.Value[follow.Snapshot]
	identity  *latest.Value[identity]
}

func (r *nodeReader) run(ctx context.Context, id string) {
	wake := make(chan struct{}, 1)
	nodes := feed(r.health, wake, targetNomad, "read this node", func(ctx context.Context, b remote.Block) (nomad.Node, uint64, error) {
		return r.nomad.Node(ctx, id, b)
	})
	lists := feed(r.health, wake, targetNomad, "read allocations", func(ctx context.Context, b remote.Block) ([]model.Allocation, uint64, error) {
		return r.nomad.Allocations(ctx, id, b)
	})
	nodes.Start(ctx)
	lists.Start(ctx)
	go r.checkReadJob(ctx)

	var snapshot follow.Snapshot
	for everRead := false; ; {
		r.health.beat("node")
		reading, changed := r.readings.Get()
		if snapshot.ReadBefore(reading) {
			snapshot.Held = reading.HeldNames()
			nodes.Restart(ctx)
			lists.Restart(ctx)
		}
		node, allocations := nodes.Value(), lists.Value()
		if node != nil {
			r.identify(node.Node)
		}
		wasLost := snapshot.Lost
		if snapshot.Lost = node == nil || allocations == nil; !snapshot.Lost {
			snapshot.Node, snapshot.Allocations, everRead = node.Node, *allocations, true
		}
		if everRead && (!snapshot.Lost || !wasLost) {
			r.snapshots.Set(snapshot)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-wake:
		case <-time.After(heartbeat):
		}
	}
}

func (r *nodeReader) identify(node model.Node) {
	// The watcher's job passes the name that the node had when the task started.
	// A flag that only repeats Nomad's name must not outlast a rename.
	if r.name == node.Name {
		r.name = ""
	}
	self := identity{node.ID, cmp.Or(r.name, node.Name)}
	if last, _ := r.identity.Get(); last == nil || *last != self {
		r.identity.Set(self)
	}
}

// checkReadJob warns once if some namespaces' allocations would go unseen.
func (r *nodeReader) checkReadJob(ctx context.Context) {
	for retry := remote.Retry(0); ; retry = remote.Retry(retry) {
		err := r.nomad.CheckReadJob(ctx)
		var denied *remote.Denied
		if errors.As(err, &denied) {
			r.log.Warn("jobs in namespaces that the token cannot read will not follow", "error", hclog.Quote(err.Error()))
		}
		if err == nil || denied != nil || !remote.Pause(ctx, retry) {
			return
		}
	}
}

// feed returns a Feed that reports its calls to health.
func feed[T any](h *health, wake chan<- struct{}, target, call string, query func(context.Context, remote.Block) (T, uint64, error)) *remote.Feed[T] {
	return &remote.Feed[T]{Query: query, Report: h.reporter(target, call), Wake: wake}
}
