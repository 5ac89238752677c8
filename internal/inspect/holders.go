package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// addUpVIP says who holds a VIP, whether that is a problem, and what a failover would do.
func (snap *Snapshot) addUpVIP(name string, candidacies []candidacy) VIP {
	v := VIP{Name: name, Addresses: []netip.Addr{}, Holders: []string{}, ConsulHolder: snap.Records[name].Holder.Value}
	var holder candidacy
	var stale []string
	var claims int
	for _, s := range candidacies {
		for _, addr := range s.Addresses {
			if !slices.Contains(v.Addresses, addr) {
				v.Addresses = append(v.Addresses, addr)
			}
		}
		v.Candidates = append(v.Candidates, snap.candidate(s))
		if s.Held {
			v.Holders, holder = append(v.Holders, s.node.Name), s
		}
		if s.claimed && s.Held {
			claims++
		}
		if !snap.unreachable(s.node) {
			if v.Paused = v.Paused || s.Paused; s.Steering == vip.SteeringChosen {
				v.Pinned = s.node.Name
			}
		}
		if s.stale {
			stale = append(stale, s.node.Name)
		}
	}
	if len(v.Holders) == 1 {
		v.Since, v.SinceExact = new(holder.Since.UTC().Truncate(time.Second)), holder.claimed || !holder.LastArrival().IsZero()
	}

	switch {
	case len(v.Holders) != 1 && claims < 2 && snap.recent(changed(candidacies)),
		claims > 1 && snap.Now.Sub(changed(candidacies)).Abs() < withdrawal:
		v.State = Moving
	case len(v.Holders) > 1:
		v.State = SplitBrain
		v.Detail = strings.Join(v.Holders, " and ") + " hold it at once" + snap.splitCause(candidacies)
	case len(v.Holders) == 0:
		v.State = NoHolder
		v.Detail = "no live node holds it: see keepalived's log and `nomad-vip list` on each candidate"
		if other := snap.holdersName(v.Addresses); other != "" {
			v.Detail = "its address is held under the name " + other + ": give the vrrp_instance one name on every host, and reload keepalived"
		}
	case slices.ContainsFunc(candidacies, func(s candidacy) bool { return s.stale && s.node.Ready }):
		v.State = StaleNode
		v.Detail = fmt.Sprintf("%s stopped answering while it held it, and %s has taken over: see whether that host is up", vip.Abridge(stale), holder.node.Name)
	case len(stale) > 0:
		v.State = StaleNode
		v.Detail = fmt.Sprintf("%s went down holding it, and Nomad still shows that: bring the node back, or purge it", vip.Abridge(stale))
	default:
		v.State = Held
	}
	v.LastMove = snap.lastMove(candidacies, v.Holders)
	snap.addFailover(&v, candidacies)
	return v
}

// holdersName returns what the holder of one of these addresses calls its VIP, or "".
func (snap *Snapshot) holdersName(addresses []netip.Addr) string {
	for _, s := range snap.candidaciesFor(slices.Collect(maps.Keys(snap.byVIP))...) {
		if s.Held && slices.Contains(addresses, s.Addresses[0]) {
			return s.Name
		}
	}
	return ""
}

// withdrawal is how long the last holder's claim may outlast a handover.
const withdrawal = 2 * time.Second

// splitCause ends the sentence that tells of several holders.
func (snap *Snapshot) splitCause(candidacies []candidacy) string {
	if snap.NomadErr != nil {
		return ", or one has died in the last 30 s and its claim has yet to expire"
	}
	for _, s := range candidacies {
		switch forTasks, advertised := ownAddresses(s.node); {
		case !s.Held:
		case slices.Contains(s.Addresses, forTasks), slices.Contains(s.Addresses, advertised):
			return ": it is " + s.node.Name + "'s own address"
		case !s.Keepalived.CanTakeOver():
			return ": keepalived on " + s.node.Name + " is " + keepalivedWords[s.Keepalived] + ", so the address is configured on that host, or was left behind"
		}
	}
	if slices.ContainsFunc(candidacies, func(s candidacy) bool { return !s.Held }) {
		return ": check that VRRP passes between them"
	}
	return ": check that VRRP passes between them, and that the hosts' own network config does not have the address"
}

func (snap *Snapshot) candidate(s candidacy) Candidate {
	out := Candidate{
		Node: s.node.Name, NodeID: s.node.ID, State: NodeReady, Held: s.Held, Claimed: s.claimed, Stale: s.stale,
		Watcher: snap.watcherOn(s.node.ID), Silent: snap.Silent[s.node.ID], Obstacles: []string{},
		Keepalived: cmp.Or(s.Keepalived, vip.KeepalivedUnknown), Priority: s.Priority, Steering: s.Steering,
	}
	switch {
	case snap.NomadErr != nil:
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
