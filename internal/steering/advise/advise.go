// Package advise is the watcher's loop that tells the plugin what steering needs from the
// servers: whether this node drains, what the other hosts report, and what `move` has asked.
package advise

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Adviser is the loop. It makes no query while steering is off.
type Adviser struct {
	Nomad *nomad.Client
	// Namespace is the watcher's own, in which the reports and the requests to move are kept.
	Namespace string
	Views     *latest.Value[share.View]
	Tell      func(func(*share.Message))
	Health    remote.Health
	Log       hclog.Logger
}

// Run returns when ctx ends.
func (a *Adviser) Run(ctx context.Context, nodeID string) {
	wake := make(chan struct{}, 1)
	nodes := remote.NewFeed(a.Health, wake, "list nodes for steering", a.Nomad.Nodes)
	requests := remote.NewFeed(a.Health, wake, "read the requests to move",
		func(ctx context.Context, b remote.Block) (map[string]nomad.MoveRequest, uint64, error) {
			return a.Nomad.MoveRequests(ctx, a.Namespace, b)
		})
	reports := remote.NewFeed(a.Health, wake, "read the reports", (&nomad.ReportList{Client: a.Nomad, Namespace: a.Namespace}).Read)
	noteOutcome := reports.Report
	reports.Report = func(err error) {
		if remote.IsDenied(err) {
			err = nil // the attributes have the reports too
		}
		noteOutcome(err)
	}
	var ages requestAges
	var refusal string
	for {
		a.Health.Beat("advise")
		view, changed := a.Views.Get()
		next := remote.Heartbeat
		switch {
		case view == nil:
		case view.Refusal != "":
			if view.Refusal != refusal {
				a.Log.Info("not steering", "cause", hclog.Quote(view.Refusal))
			}
			refusal = view.Refusal
			nodes.Stop()
			requests.Stop()
			reports.Stop()
		default:
			refusal = ""
			nodes.Start(ctx)
			requests.Start(ctx)
			reports.Start(ctx)
			current, anyNew := ages.withoutOldTargets(requests.Value(), time.Now())
			if anyNew {
				next = time.Second
			}
			var advice map[string]share.Advice
			if list := nodes.Value(); list != nil {
				hosts := slices.Clone(*list)
				cmp.Or(reports.Value(), &nomad.Reports{}).Add(hosts)
				advice = advise(view.Declared.VIPs, nodeID, hosts, current)
			}
			a.Tell(func(m *share.Message) { m.Advice = advice })
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-wake:
		case <-time.After(next):
		}
	}
}

// newFor is how long after the watcher first sees a request it still starts a move.
const newFor = 10 * time.Second

// requestAges has when each request was first seen. That is zero for those that
// were there at the first read, since their age is not known.
type requestAges struct{ seen map[uint64]time.Time }

// withoutOldTargets returns the requests with no node in those that are not new,
// so that a plugin which has lost its memory does not act on one again.
func (r *requestAges) withoutOldTargets(requests *map[string]nomad.MoveRequest, now time.Time) (current map[string]nomad.MoveRequest, anyNew bool) {
	if requests == nil {
		return nil, false
	}
	current, seen := map[string]nomad.MoveRequest{}, map[uint64]time.Time{}
	for name, request := range *requests {
		at, known := r.seen[request.Serial]
		if !known && r.seen != nil {
			at = now
		}
		if seen[request.Serial] = at; now.Sub(at) >= newFor {
			request.NodeID = ""
		}
		current[name], anyNew = request, anyNew || request.NodeID != ""
	}
	r.seen = seen
	return current, anyNew
}

// advise returns the advice by VIP, or nil if the servers do not list this node.
// The requests are nil while they cannot be read.
func advise(vips []vip.VIP, nodeID string, nodes []nomad.Node, requests map[string]nomad.MoveRequest) map[string]share.Advice {
	self := slices.IndexFunc(nodes, func(n nomad.Node) bool { return n.ID == nodeID })
	if self < 0 {
		return nil
	}
	advice := map[string]share.Advice{}
	for _, v := range vips {
		a := share.Advice{Ineligible: !nodes[self].Eligible, Draining: nodes[self].Draining, Peers: peersOf(v, nodeID, nodes)}
		if requests != nil {
			a.Request = &share.Request{}
			for _, name := range append([]string{v.Name}, v.FormerNames...) {
				r := share.Request{Serial: requests[name].Serial, PauseSerial: requests[name].PauseSerial, Paused: requests[name].Paused}
				if requests[name].NodeID == nodeID {
					r.Target = share.ThisHost
				}
				*a.Request = a.Request.Merge(r)
			}
		}
		advice[v.Name] = a
	}
	return advice
}

// peersOf returns the other nodes that could take a VIP. They are matched by address:
// another site may use the name for a VIP of its own, and a peer may have renamed it.
func peersOf(v vip.VIP, nodeID string, nodes []nomad.Node) []share.Peer {
	peers := []share.Peer{}
	for _, n := range nodes {
		i := slices.IndexFunc(n.Declared, func(other vip.VIP) bool { return other.Name == v.Name && other.Overlaps(v) })
		if i < 0 {
			i = slices.IndexFunc(n.Declared, v.Overlaps)
		}
		if i < 0 || n.ID == nodeID || !n.Ready || n.Report == nil {
			continue
		}
		if r, ok := n.Report.VIPs[n.Declared[i].Name]; ok && r.Keepalived.CanTakeOver() {
			peers = append(peers, share.Peer{ID: n.ID, Eligible: n.Eligible, Held: r.Held, Arrived: r.LastArrival(), Fitness: r.Fitness})
		}
	}
	return peers
}
