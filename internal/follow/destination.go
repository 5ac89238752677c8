package follow

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// destinations are the other nodes, as one plan fills them.
type destinations struct {
	// replaced has the allocations whose replacement is on one of the nodes.
	replaced map[string]bool
	nodes    []*placement.Destination
	// until is when the room that is kept for an earlier stop is first given up; zero if none is kept.
	until time.Time
}

// newDestinations keeps room for the allocations that have just been stopped
// here and have yet to show up elsewhere. Otherwise two jobs could both be
// stopped for a place that fits only one.
func newDestinations(w World, m *Memory) *destinations {
	all := &destinations{replaced: map[string]bool{}}
	if w.Cluster == nil {
		return all
	}
	for _, n := range placement.NewDestinations(w.Cluster.Nodes) {
		if n.ID != w.Node.ID {
			all.nodes = append(all.nodes, n)
		}
		if n.Room != nil {
			for _, a := range n.Room.Tenants {
				all.replaced[a.Previous] = true
			}
		}
	}
	for _, a := range w.Allocations {
		last := m.attempts[a.ID]
		until := last.Ended.Add(decision.StopTimeout)
		if last.Action != decision.Stop || last.Failed() || all.replaced[a.ID] || !last.InFlight() && !w.Now.Before(until) {
			continue
		}
		if to, _ := all.find(a.Group); to != nil {
			to.Expect(a.Group)
			if !last.InFlight() {
				all.until = decision.Sooner(all.until, until)
			}
		}
	}
	return all
}

// find returns a node that would take the group, or else the most telling refusal.
func (all *destinations) find(g model.Group) (*placement.Destination, placement.Refusal) {
	refusal := placement.Refusal{Reason: verdict.NoDestination}
	for _, d := range all.nodes {
		r := d.Refuses(g)
		if r.Reason == "" {
			return d, r
		}
		if refusal.Reason == verdict.NoDestination {
			refusal = r
		}
	}
	return nil, refusal
}
