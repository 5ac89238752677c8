// Package placement makes the checks of Nomad's scheduler: whether a node meets a
// group's constraints, and has room for it. It does no I/O.
package placement

import (
	"cmp"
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
// node. Without the node's Room it checks only what Accepts does. The rest of the
// cluster matters only to distinct_property.
//
// It knows nothing of preemption, quotas, the state of CSI and dynamic host
// volumes, or constraints on devices.
func Refuses(n model.Node, g model.Group, cluster ...model.Node) Refusal {
	nodes := []model.Node{n}
	for _, other := range cluster {
		if other.ID != n.ID && other.Room != nil {
			nodes = append(nodes, other)
		}
	}
	return NewDestinations(nodes)[0].Refuses(g)
}

// Destination is a node with the sum of what runs on it, or soon will.
type Destination struct {
	model.Node
	used        model.Resources
	allocations int
	ports       map[model.Port]bool
	devices     []model.Devices
	groups      map[model.GroupID]int
	// cluster has every node, this one too.
	cluster []*Destination
}

// NewDestinations sums up what runs on each node.
func NewDestinations(nodes []model.Node) []*Destination {
	cluster := make([]*Destination, len(nodes))
	for i, n := range nodes {
		cluster[i] = &Destination{Node: n, ports: map[model.Port]bool{}, groups: map[model.GroupID]int{}, cluster: cluster}
		if n.Room == nil {
			continue
		}
		for _, a := range n.Room.Tenants {
			// One that is about to leave does not count, or two jobs could never trade places.
			if mode := a.Group.Mode(); mode == model.FollowOff || mode == "" || Meets(n, a.Group) {
				cluster[i].add(a.Group)
			}
		}
	}
	return cluster
}

func (d *Destination) add(g model.Group) {
	d.used.CPU += d.cpu(g)
	d.used.Cores += g.Needs.Cores
	d.used.MemoryMB += g.Needs.MemoryMB
	d.used.DiskMB += g.Needs.DiskMB
	d.allocations++
	d.groups[g.ID()]++
	d.devices = append(d.devices, g.Needs.OtherDevices...)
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
	case d.Room == nil, g.Type == "system" && d.groups[g.ID()] > 0:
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
	if lack := cmp.Or(d.shortage(g), d.portTaken(g), d.deviceShortage(g)); lack != "" {
		return Refusal{verdict.NoRoom, d.Name + " " + lack}
	}
	return Refusal{}
}

// unmet names a constraint, driver, network or volume that rules the node out, or returns "".
func (d *Destination) unmet(g model.Group) string {
	for _, c := range g.Needs.Constraints {
		if lack := cmp.Or(d.distinctHosts(g, c), d.distinctProperty(g, c)); lack != "" {
			return lack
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
	if mode := g.Needs.NetworkMode; mode != "" && !slices.Contains(d.Room.NetworkModes, mode) {
		return fmt.Sprintf("has no network of mode %q", mode)
	}
	for _, wanted := range g.Needs.HostVolumes {
		i := slices.IndexFunc(d.Room.HostVolumes, func(v model.HostVolume) bool { return v.Name == wanted.Name })
		switch {
		case wanted.PerAlloc: // its full name is not known
		case i < 0:
			return fmt.Sprintf("has no host volume %q", wanted.Name)
		case d.Room.HostVolumes[i].ReadOnly && !wanted.ReadOnly:
			return fmt.Sprintf("has the host volume %q read-only", wanted.Name)
		}
	}
	if g.Needs.CSI && !d.Room.CSI {
		return "has no healthy CSI plugin"
	}
	return ""
}

// shortage names a resource that the node cannot spare, or returns "".
func (d *Destination) shortage(g model.Group) string {
	if limit := d.Room.MaxAllocations; limit > 0 && d.allocations >= limit {
		return fmt.Sprintf("has reached its node_max_allocs of %d", limit)
	}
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
	if free := max(d.Room.ReservableCores-d.used.Cores, 0); d.Room.ReservableCores > 0 && g.Needs.Cores > free {
		return fmt.Sprintf("has %d cores free, and the group needs %d", free, g.Needs.Cores)
	}
	return ""
}

// portTaken names a static port that the group cannot have, or returns "".
func (d *Destination) portTaken(g model.Group) string {
	for _, p := range g.Needs.Ports {
		network, _ := d.Resolve(p.HostNetwork)
		reserved := slices.ContainsFunc(d.Room.ReservedPorts, func(r model.PortRange) bool {
			return (r.HostNetwork == "" || r.HostNetwork == network) && r.First <= p.Number && p.Number <= r.Last
		})
		switch {
		case p.Number == 0:
		case reserved:
			return fmt.Sprintf("has port %d in its reserved_ports", p.Number)
		case d.ports[p]:
			return fmt.Sprintf("has given port %d to another allocation", p.Number)
		}
	}
	return ""
}

// deviceShortage names a type of device that the node has too few of, or returns "". Another
// request counts against the group's only if every device that meets it would meet the group's.
func (d *Destination) deviceShortage(g model.Group) string {
	for _, wanted := range g.Needs.OtherDevices {
		free := max(matching(d.Room.Devices, wanted)-matching(d.devices, wanted), 0)
		if needed := matching(g.Needs.OtherDevices, wanted); needed > free {
			name := strings.Trim(wanted.Vendor+"/"+wanted.Type+"/"+wanted.Model, "/")
			return fmt.Sprintf("has %d %q devices free, and the group needs %d", free, name, needed)
		}
	}
	return ""
}

// matching counts the devices that meet a request.
func matching(devices []model.Devices, wanted model.Devices) (count int) {
	for _, d := range devices {
		if d.Type == wanted.Type && (wanted.Vendor == "" || d.Vendor == wanted.Vendor) && (wanted.Model == "" || d.Model == wanted.Model) {
			count += d.Count
		}
	}
	return count
}

// Expect counts a group that is on its way here. A system job may have arrived already.
func (d *Destination) Expect(g model.Group) {
	if g.Type != "system" || d.groups[g.ID()] == 0 {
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
