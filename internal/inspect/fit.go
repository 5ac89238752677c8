package inspect

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// misfits says which of the allocations that follow a VIP would not be placed on
// a backup if the holder died. Each one that fits leaves less room for the next.
func (snap *Snapshot) misfits(backup candidacy, holder nomad.Node, followers []model.Allocation) []string {
	// A holder that dies gives up all its VIPs.
	n := holding(backup.node, func(s nomad.Candidacy) bool {
		there, _ := holder.VIP(s.Name)
		return s.Held || s.Name == backup.Name || there.Held
	})
	n.Eligible = true // judgeBackup reports an ineligible node
	if n.Room != nil {
		room := *n.Room
		// Just after a move, the backup may still have the allocations that these replaced.
		room.Tenants = slices.DeleteFunc(slices.Clone(room.Tenants), func(t model.Allocation) bool {
			return slices.ContainsFunc(followers, func(a model.Allocation) bool { return a.Group.ID() == t.Group.ID() })
		})
		n.Room = &room
	}
	var survivors []model.Node
	for _, other := range snap.Nodes {
		if other.ID != holder.ID {
			survivors = append(survivors, other.Node)
		}
	}
	var reasons []string
	for _, a := range followers {
		if refusal := placement.Refuses(n, a.Group, survivors...); refusal.Reason != "" {
			why := cmp.Or(refusal.Detail, "its datacenters, pool or VIP constraints rule "+n.Name+" out")
			reasons = append(reasons, page.Group(a.Group)+" would not fit: "+why)
		} else if n.Room != nil {
			n.Room.Tenants = append(n.Room.Tenants, a)
		}
	}
	return slices.Compact(reasons)
}

// followersOf returns the allocations that would leave the holder with this VIP.
func followersOf(name string, holder nomad.Node, placed []jobRow) (followers []model.Allocation) {
	for _, d := range placed {
		if d.nodeID == holder.ID && d.allocation.Live && !d.allocation.Migrating && followsVIP(d.group, name, holder) {
			followers = append(followers, d.allocation)
		}
	}
	return followers
}

// followsVIP reports whether a group may be on a node because that holds this VIP.
func followsVIP(g model.Group, name string, n nomad.Node) bool {
	meets := func(held func(nomad.Candidacy) bool) bool { return placement.Meets(holding(n, held), g) }
	with := meets(func(s nomad.Candidacy) bool { return s.Held || s.Name == name })
	without := meets(func(s nomad.Candidacy) bool { return s.Held && s.Name != name })
	// vip.held is still true without it where the node holds another VIP too.
	suffices := meets(func(s nomad.Candidacy) bool { return s.Name == name }) && !meets(func(nomad.Candidacy) bool { return false })
	return with && !without || suffices
}

// holding returns a node as the scheduler would see it if it held just these of its VIPs.
func holding(n nomad.Node, held func(nomad.Candidacy) bool) model.Node {
	out := n.Node
	out.Attributes, out.Meta, out.Devices = maps.Clone(n.Attributes), maps.Clone(n.Meta), maps.Clone(n.Devices)
	set := func(key string, value bool) {
		for _, table := range []map[string]string{out.Attributes, out.Meta} {
			if _, has := table[key]; has {
				table[key] = strconv.FormatBool(value)
			}
		}
	}
	states := n.VIPs()
	set(attribute.AnyHeld, slices.ContainsFunc(states, held))
	for _, s := range states {
		set(attribute.Key(s.Name, attribute.FieldHeld), held(s))
		if _, has := out.Devices[s.Name]; has {
			out.Devices[s.Name] = held(s)
		}
	}
	return out
}
