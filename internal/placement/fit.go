// Package placement makes the checks of Nomad's scheduler: whether a node meets a
// group's constraints, and has room for it. It does no I/O.
package placement

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// Refusal says why Nomad would not place a group on a node. The zero value means that it would.
type Refusal struct {
	Reason verdict.Reason
	// Detail names what is lacking. It can quote the job, so it is not safe to print as it is.
	Detail string
}

// Refuses checks what Nomad's scheduler would before it placed the group on the
// node. Without the node's Room it checks only what Accepts does.
//
// It knows nothing of preemption, quotas, CSI volumes, other devices or
// distinct_property.
func Refuses(n model.Node, g model.Group) Refusal { return NewDestination(n).Refuses(g) }

// Destination is a node with the sum of what runs on it, or soon will.
type Destination struct {
	model.Node
	used   model.Resources
	ports  map[model.Port]bool
	groups map[model.GroupID]bool
}

// NewDestination sums up what runs on a node.
func NewDestination(n model.Node) *Destination {
	d := &Destination{Node: n, ports: map[model.Port]bool{}, groups: map[model.GroupID]bool{}}
	if n.Room == nil {
		return d
	}
	for _, a := range n.Room.Tenants {
		// One that is about to leave does not count, or two jobs could never trade places.
		if mode := a.Group.Mode(); mode == model.FollowOff || mode == "" || Meets(n, a.Group) {
			d.add(a.Group)
		}
	}
	return d
}

func (d *Destination) add(g model.Group) {
	d.used.CPU += d.cpu(g)
	d.used.MemoryMB += g.Needs.MemoryMB
	d.used.DiskMB += g.Needs.DiskMB
	d.groups[g.ID()] = true
	for _, p := range g.Needs.Ports {
		d.ports[p] = true
	}
}

// cpu returns the MHz that a group takes on this node, whole cores included.
func (d *Destination) cpu(g model.Group) int {
	if d.Room == nil || d.Room.Capacity.Cores == 0 {
		return g.Needs.CPU
	}
	return g.Needs.CPU + g.Needs.Cores*d.Room.Capacity.CPU/d.Room.Capacity.Cores
}

// Refuses is the function of that name, given what is expected here.
func (d *Destination) Refuses(g model.Group) Refusal {
	switch {
	case !Accepts(d.Node, g):
		return Refusal{Reason: verdict.NoDestination}
	case d.Room == nil, g.Type == "system" && d.groups[g.ID()]:
		return Refusal{}
	}
	if lack := d.unmet(g); lack != "" {
		return Refusal{verdict.ConstraintUnmet, d.Name + " " + lack}
	}
	for _, p := range g.Needs.Ports {
		name, known := d.Resolve(p.HostNetwork)
		if known && name != "" && !strings.Contains(name, "${") && !slices.Contains(d.Room.HostNetworks, name) {
			return Refusal{verdict.NoHostNetwork, fmt.Sprintf("%s has no address in the host_network %q", d.Name, name)}
		}
	}
	if lack := d.shortage(g); lack != "" {
		return Refusal{verdict.NoRoom, d.Name + " " + lack}
	}
	return Refusal{}
}

// unmet names a constraint, driver or volume that rules the node out, or returns "".
func (d *Destination) unmet(g model.Group) string {
	for _, c := range g.Needs.Constraints {
		if c.Operator == "distinct_hosts" && c.Right != "false" && d.groups[g.ID()] {
			return "has a copy already, and the job asks for distinct_hosts"
		}
		if !Holds(c, d.Resolve) {
			return fmt.Sprintf("fails the constraint %s %s %s", c.Left, c.Operator, c.Right)
		}
	}
	for _, name := range g.Needs.Drivers {
		if !slices.Contains(d.Room.Drivers, name) {
			return fmt.Sprintf("has no healthy driver %q", name)
		}
	}
	for _, name := range g.Needs.HostVolumes {
		if !slices.Contains(d.Room.HostVolumes, name) {
			return fmt.Sprintf("has no host volume %q", name)
		}
	}
	return ""
}

// shortage names a resource or port that the node cannot spare, or returns "".
func (d *Destination) shortage(g model.Group) string {
	for _, r := range []struct {
		unit         string
		needed, free int
	}{
		{"MHz of CPU", d.cpu(g), d.Room.Capacity.CPU - d.used.CPU},
		{"MiB of memory", g.Needs.MemoryMB, d.Room.Capacity.MemoryMB - d.used.MemoryMB},
		{"MiB of disk", g.Needs.DiskMB, d.Room.Capacity.DiskMB - d.used.DiskMB},
	} {
		if free := max(r.free, 0); r.needed > free {
			return fmt.Sprintf("has %d %s free, and the group needs %d", free, r.unit, r.needed)
		}
	}
	for _, p := range g.Needs.Ports {
		if p.Number != 0 && d.ports[p] {
			return fmt.Sprintf("has given port %d to another allocation", p.Number)
		}
	}
	return ""
}

// Expect counts a group that is on its way here. A system job may have arrived already.
func (d *Destination) Expect(g model.Group) {
	if g.Type != "system" || !d.groups[g.ID()] {
		d.add(g)
	}
}

// Accepts reports whether the node is ready, eligible, within the job's
// datacenters and pool, and meets the group's VIP constraints.
func Accepts(n model.Node, g model.Group) bool {
	near := len(g.Datacenters) == 0 || slices.ContainsFunc(g.Datacenters, func(pattern string) bool { return inDatacenter(n, pattern) })
	inPool := g.Pool == "" || g.Pool == "all" || n.Pool == "" || g.Pool == n.Pool
	return n.Ready && n.Eligible && near && inPool && Meets(n, g)
}

// inDatacenter matches as Nomad does: only a star is special, and it spans any text.
func inDatacenter(n model.Node, pattern string) bool {
	if pattern == "*" || !strings.Contains(pattern, "*") {
		return pattern == "*" || pattern == n.Datacenter
	}
	matched, _ := regexp.MatchString("^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", n.Datacenter)
	return matched
}
