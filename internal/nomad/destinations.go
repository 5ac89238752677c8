package nomad

import (
	"context"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// Destinations lists the nodes, with as much of each as it takes to tell where
// these groups could go from the node self. For each group it inspects the
// nodes that accept it, in order, until one would take it. For a distinct_property
// it also inspects the nodes that run the job, and then self is in the list too.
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
		if n.ID != self || slices.ContainsFunc(groups, placement.HasDistinctProperty) {
			nodes = append(nodes, n.Node)
		}
	}
	for _, g := range groups {
		if placement.HasDistinctProperty(g) {
			if err := d.Client.inspectNodesOf(ctx, g.Job, nodes); err != nil {
				return nil, 0, err
			}
		}
		for i, n := range nodes {
			if n.ID == self || !placement.Accepts(n, g) {
				continue
			}
			if n.Room == nil {
				if nodes[i], err = d.Client.Inspect(ctx, n.ID); err != nil {
					return nil, 0, err
				}
			}
			if placement.Refuses(nodes[i], g, nodes...).Reason == "" {
				break
			}
		}
	}
	return nodes, index, nil
}

// inspectNodesOf inspects those of the nodes on which a job has a live allocation.
func (c *Client) inspectNodesOf(ctx context.Context, job model.JobID, nodes []model.Node) error {
	path := jobStub{Namespace: job.Namespace, ID: job.Name}.path("/allocations")
	live, _, err := c.allocations(ctx, ruleReadJob, path, remote.Block{}, isLive)
	for i, n := range nodes {
		if err == nil && n.Room == nil && slices.ContainsFunc(live, func(a model.Allocation) bool { return a.NodeID == n.ID }) {
			nodes[i], err = c.Inspect(ctx, n.ID)
		}
	}
	return err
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
