package status

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// judgeVIP says who holds a VIP, and whether that is a problem.
func (c cluster) judgeVIP(name string, candidacies []candidacy) VIP {
	v := VIP{Name: name, Addresses: []netip.Addr{}, Holders: []string{}, ConsulHolder: c.Records[name].Holder.Value}
	var holder candidacy
	var stale []string
	var claims int
	for _, s := range candidacies {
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
	case len(v.Holders) != 1 && claims < 2 && c.recent(changed(candidacies)),
		claims > 1 && c.Now.Sub(changed(candidacies)).Abs() < withdrawal:
		v.State = Moving
	case len(v.Holders) > 1:
		v.State = SplitBrain
		v.Detail = strings.Join(v.Holders, " and ") + " hold it at once" + c.splitCause(candidacies)
	case len(v.Holders) == 0:
		v.State = NoHolder
		v.Detail = "no live node holds it: see keepalived's log and `nomad-vip list` on each candidate"
	case slices.ContainsFunc(candidacies, func(s candidacy) bool { return s.stale && s.node.Ready }):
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

// withdrawal is how long the last holder's claim may outlast a handover.
const withdrawal = 2 * time.Second

// splitCause ends the sentence that tells of several holders.
func (c cluster) splitCause(candidacies []candidacy) string {
	if c.NomadErr != nil {
		return ", or one has died in the last 30 s and its claim has yet to expire"
	}
	for _, s := range candidacies {
		switch {
		case !s.Held():
		case slices.ContainsFunc(s.Addresses, func(a netip.Addr) bool { return ownsAddress(s.node, a) }):
			return ": it is " + s.node.Name + "'s own address"
		case !s.standing.Keepalived.CanTakeOver():
			return ": keepalived on " + s.node.Name + " is " + keepalivedWords[s.standing.Keepalived] + ", so the address is configured on that host, or was left behind"
		}
	}
	if slices.ContainsFunc(candidacies, func(s candidacy) bool { return !s.Held() }) {
		return ": check that VRRP passes between them"
	}
	return ": check that VRRP passes between them, and that the hosts' own network config does not have the address"
}

func (c cluster) candidate(s candidacy) Candidate {
	out := Candidate{
		Node: s.node.Name, NodeID: s.node.ID, State: NodeReady, Held: s.Held(), Claimed: s.claimed, Stale: s.stale,
		Watcher: c.watcherOn(s.node.ID), Silent: c.Silent[s.node.ID], Obstacles: []string{},
		Keepalived: cmp.Or(s.standing.Keepalived, vip.KeepalivedUnknown), Priority: s.standing.Priority, Steering: s.standing.Steering,
	}
	switch {
	case c.NomadErr != nil:
		out.State, out.Watcher = NodeUnknown, snapshot.WatcherUnknown
	case s.node.ID == "":
		out.State, out.Watcher = NodeOutside, snapshot.WatcherUnknown
	case !s.node.Ready:
		out.State = NodeDown
	case !s.node.Eligible:
		out.State = NodeIneligible
	}
	return out
}

// holderKeyNote returns a note if the holder key in Consul does not name the holder, or else "".
func (c cluster) holderKeyNote(v VIP) string {
	if c.ConsulErr != nil || len(c.Records) == 0 || len(v.Holders) != 1 || v.ConsulHolder == v.Holders[0] {
		return ""
	}
	return fmt.Sprintf("Consul's holder key for %s names %s, not %s", v.Name, cmp.Or(v.ConsulHolder, "nobody"), v.Holders[0])
}
