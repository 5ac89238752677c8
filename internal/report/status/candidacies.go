package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// recent reports whether a change is so new that the servers may not have heard of it,
// and so see no holder or two. It allows for clocks that differ either way.
func (c cluster) recent(t time.Time) bool { return c.Now.Sub(t).Abs() < follow.AttributeLag }

// candidacy is what is known of one VIP on one host: what the host told Nomad,
// corrected by its claim in Consul, which is some seconds more recent.
type candidacy struct {
	vip.State
	// node has only a Name if Nomad does not know the host.
	node nomad.Node
	// claimed means that it has a live claim in Consul.
	claimed bool
	// stale means that the node is down or silent, and last told Nomad that it holds the VIP.
	stale bool
	// saidHeld is what it told Nomad, before any correction.
	saidHeld bool
	// standing is what its plugin says of keepalived, steering and past moves. Without a
	// plugin, or with one of the first release, hasStanding is false.
	standing    vip.Standing
	hasStanding bool
}

// cluster is a snapshot, with its candidacies by the name of their VIP.
type cluster struct {
	snapshot.Cluster
	byVIP map[string][]candidacy
}

func newCluster(read snapshot.Cluster) cluster {
	c := cluster{Cluster: read}
	all := map[string][]candidacy{}
	for _, n := range c.Nodes {
		for _, state := range snapshot.VIPsOf(n) {
			s := candidacy{State: state, node: n, stale: !n.Ready && state.Held(), saidHeld: state.Held()}
			s.standing, s.hasStanding = attribute.Standing(n.Attributes, s.Name)
			if s.stale {
				s.Reason = vip.Absent
			}
			all[s.Name] = append(all[s.Name], s)
		}
	}
	for name, record := range c.Records {
		if claims := liveClaims(record); len(claims) > 0 {
			all[name] = c.withClaims(name, all[name], claims)
		}
	}
	for _, candidacies := range all {
		c.discountDeadHolders(candidacies)
	}
	c.byVIP = all
	return c
}

// claimLife is how long the claim of a host that has died can last.
const claimLife = 30 * time.Second

// discountDeadHolders stops counting a holder that Nomad cannot reach, once a host
// that it can reach holds the VIP. If the first one's claim outlasts claimLife,
// that host is still alive, and it counts again.
func (c cluster) discountDeadHolders(candidacies []candidacy) {
	i := slices.IndexFunc(candidacies, func(s candidacy) bool { return s.Held() && !c.unreachable(s.node) })
	if i < 0 {
		return
	}
	takenOver := candidacies[i].Since
	for i, s := range candidacies {
		if (s.Held() || s.saidHeld) && c.unreachable(s.node) && (!s.claimed || c.Now.Sub(takenOver) < claimLife) {
			candidacies[i].Reason, candidacies[i].Since, candidacies[i].stale = vip.Absent, takenOver, true
		}
	}
}

// unreachable reports whether the node's agent is down, whether or not Nomad has noticed.
func (c cluster) unreachable(n nomad.Node) bool { return n.ID != "" && !n.Ready || c.Silent[n.ID] }

// liveClaims returns the claims that a session holds. One that was written by hand has none, and would never expire.
func liveClaims(record holderkey.Record) []holderkey.Claim {
	var claims []holderkey.Claim
	for _, node := range slices.Sorted(maps.Keys(record.Claims)) {
		key := record.Claims[node]
		if claim, err := holderkey.DecodeClaim(key.Value); err == nil && key.Session != "" && len(claim.Addresses) > 0 {
			claim.Node = node
			claims = append(claims, claim)
		}
	}
	return claims
}

// withClaims corrects the candidacies for a VIP by the claims on it.
func (c cluster) withClaims(name string, candidacies []candidacy, claims []holderkey.Claim) []candidacy {
	var gained time.Time
	for _, claim := range claims {
		made := func(n nomad.Node) bool {
			return n.ID == claim.NodeID || claim.NodeID == "" && n.Name == claim.Node && n.Ready
		}
		i := slices.IndexFunc(candidacies, func(s candidacy) bool { return made(s.node) })
		if i < 0 { // only its watcher declares the VIP
			s := candidacy{State: vip.State{VIP: vip.VIP{Name: name, Addresses: claim.Addresses}}}
			s.node.Name = claim.Node
			if known := slices.IndexFunc(c.Nodes, made); known >= 0 {
				s.node = c.Nodes[known]
			}
			i, candidacies = len(candidacies), append(candidacies, s)
		}
		s := &candidacies[i]
		if !s.Held() && !s.stale && s.Since.After(claim.Since) {
			continue // a dead watcher left this claim: the node has since said that it does not hold the VIP
		}
		s.Reason, s.Since, s.claimed, s.stale = vip.Held, claim.Since, true, false
		gained = later(gained, claim.Since)
	}
	// Just after a move, a host that says it holds the VIP but has no claim is the former
	// holder, whose attributes lag. Later, it is a second holder that cannot reach Consul.
	for i, s := range candidacies {
		if s.Held() && !s.claimed && c.recent(gained) {
			candidacies[i].Reason, candidacies[i].Since = vip.Absent, gained
		}
	}
	return candidacies
}

// changed returns when the VIP last came or went on any of these hosts. For a host with
// no standing, it takes the time of that host's last update of any kind.
func changed(candidacies []candidacy) time.Time {
	var moved, spoke time.Time
	for _, s := range candidacies {
		if s.hasStanding && !s.claimed {
			moved = later(moved, later(s.standing.LastArrival(), s.standing.Left))
		} else {
			moved = later(moved, s.Since)
		}
		spoke = later(spoke, s.Since)
	}
	return cmp.Or(moved, spoke)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
