package nomadapi

import (
	"context"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// Destinations lists the nodes, with as much of each as it takes to tell where
// these groups could go.
func (d *NodeDetails) Destinations(ctx context.Context, groups []decide.Group, block remote.Block) ([]decide.Node, uint64, error) {
	list := d.Client.Nodes
	if slices.ContainsFunc(groups, decide.Group.NeedsNodeDetail) {
		list = d.Nodes
	}
	listed, index, err := list(ctx, block)
	nodes := make([]decide.Node, len(listed))
	for i, n := range listed {
		nodes[i] = n.Node
	}
	return nodes, index, err
}
