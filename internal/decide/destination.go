package decide

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// destinations are the other nodes, as one plan fills them.
type destinations struct {
	nodes []*destination
	// until is when the room that is kept for an earlier stop is first given up; zero if none is kept.
	until time.Time
}

// newDestinations keeps room for the allocations that have just been stopped
// here and have yet to show up elsewhere. Otherwise two jobs could both be
// stopped for a place that fits only one.
func newDestinations(w World, m *Memory) *destinations {
	all := &destinations{}
	if w.Cluster == nil {
		return all
	}
	replaced := map[string]bool{}
	for _, n := range w.Cluster.Nodes {
		if n.ID != w.Node.ID {
			all.nodes = append(all.nodes, newDestination(n))
		}
		if n.Room != nil {
			for _, a := range n.Room.Tenants {
				replaced[a.Previous] = true
			}
		}
	}
	for _, a := range w.Allocations {
		last := m.attempts[a.ID]
		until := last.ended.Add(stopPatience)
		if last.action != Stop || last.failed() || replaced[a.ID] || !last.inFlight() && !w.Now.Before(until) {
			continue
		}
		if to, _ := all.find(a.Group); to != nil {
			to.expect(a.Group)
			if !last.inFlight() {
				all.until = sooner(all.until, until)
			}
		}
	}
	return all
}

// expect counts a group that is on its way here. A system job may have arrived already.
func (d *destination) expect(g Group) {
	if g.Type != "system" || !d.groups[g.id()] {
		d.add(g)
	}
}

// find returns a node that would take the group, or else the most telling refusal.
func (all *destinations) find(g Group) (*destination, Refusal) {
	refusal := Refusal{Reason: NoDestination}
	for _, d := range all.nodes {
		r := d.refuses(g)
		if r.Reason == "" {
			return d, r
		}
		if refusal.Reason == NoDestination {
			refusal = r
		}
	}
	return nil, refusal
}

// Accepts reports whether the node is ready, eligible, within the job's
// datacenters and pool, and meets the group's VIP constraints.
func (n Node) Accepts(g Group) bool {
	inDatacenter := len(g.Datacenters) == 0 || slices.ContainsFunc(g.Datacenters, n.inDatacenter)
	inPool := g.Pool == "" || g.Pool == "all" || n.Pool == "" || g.Pool == n.Pool
	return n.Ready && n.Eligible && inDatacenter && inPool && n.Meets(g)
}

// inDatacenter matches as Nomad does: only a star is special, and it spans any text.
func (n Node) inDatacenter(pattern string) bool {
	if pattern == "*" || !strings.Contains(pattern, "*") {
		return pattern == "*" || pattern == n.Datacenter
	}
	matched, _ := regexp.MatchString("^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", n.Datacenter)
	return matched
}
