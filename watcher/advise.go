package watcher

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steer"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Plugin is the watcher's connection to its share task. It is for cmd/nomad-vip only.
type Plugin struct {
	Views  *latest.Value[share.View]
	Report func(share.Report)
	// Namespace is the watcher's own, in which the requests to move are kept.
	Namespace string
}

// adviser is the loop that tells the plugin what steering needs from the servers:
// whether this node drains, how the other hosts stand, and what `move` has asked.
// It makes no query while steering is off.
type adviser struct {
	nomad  *nomadapi.Client
	plugin Plugin
	health *health
	log    hclog.Logger
}

func (a *adviser) run(ctx context.Context, nodeID string) {
	wake := make(chan struct{}, 1)
	nodes := feed(a.health, wake, targetNomad, "list nodes for steering", a.nomad.Nodes)
	requests := feed(a.health, wake, targetNomad, "read the requests to move",
		func(ctx context.Context, b remote.Block) (map[string]nomadapi.MoveRequest, uint64, error) {
			return a.nomad.MoveRequests(ctx, a.plugin.Namespace, b)
		})
	var atStart *map[string]nomadapi.MoveRequest
	var refusal string
	for {
		a.health.beat("advise")
		view, changed := a.plugin.Views.Get()
		switch {
		case view == nil:
		case view.Refusal != "":
			if view.Refusal != refusal {
				a.log.Info("not steering", "cause", hclog.Quote(view.Refusal))
			}
			refusal = view.Refusal
			nodes.Stop()
			requests.Stop()
		default:
			refusal = ""
			nodes.Start(ctx)
			requests.Start(ctx)
			if atStart == nil {
				atStart = requests.Value()
			}
			if list := nodes.Value(); list == nil {
				a.plugin.Report(share.Report{})
			} else {
				a.plugin.Report(share.Report{Advice: advise(view.Declared.VIPs, nodeID, *list, requests.Value(), atStart)})
			}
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

// advise returns the advice by VIP, or nil if the servers do not list this node.
// The requests are nil while they cannot be read.
func advise(vips []vip.VIP, nodeID string, nodes []nomadapi.Node, requests, atStart *map[string]nomadapi.MoveRequest) map[string]steer.Advice {
	self := slices.IndexFunc(nodes, func(n nomadapi.Node) bool { return n.ID == nodeID })
	if self < 0 {
		return nil
	}
	advice := map[string]steer.Advice{}
	for _, v := range vips {
		a := steer.Advise(nodes[self].Eligible, peersOf(v, nodeID, nodes))
		if requests != nil {
			r := (*requests)[v.Name]
			a.Request = &steer.Request{Serial: r.Serial}
			switch {
			case r.NodeID == "" || r == (*atStart)[v.Name]:
			case r.NodeID == nodeID:
				a.Request.Target = steer.ThisHost
			default:
				a.Request.Target = steer.OtherHost
			}
		}
		advice[v.Name] = a
	}
	return advice
}

// peersOf returns the other nodes that declare a VIP. They are matched by address:
// another site may use the name for a VIP of its own, and a peer may have renamed it.
func peersOf(v vip.VIP, nodeID string, nodes []nomadapi.Node) []steer.Peer {
	var peers []steer.Peer
	for _, n := range nodes {
		i := slices.IndexFunc(n.Declared, func(other vip.VIP) bool { return other.Name == v.Name && other.Overlaps(v) })
		if i < 0 {
			i = slices.IndexFunc(n.Declared, v.Overlaps)
		}
		if i >= 0 && n.ID != nodeID {
			standing, _ := attribute.Standing(n.Attributes, n.Declared[i].Name)
			peers = append(peers, steer.Peer{ID: n.ID, Up: n.Ready, Eligible: n.Eligible, Standing: standing})
		}
	}
	return peers
}
