package status

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/page"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// drainPatience is how long a VIP's jobs may take to leave a draining node.
const drainPatience = 2 * time.Minute

// reportNodes tells of what is wrong with single nodes.
func (c cluster) reportNodes(s *Status) {
	for _, n := range c.Nodes {
		if n.Ready {
			c.reportPlugin(s, n)
			c.reportDrain(s, n)
			c.reportOverdueStops(s, n)
			c.reportNamesakes(s, n)
		}
	}
	for _, v := range s.VIPs {
		for _, n := range c.Nodes {
			if i := slices.IndexFunc(v.Addresses, func(a netip.Addr) bool { return ownsAddress(n, a) }); i >= 0 && n.Ready {
				s.problem(ProblemNodeAddress, fmt.Sprintf("VIP %s: Nomad has %s as the address of %s itself: run `nomad-vip doctor` there", v.Name, v.Addresses[i], n.Name))
			}
		}
		if i := slices.IndexFunc(v.Candidates, func(h Candidate) bool { return h.Held && (h.Silent || h.State == NodeDown) }); i >= 0 {
			s.problem(ProblemHolderSilent, "VIP "+v.Name+": its holder "+v.Candidates[i].Node+" does not answer: that host or its Nomad agent is down")
		}
	}
	c.reportWatchers(s)
}

// ownsAddress reports whether the node's agent, or its tasks, are reached at an address.
func ownsAddress(n nomad.Node, addr netip.Addr) bool {
	forTasks, advertised := snapshot.OwnAddresses(n)
	return addr == forTasks || addr == advertised
}

func (c cluster) reportPlugin(s *Status, n nomad.Node) {
	if n.Driver == nil {
		return
	}
	switch why, unreadable := snapshot.ConfigProblem(n); {
	case !n.Driver.Healthy:
		s.problem(ProblemPlugin, "node "+n.Name+": its vip driver is unhealthy: "+n.Driver.HealthDescription)
	case unreadable && n.Attributes[attribute.List] == attribute.ListLastGood:
		s.problem(ProblemConfig, "node "+n.Name+": keepalived's config cannot be read, so its VIPs are the last good ones: "+why)
	case unreadable:
		s.problem(ProblemConfig, "node "+n.Name+": keepalived's config cannot be read, so VIPs may be missing: "+why)
	}
}

// reportDrain looks only at service jobs. A drain stops system jobs last, and lets batch jobs finish.
func (c cluster) reportDrain(s *Status, n nomad.Node) {
	began, draining := c.Drains[n.ID]
	if !draining || c.Now.Sub(began) < drainPatience {
		return
	}
	for _, a := range c.Allocations {
		if a.NodeID == n.ID && a.Live && a.Group.Type == "service" {
			s.problem(ProblemDrain, fmt.Sprintf("node %s: its drain has waited over %.0f minutes for %s: `nomad-vip doctor` gives the migrate block that it needs",
				n.Name, drainPatience.Minutes(), page.Group(a.Group)))
		}
	}
}

// overdueStops returns a node's allocations that should have ended. A server that was frozen can
// put an old report of one over its last, which its client never sends again. The servers then
// count its static ports twice, and place nothing on the node.
func (c cluster) overdueStops(n nomad.Node) (found []model.Allocation) {
	for _, a := range c.Allocations {
		if a.NodeID == n.ID && !a.StoppingAt.IsZero() && c.Now.Sub(a.StoppingAt) >= a.Group.StopTime+overdue && !c.Silent[n.ID] && !runsPoststop(a) {
			found = append(found, a)
		}
	}
	return found
}

func (c cluster) reportOverdueStops(s *Status, n nomad.Node) {
	for _, a := range c.overdueStops(n) {
		s.problem(ProblemStopOverdue, fmt.Sprintf("node %s: %s %.8s was told to stop and has not ended, which can keep Nomad from placing anything there: "+
			"if its processes are gone, run `nomad operator api /v1/client/allocation/%[3]s/gc`, and then restart that node's agent", n.Name, page.Group(a.Group), a.ID))
	}
}

// runsPoststop reports whether a poststop task runs, which no timeout limits.
func runsPoststop(a model.Allocation) bool {
	return slices.ContainsFunc(a.Group.Tasks, func(t model.Task) bool { return t.Hook == "poststop" && a.Tasks[t.Name].State == "running" })
}

// watcherOn returns the state of a node's watcher, which is unknown if the watchers
// run outside Nomad. A claim in Consul with no watcher job in Nomad shows that they do.
func (c cluster) watcherOn(nodeID string) snapshot.WatcherState {
	state, _ := c.Watcher(nodeID)
	if state != snapshot.WatcherMissing {
		return state
	}
	claimed := slices.ContainsFunc(slices.Collect(maps.Values(c.Records)), func(r holderkey.Record) bool { return len(liveClaims(r)) > 0 })
	if c.ExternalWatchers || claimed && !c.HasWatcherJob() {
		return snapshot.WatcherUnknown
	}
	return state
}

// reportWatchers reports candidates with no watcher. That is no problem if nothing
// in the cluster needs one, or on an ineligible backup, where a drain has stopped it.
func (c cluster) reportWatchers(s *Status) {
	needed := c.HasWatcherJob() || slices.ContainsFunc(c.DueGroups(), snapshot.NeedsWatcher)
	lacking := map[string]bool{}
	for _, candidacy := range slices.Concat(slices.Collect(maps.Values(c.byVIP))...) {
		needed = needed || candidacy.standing.Steering.Works()
		if n := candidacy.node; n.Ready && (n.Eligible || candidacy.Held()) && c.watcherOn(n.ID) == snapshot.WatcherMissing {
			lacking[n.Name] = true
		}
	}
	if needed && len(lacking) > 0 {
		s.problem(ProblemNoWatcher, "no watcher runs on "+vip.Abridge(slices.Sorted(maps.Keys(lacking)))+
			": see `nomad job status nomad-vip`, or give -external-watchers if they run outside Nomad")
	}
}

func (c cluster) reportNamesakes(s *Status, n nomad.Node) {
	ids := c.Namesakes(n)
	for i, id := range ids {
		ids[i] = fmt.Sprintf("%.8s", id)
	}
	if len(ids) > 0 {
		s.problem(ProblemSameName, "the nodes "+vip.Abridge(ids)+" are all called "+n.Name+", so the holder's name is ambiguous: give each agent its own name")
	}
}
