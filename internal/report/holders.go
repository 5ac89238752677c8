package report

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/consulkv"
	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// recent reports whether the servers may have yet to hear of a change, and so
// see no holder, or two. It allows for clocks that differ either way.
func (c Cluster) recent(t time.Time) bool { return c.Now.Sub(t).Abs() < decide.AttributeLag }

// stake is one host's part in one VIP: what it told Nomad, corrected by its
// claim in Consul, which is seconds quicker.
type stake struct {
	vip.State
	// node has only a Name if Nomad does not know the host.
	node    nomadapi.Node
	claimed bool
	// stale: the node is down or silent, and its last word was that it holds the VIP.
	stale bool
	// saidHeld is what it told Nomad, before any correction.
	saidHeld bool
	// standing counts only if hasStanding.
	standing    vip.Standing
	hasStanding bool
}

// lastArrival returns when the VIP last came to the host, or zero.
func (s stake) lastArrival() time.Time {
	if n := len(s.standing.Arrivals); n > 0 {
		return s.standing.Arrivals[n-1]
	}
	return time.Time{}
}

// stakes returns the stakes in each VIP, by its name.
func (c Cluster) stakes() map[string][]stake {
	all := map[string][]stake{}
	for _, n := range c.Nodes {
		for _, state := range published(n) {
			s := stake{State: state, node: n, stale: !n.Ready && state.Held(), saidHeld: state.Held()}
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
	for _, stakes := range all {
		c.discountDeadHolders(stakes)
	}
	return all
}

// claimLife is how long the claim of a host that has died can last.
const claimLife = 30 * time.Second

// discountDeadHolders takes a holder that Nomad cannot reach for dead, once one
// that it can reach holds the VIP. A claim that lives on shows a host that does.
func (c Cluster) discountDeadHolders(stakes []stake) {
	i := slices.IndexFunc(stakes, func(s stake) bool { return s.Held() && !c.unreachable(s.node) })
	if i < 0 {
		return
	}
	takenOver := stakes[i].Since
	for i, s := range stakes {
		if (s.Held() || s.saidHeld) && c.unreachable(s.node) && (!s.claimed || c.Now.Sub(takenOver) < claimLife) {
			stakes[i].Reason, stakes[i].Since, stakes[i].stale = vip.Absent, takenOver, true
		}
	}
}

// unreachable reports whether the node's agent is down, whether or not Nomad has noticed.
func (c Cluster) unreachable(n nomadapi.Node) bool { return n.ID != "" && !n.Ready || c.Silent[n.ID] }

// liveClaims leaves out what was put by hand, which would never expire.
func liveClaims(record consulkv.Record) []consulkv.Claim {
	var claims []consulkv.Claim
	for _, node := range slices.Sorted(maps.Keys(record.Claims)) {
		key := record.Claims[node]
		if claim, err := consulkv.DecodeClaim(key.Value); err == nil && key.Session != "" && len(claim.Addresses) > 0 {
			claim.Node = node
			claims = append(claims, claim)
		}
	}
	return claims
}

func (c Cluster) withClaims(name string, stakes []stake, claims []consulkv.Claim) []stake {
	var gained time.Time
	for _, claim := range claims {
		made := func(n nomadapi.Node) bool {
			return n.ID == claim.NodeID || claim.NodeID == "" && n.Name == claim.Node && n.Ready
		}
		i := slices.IndexFunc(stakes, func(s stake) bool { return made(s.node) })
		if i < 0 { // its watcher has VIPs of its own
			s := stake{State: vip.State{VIP: vip.VIP{Name: name, Addresses: claim.Addresses}}}
			s.node.Name = claim.Node
			if known := slices.IndexFunc(c.Nodes, made); known >= 0 {
				s.node = c.Nodes[known]
			}
			i, stakes = len(stakes), append(stakes, s)
		}
		s := &stakes[i]
		if !s.Held() && !s.stale && s.Since.After(claim.Since) {
			continue // the node has said since that it does not hold: a dead watcher's claim
		}
		s.Reason, s.Since, s.claimed, s.stale = vip.Held, claim.Since, true, false
		gained = later(gained, claim.Since)
	}
	// Soon after a gain, a `true` with no claim is the last holder's. Any later,
	// it is a second holder that cannot reach Consul.
	for i, s := range stakes {
		if s.Held() && !s.claimed && c.recent(gained) {
			stakes[i].Reason, stakes[i].Since = vip.Absent, gained
		}
	}
	return stakes
}

// changed returns when the VIP last came or went on any of these hosts. Without a
// standing, that is when the host last said anything new.
func changed(stakes []stake) time.Time {
	var moved, spoke time.Time
	for _, s := range stakes {
		if s.hasStanding && !s.claimed {
			moved = later(moved, later(s.lastArrival(), s.standing.Left))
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

func (c Cluster) judgeVIP(name string, stakes []stake) VIP {
	v := VIP{Name: name, Addresses: []netip.Addr{}, Holders: []string{}, ConsulHolder: c.Records[name].Holder.Value}
	var holder stake
	var stale []string
	var claims int
	for _, s := range stakes {
		for _, addr := range s.Addresses {
			if !slices.Contains(v.Addresses, addr) {
				v.Addresses = append(v.Addresses, addr)
			}
		}
		v.Candidates = append(v.Candidates, c.candidate(s))
		if s.Held() {
			v.Holders, holder = append(v.Holders, s.node.Name), s
		}
		if s.claimed && s.Held() {
			claims++
		}
		if s.stale {
			stale = append(stale, s.node.Name)
		}
	}
	if len(v.Holders) == 1 {
		v.Since, v.SinceExact = new(holder.Since.UTC().Truncate(time.Second)), holder.claimed
	}

	switch {
	case len(v.Holders) != 1 && claims < 2 && c.recent(changed(stakes)):
		v.State = Moving
	case len(v.Holders) > 1:
		v.State = SplitBrain
		v.Detail = strings.Join(v.Holders, " and ") + " hold it at once" + c.splitCause(stakes)
	case len(v.Holders) == 0:
		v.State = NoHolder
		v.Detail = "no live node holds it: see keepalived's log and `nomad-vip list` on each candidate"
	case slices.ContainsFunc(stakes, func(s stake) bool { return s.stale && s.node.Ready }):
		v.State = StaleNode
		v.Detail = fmt.Sprintf("%s stopped answering while it held it, and %s has taken over: see whether that host is up", vip.Abridge(stale), holder.node.Name)
	case len(stale) > 0:
		v.State = StaleNode
		v.Detail = fmt.Sprintf("%s went down holding it, and Nomad still shows that: bring the node back, or purge it", vip.Abridge(stale))
	default:
		v.State = Held
	}
	return v
}

// splitCause ends the sentence that tells of several holders.
func (c Cluster) splitCause(stakes []stake) string {
	if c.NomadErr != nil {
		return ", or one has died in the last 30 s and its claim has yet to expire"
	}
	for _, s := range stakes {
		switch {
		case !s.Held():
		case slices.ContainsFunc(s.Addresses, func(a netip.Addr) bool { return ownsAddress(s.node, a) }):
			return ": it is " + s.node.Name + "'s own address"
		case !s.standing.Keepalived.CanTakeOver():
			return ": keepalived on " + s.node.Name + " is " + keepalivedWords[s.standing.Keepalived] + ", so the address is configured on that host, or was left behind"
		}
	}
	if slices.ContainsFunc(stakes, func(s stake) bool { return !s.Held() }) {
		return ": check that VRRP passes between them"
	}
	return ": check that VRRP passes between them, and that the hosts' own network config does not have the address"
}

func (c Cluster) candidate(s stake) Candidate {
	out := Candidate{
		Node: s.node.Name, NodeID: s.node.ID, State: NodeReady, Held: s.Held(), Claimed: s.claimed, Stale: s.stale,
		Watcher: c.watcherOn(s.node.ID), Silent: c.Silent[s.node.ID], Obstacles: []string{},
		Keepalived: cmp.Or(s.standing.Keepalived, vip.KeepalivedUnknown), Priority: s.standing.Priority, Steering: s.standing.Steering,
	}
	switch {
	case c.NomadErr != nil:
		out.State, out.Watcher = NodeUnknown, WatcherUnknown
	case s.node.ID == "":
		out.State, out.Watcher = NodeOutside, WatcherUnknown
	case !s.node.Ready:
		out.State = NodeDown
	case !s.node.Eligible:
		out.State = NodeIneligible
	}
	return out
}

// keyNote tells of a holder key that readers of it would be misled by.
func (c Cluster) keyNote(v VIP) string {
	if c.ConsulErr != nil || len(c.Records) == 0 || len(v.Holders) != 1 || v.ConsulHolder == v.Holders[0] {
		return ""
	}
	return fmt.Sprintf("Consul's holder key for %s names %s, not %s", v.Name, cmp.Or(v.ConsulHolder, "nobody"), v.Holders[0])
}
