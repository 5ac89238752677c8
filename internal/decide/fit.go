package decide

import (
	"fmt"
	"slices"
	"strings"
)

// Needs is what a group asks of a node, besides a VIP.
type Needs struct {
	Resources
	// Constraints are those that name no VIP attribute.
	Constraints          []Constraint
	Drivers, HostVolumes []string
	Ports                []Port
}

// Resources are amounts of what a node shares out. CPU is in MHz, and Cores are whole ones.
type Resources struct{ CPU, Cores, MemoryMB, DiskMB int }

// Port is a port on a host network. Number is 0 for a dynamic one.
type Port struct {
	HostNetwork string
	Number      int
}

// Room is what a node offers, and which allocations it already has.
type Room struct {
	Capacity Resources
	// Drivers are the healthy ones.
	Drivers, HostVolumes, HostNetworks []string
	// Tenants are its live allocations, of every job that the token can read.
	Tenants []Allocation
}

// Refusal says why Nomad would not place a group on a node. The zero value means that it would.
type Refusal struct {
	Reason Reason
	// Detail names what is lacking. It can quote the job, so it is not safe to print as it is.
	Detail string
}

// Refuses checks what Nomad's scheduler would before it placed the group on the
// node. Without the node's Room it checks only what Accepts does.
//
// It knows nothing of preemption, quotas, CSI volumes, other devices or
// distinct_property.
func (n Node) Refuses(g Group) Refusal { return newDestination(n).refuses(g) }

// destination is a node with the sum of what runs on it, or soon will.
type destination struct {
	Node
	used   Resources
	ports  map[Port]bool
	groups map[groupID]bool
}

func newDestination(n Node) *destination {
	d := &destination{Node: n, ports: map[Port]bool{}, groups: map[groupID]bool{}}
	if n.Room == nil {
		return d
	}
	for _, a := range n.Room.Tenants {
		// One that is about to leave does not count, or two jobs could never trade places.
		if mode := a.Group.mode(); mode == followOff || mode == "" || n.Meets(a.Group) {
			d.add(a.Group)
		}
	}
	return d
}

func (d *destination) add(g Group) {
	d.used.CPU += d.cpu(g)
	d.used.MemoryMB += g.Needs.MemoryMB
	d.used.DiskMB += g.Needs.DiskMB
	d.groups[g.id()] = true
	for _, p := range g.Needs.Ports {
		d.ports[p] = true
	}
}

// cpu returns the MHz that a group takes on this node, whole cores included.
func (d *destination) cpu(g Group) int {
	if d.Room == nil || d.Room.Capacity.Cores == 0 {
		return g.Needs.CPU
	}
	return g.Needs.CPU + g.Needs.Cores*d.Room.Capacity.CPU/d.Room.Capacity.Cores
}

func (d *destination) refuses(g Group) Refusal {
	switch {
	case !d.Accepts(g):
		return Refusal{Reason: NoDestination}
	case d.Room == nil, g.Type == "system" && d.groups[g.id()]:
		return Refusal{}
	}
	if lack := d.unmet(g); lack != "" {
		return Refusal{ConstraintUnmet, d.Name + " " + lack}
	}
	for _, p := range g.Needs.Ports {
		name, known := d.resolve(p.HostNetwork)
		if known && name != "" && !strings.Contains(name, "${") && !slices.Contains(d.Room.HostNetworks, name) {
			return Refusal{NoHostNetwork, fmt.Sprintf("%s has no address in the host_network %q", d.Name, name)}
		}
	}
	if lack := d.shortage(g); lack != "" {
		return Refusal{NoRoom, d.Name + " " + lack}
	}
	return Refusal{}
}

// unmet names a constraint, driver or volume that rules the node out, or returns "".
func (d *destination) unmet(g Group) string {
	for _, c := range g.Needs.Constraints {
		if c.Operator == "distinct_hosts" && c.Right != "false" && d.groups[g.id()] {
			return "has a copy already, and the job asks for distinct_hosts"
		}
		if !c.holds(d.resolve) {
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
func (d *destination) shortage(g Group) string {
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
