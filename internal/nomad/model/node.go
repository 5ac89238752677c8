package model

import (
	"os"
	"strings"
)

// Node is a Nomad client as the servers see it.
type Node struct {
	ID, Name, Datacenter, Pool, Class string
	// Ready is false for a node that is down, which keeps its last attributes.
	Ready bool
	// Eligible is false while it drains or is marked ineligible.
	Eligible         bool
	Attributes, Meta map[string]string
	// Devices says for each VIP device whether it is healthy, that is, held.
	Devices map[string]bool
	// Room is nil unless the node has been inspected as a destination.
	Room *Room
}

// Room is what a node offers, and which allocations it already has.
type Room struct {
	Capacity Resources
	// ReservableCores is how many cores tasks may reserve, and MaxAllocations the client's node_max_allocs. Zero sets no limit.
	ReservableCores, MaxAllocations int
	// Drivers and Devices are the healthy ones.
	Drivers     []string
	Devices     []Devices
	HostVolumes []HostVolume
	// CSI means that it has a healthy CSI node plugin.
	CSI                        bool
	HostNetworks, NetworkModes []string
	// ReservedPorts are those that the client's config keeps from jobs.
	ReservedPorts []PortRange
	// Tenants are its live allocations, of every job that the token can read.
	Tenants []Allocation
}

// PortRange is the ports from First to Last on a host network, or on all if HostNetwork is empty.
type PortRange struct {
	HostNetwork string
	First, Last int
}

// Resolve gives the value of a side of a constraint on this node, and whether it has one.
func (n Node) Resolve(target string) (value string, ok bool) {
	if !strings.HasPrefix(target, "${") {
		return target, true
	}
	switch scope, key := SplitTarget(target); scope {
	case "attr":
		value, ok = n.Attributes[key]
	case "meta":
		value, ok = n.Meta[key]
	case "node":
		value, ok = map[string]string{
			"unique.id": n.ID, "unique.name": n.Name, "datacenter": n.Datacenter, "class": n.Class, "pool": n.Pool,
		}[key]
	}
	return value, ok
}

// Expand replaces the variables that the node defines, and leaves the others in the text.
func (n Node) Expand(text string) string {
	if n.ID == "" || !strings.Contains(text, "${") {
		return text
	}
	values := map[string]string{
		"node.unique.id": n.ID, "node.unique.name": n.Name, "node.datacenter": n.Datacenter, "NOMAD_DC": n.Datacenter,
		"node.class": n.Class, "node.pool": n.Pool,
	}
	for scope, table := range map[string]map[string]string{"attr.": n.Attributes, "meta.": n.Meta} {
		for key, value := range table {
			values[scope+key] = value
		}
	}
	return Interpolate(text, values)
}

// Interpolate replaces each ${NAME} that has a value, and leaves the others in the text.
func Interpolate(text string, values map[string]string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return os.Expand(text, func(name string) string {
		if value, known := values[name]; known {
			return value
		}
		return "${" + name + "}"
	})
}
