package inspect

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// recent reports whether a change is so new that the servers may not have heard of it,
// and so see no holder or two. It allows for clocks that differ either way.
func (snap *Snapshot) recent(t time.Time) bool { return snap.Now.Sub(t).Abs() < attribute.Lag }

// candidacy is what is known of one VIP on one host: what the host has reported, and its claim in
// Consul. The claim is newer wherever the report lags.
type candidacy struct {
	nomad.Candidacy
	// node has only a Name if Nomad does not know the host.
	node nomad.Node
	// claimed means that it has a live claim in Consul.
	claimed bool
	// saidHeld is what it last told Nomad. stale means that it said so, and is down or silent.
	saidHeld, stale bool
}

func (s candidacy) holds() bool { return s.Held }

func (snap *Snapshot) addUpCandidacies() map[string][]candidacy {
	all := map[string][]candidacy{}
	for _, n := range snap.Nodes {
		for _, said := range n.VIPs() {
			s := candidacy{Candidacy: said, node: n, saidHeld: said.Held, stale: said.Held && !n.Ready}
			s.Held = s.Held && n.Ready
			all[s.Name] = append(all[s.Name], s)
		}
	}
	for name, record := range snap.Records {
		if claims := liveClaims(record); len(claims) > 0 {
			all[name] = snap.withClaims(name, all[name], claims)
		}
	}
	for _, candidacies := range all {
		snap.discountDeadHolders(candidacies)
	}
	return all
}

// claimLife is how long the claim of a host that has died can last.
const claimLife = 30 * time.Second

// discountDeadHolders stops counting a holder that Nomad cannot reach, once a host
// that it can reach holds the VIP. If the first one's claim outlasts claimLife,
// that host is still alive, and it counts again.
func (snap *Snapshot) discountDeadHolders(candidacies []candidacy) {
	i := slices.IndexFunc(candidacies, func(s candidacy) bool { return s.Held && !snap.unreachable(s.node) })
	if i < 0 {
		return
	}
	takenOver := candidacies[i].Since
	for i, s := range candidacies {
		if (s.Held || s.saidHeld) && snap.unreachable(s.node) && (!s.claimed || snap.Now.Sub(takenOver) < claimLife) {
			candidacies[i].Held, candidacies[i].Since, candidacies[i].stale = false, takenOver, true
		}
	}
}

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
func (snap *Snapshot) withClaims(name string, candidacies []candidacy, claims []holderkey.Claim) []candidacy {
	var gained time.Time
	for _, claim := range claims {
		made := func(n nomad.Node) bool {
			return n.ID == claim.NodeID || claim.NodeID == "" && n.Name == claim.Node && n.Ready
		}
		i := slices.IndexFunc(candidacies, func(s candidacy) bool { return made(s.node) })
		if i < 0 { // only its watcher declares the VIP
			s := candidacy{Candidacy: nomad.Candidacy{VIP: vip.VIP{Name: name, Addresses: claim.Addresses}}}
			s.node.Name = claim.Node
			if known := slices.IndexFunc(snap.Nodes, made); known >= 0 {
				s.node = snap.Nodes[known]
			}
			i, candidacies = len(candidacies), append(candidacies, s)
		}
		s := &candidacies[i]
		if !s.Held && !s.stale && s.Since.After(claim.Since) {
			continue // a dead watcher left this claim: the node has since said that it does not hold the VIP
		}
		s.Held, s.Since, s.claimed, s.stale = true, claim.Since, true, false
		gained = later(gained, claim.Since)
	}
	// Just after a move, a host that says it holds the VIP but has no claim is the former
	// holder, whose report lags. Later, it is a second holder that cannot reach Consul.
	for i, s := range candidacies {
		if s.Held && !s.claimed && s.Since.Before(gained) && snap.recent(gained) {
			candidacies[i].Held, candidacies[i].Since = false, gained
		}
	}
	return candidacies
}

// changed returns when the VIP last came or went on any of these hosts. For a host with
// no report, it takes the time of that host's last update of any kind.
func changed(candidacies []candidacy) time.Time {
	var moved, spoke time.Time
	for _, s := range candidacies {
		if s.Reported && !s.claimed {
			moved = later(moved, later(s.LastArrival(), s.Left))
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

// candidaciesFor returns the candidacies for the VIPs that have these names, or had them before a rename.
func (snap *Snapshot) candidaciesFor(names ...string) (found []candidacy) {
	for _, current := range slices.Sorted(maps.Keys(snap.byVIP)) {
		found = append(found, where(snap.byVIP[current], func(s candidacy) bool { return slices.ContainsFunc(names, s.answersTo) })...)
	}
	return found
}

// answersTo reports whether a gate or a `run` finds the VIP by this name.
func (s candidacy) answersTo(name string) bool {
	return s.Name == name || slices.Contains(s.FormerNames, name)
}

// holdsAll reports whether a node declares all these VIPs, and whether it holds them all.
func (snap *Snapshot) holdsAll(nodeID string, names []string) (declares, holds bool) {
	holds = true
	for _, name := range names {
		here := where(snap.candidaciesFor(name), func(s candidacy) bool { return s.node.ID == nodeID })
		if len(here) == 0 {
			return false, false
		}
		holds = holds && here[0].Held
	}
	return true, holds
}
