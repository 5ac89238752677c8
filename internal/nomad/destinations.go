package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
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

// wireRoom is what wireNode leaves out.
type wireRoom struct {
	Drivers       map[string]struct{ Detected, Healthy bool }
	HostVolumes   map[string]struct{}
	NodeResources struct {
		wireAmounts
		NodeNetworks []struct{ Addresses []struct{ Alias string } }
	}
	ReservedResources wireAmounts
}

type wireAmounts struct {
	CPU    struct{ CPUShares, TotalCPUCores int }
	Memory struct{ MemoryMB int }
	Disk   struct{ DiskMB int }
}

func (w wireRoom) room() *model.Room {
	all, reserved := w.NodeResources, w.ReservedResources
	r := &model.Room{HostVolumes: slices.Sorted(maps.Keys(w.HostVolumes)), Capacity: model.Resources{
		CPU:      all.CPU.CPUShares - reserved.CPU.CPUShares,
		Cores:    all.CPU.TotalCPUCores,
		MemoryMB: all.Memory.MemoryMB - reserved.Memory.MemoryMB,
		DiskMB:   all.Disk.DiskMB - reserved.Disk.DiskMB,
	}}
	for name, driver := range w.Drivers {
		if driver.Detected && driver.Healthy {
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

// Inspect reads a node with its Room, which is all that decide.Node.Refuses looks at.
func (c *Client) Inspect(ctx context.Context, id string) (model.Node, error) {
	data, _, err := get[json.RawMessage](ctx, c, ruleNodeRead, "/v1/node/"+url.PathEscape(id), remote.Block{})
	if err != nil {
		return model.Node{}, err
	}
	var w wireNode
	var rest wireRoom
	if err := errors.Join(json.Unmarshal(data, &w), json.Unmarshal(data, &rest)); err != nil {
		return model.Node{}, err
	}
	node := w.node().Node
	node.Room = rest.room()
	_, err = allocationsOfNode(ctx, c, id, remote.Block{}, appendLive(&node.Room.Tenants))
	return node, err
}

// Unplaced reports whether a group that is meant to run has no live allocation on any node.
func (c *Client) Unplaced(ctx context.Context, g model.Group) (bool, error) {
	type group struct {
		Name  string
		Count int
	}
	type job struct {
		Stop       bool
		TaskGroups []group
	}
	stub := jobStub{Namespace: g.Job.Namespace, ID: g.Job.Name}
	now, _, err := get[job](ctx, c, ruleReadJob, stub.path(""), remote.Block{})
	if notFound(err) {
		return false, nil
	}
	if err != nil || now.Stop || !slices.ContainsFunc(now.TaskGroups, func(w group) bool { return w.Name == g.Name && w.Count > 0 }) {
		return false, err
	}
	list, err := c.liveAllocationsOfJob(ctx, ruleReadJob, stub)
	return err == nil && !slices.ContainsFunc(list, func(a model.Allocation) bool { return a.Group.Name == g.Name }), err
}
