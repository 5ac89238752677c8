package nomad

import (
	"context"
	"maps"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// Destinations lists the nodes, with as much of each as it takes to tell where
// these groups could go from the node self. For each group it inspects the
// nodes that accept it, in order, until one would take it.
func (d *NodeDetails) Destinations(ctx context.Context, self string, groups []model.Group, block remote.Block) ([]model.Node, uint64, error) {
	list := d.Client.Nodes
	if slices.ContainsFunc(groups, placement.NeedsNodeDetail) {
		list = d.Nodes
	}
	listed, index, err := list(ctx, block)
	if err != nil {
		return nil, 0, err
	}
	var nodes []model.Node
	for _, n := range listed {
		if n.ID != self {
			nodes = append(nodes, n.Node)
		}
	}
	for _, g := range groups {
		for i, n := range nodes {
			if n.Room == nil && placement.Accepts(n, g) {
				if nodes[i], err = d.Client.Inspect(ctx, n.ID); err != nil {
					return nil, 0, err
				}
			}
			if placement.Refuses(nodes[i], g).Reason == "" {
				break
			}
		}
	}
	return nodes, index, nil
}

type wireAmounts struct {
	CPU    struct{ CPUShares, TotalCPUCores int }
	Memory struct{ MemoryMB int }
	Disk   struct{ DiskMB int }
}

// room returns what the node offers, with no tenants.
func (w wireNode) room() model.Room {
	all, reserved := w.NodeResources, w.ReservedResources
	r := model.Room{HostVolumes: slices.Sorted(maps.Keys(w.HostVolumes)), Capacity: model.Resources{
		CPU:      all.CPU.CPUShares - reserved.CPU.CPUShares,
		Cores:    all.CPU.TotalCPUCores,
		MemoryMB: all.Memory.MemoryMB - reserved.Memory.MemoryMB,
		DiskMB:   all.Disk.DiskMB - reserved.Disk.DiskMB,
	}}
	for name, driver := range w.Drivers {
		if driver != nil && driver.Detected && driver.Healthy {
			r.Drivers = append(r.Drivers, name)
		}
	}
	for _, network := range all.NodeNetworks {
		for _, address := range network.Addresses {
			r.HostNetworks = append(r.HostNetworks, address.Alias)
		}
	}
	return r
}

// Inspect reads a node with its Room, which is all that placement.Refuses looks at.
func (c *Client) Inspect(ctx context.Context, id string) (model.Node, error) {
	n, _, err := c.Node(ctx, id, remote.Block{})
	if err == nil {
		_, err = c.fillRoom(ctx, &n)
	}
	return n.Node, err
}

// fillRoom gives a node that was read whole its Room, and returns its allocations that use a VIP.
func (c *Client) fillRoom(ctx context.Context, n *Node) ([]model.Allocation, error) {
	n.Room = new(n.offers)
	copies, _, err := c.allocations(ctx, ruleNodeRead, allocationsPath(n.ID), remote.Block{}, func(a model.Allocation) bool {
		if a.Live {
			n.Room.Tenants = append(n.Room.Tenants, a)
		}
		return a.Group.UsesVIP()
	})
	return copies, err
}

// FillRooms gives nodes that were read whole their Rooms, and returns their allocations that use a VIP.
func (c *Client) FillRooms(ctx context.Context, nodes []*Node) ([]model.Allocation, error) {
	lists, err := each(ctx, nodes, c.fillRoom)
	return slices.Concat(lists...), err
}

// Unplaced reports whether a group that is meant to run has no live allocation on any node.
func (c *Client) Unplaced(ctx context.Context, g model.Group) (bool, error) {
	stub := jobStub{Namespace: g.Job.Namespace, ID: g.Job.Name}
	now, _, err := get[wireJob](ctx, c, ruleReadJob, stub.path(""), remote.Block{})
	if notFound(err) {
		return false, nil
	}
	if err != nil || now.Stop || !slices.ContainsFunc(now.TaskGroups, func(w wireGroup) bool { return w.Name == g.Name && w.Count > 0 }) {
		return false, err
	}
	list, _, err := c.allocations(ctx, ruleReadJob, stub.path("/allocations"), remote.Block{}, isLive)
	return err == nil && !slices.ContainsFunc(list, func(a model.Allocation) bool { return a.Group.Name == g.Name }), err
}
