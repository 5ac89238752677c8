package report

import (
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

// drainPatience is how long a VIP's jobs may take to leave a draining node.
const drainPatience = 2 * time.Minute

// reportNodes tells of what is wrong with single nodes.
func (c Cluster) reportNodes(s *Status, stakes map[string][]stake) {
	for _, n := range c.Nodes {
		if n.Ready {
			c.reportPlugin(s, n)
			c.reportDrain(s, n)
			c.reportNamesakes(s, n)
		}
	}
	for _, v := range s.VIPs {
		for _, n := range c.Nodes {
			if i := slices.IndexFunc(v.Addresses, func(a netip.Addr) bool { return ownsAddress(n, a) }); i >= 0 && n.Ready {
				s.problem(ProblemNodeAddress, fmt.Sprintf("VIP %s: Nomad has %s as the address of %s itself: run `nomad-vip doctor` there", v.Name, v.Addresses[i], n.Name))
			}
		}
		if i := slices.IndexFunc(v.Candidates, func(h Candidate) bool { return h.Held && h.Silent }); i >= 0 {
			s.problem(ProblemHolderSilent, "VIP "+v.Name+": its holder "+v.Candidates[i].Node+" does not answer: that host or its Nomad agent is down")
		}
	}
	c.reportWatchers(s, stakes)
}

// ownsAddress reports whether the node's agent, or its tasks, are reached at an address.
func ownsAddress(n nomadapi.Node, addr netip.Addr) bool {
	advertised, _ := netip.ParseAddrPort(n.Advertised)
	return advertised.Addr() == addr || n.Attributes["unique.network.ip-address"] == addr.String()
}

func (c Cluster) reportPlugin(s *Status, n nomadapi.Node) {
	if n.Driver == nil {
		return
	}
	_, why, _ := strings.Cut(n.Driver.HealthDescription, "; ")
	switch list := n.Attributes[attribute.List]; {
	case !n.Driver.Healthy:
		s.problem(ProblemPlugin, "node "+n.Name+": its vip driver is unhealthy: "+n.Driver.HealthDescription)
	case list == attribute.ListLastGood:
		s.problem(ProblemConfig, "node "+n.Name+": keepalived's config cannot be read, so its VIPs are the last good ones: "+why)
	case list == attribute.ListPartial:
		s.problem(ProblemConfig, "node "+n.Name+": keepalived's config cannot be read, so VIPs may be missing: "+why)
	}
}

// reportDrain looks only at service jobs. A drain stops system jobs last, and lets batch jobs finish.
func (c Cluster) reportDrain(s *Status, n nomadapi.Node) {
	began, draining := c.Drains[n.ID]
	if !draining || c.Now.Sub(began) < drainPatience {
		return
	}
	for _, a := range c.Allocations {
		if a.NodeID == n.ID && a.Live && a.Group.Type == "service" {
			s.problem(ProblemDrain, fmt.Sprintf("node %s: its drain has waited over %.0f minutes for %s: `nomad-vip doctor` gives the migrate block that it needs",
				n.Name, drainPatience.Minutes(), groupName(a.Group.Job, a.Group.Name)))
		}
	}
}

// reportNamesakes minds because Consul's keys, and `move`, know a host by its name.
func (c Cluster) reportNamesakes(s *Status, n nomadapi.Node) {
	if len(published(n)) == 0 {
		return
	}
	var ids []string
	for _, other := range c.Nodes {
		if other.Name == n.Name && other.Ready {
			ids = append(ids, fmt.Sprintf("%.8s", other.ID))
		}
	}
	if len(ids) > 1 {
		s.problem(ProblemSameName, "the nodes "+vip.Abridge(ids)+" are all called "+n.Name+", so the holder's name is ambiguous: give each agent its own name")
	}
}

// watcherOn is watcher, but unknown where the watchers run outside Nomad. A claim
// shows that they do when no job could have made it.
func (c Cluster) watcherOn(nodeID string) WatcherState {
	state, _ := c.watcher(nodeID)
	if state != WatcherMissing {
		return state
	}
	claimed := slices.ContainsFunc(slices.Collect(maps.Values(c.Records)), func(r consulkv.Record) bool { return len(liveClaims(r)) > 0 })
	if c.ExternalWatchers || claimed && !c.hasWatcherJob() {
		return WatcherUnknown
	}
	return state
}

// reportWatchers spares a cluster that makes no use of watchers, and a backup
// that has been drained of its own.
func (c Cluster) reportWatchers(s *Status, stakes map[string][]stake) {
	needed := c.hasWatcherJob() || slices.ContainsFunc(c.dueGroups(), func(g decide.Group) bool { return g.Follows() || g.StandsBy() })
	lacking := map[string]bool{}
	for _, stake := range slices.Concat(slices.Collect(maps.Values(stakes))...) {
		needed = needed || stake.standing.Steering.Works()
		if n := stake.node; n.Ready && (n.Eligible || stake.Held()) && c.watcherOn(n.ID) == WatcherMissing {
			lacking[n.Name] = true
		}
	}
	if needed && len(lacking) > 0 {
		s.problem(ProblemNoWatcher, "no watcher runs on "+vip.Abridge(slices.Sorted(maps.Keys(lacking)))+
			": see `nomad job status nomad-vip`, or give -external-watchers if they run outside Nomad")
	}
}
