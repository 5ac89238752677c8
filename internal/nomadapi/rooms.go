package nomadapi

import (
	"context"

	"github.com/nomadvip/nomad-vip/internal/decide"
)

// Rooms is Inspect for several nodes, by ID. It leaves out one that has just been purged.
func (c *Client) Rooms(ctx context.Context, nodeIDs []string) (map[string]*decide.Room, error) {
	nodes, err := each(ctx, nodeIDs, func(ctx context.Context, id string) (decide.Node, error) {
		n, err := c.Inspect(ctx, id)
		if notFound(err) {
			return decide.Node{}, nil
		}
		return n, err
	})
	rooms := map[string]*decide.Room{}
	for _, n := range nodes {
		rooms[n.ID] = n.Room
	}
	return rooms, err
}
