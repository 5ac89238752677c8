package nomad

import (
	"context"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// Rooms is Inspect for several nodes, by ID. It leaves out one that has just been purged.
func (c *Client) Rooms(ctx context.Context, nodeIDs []string) (map[string]*model.Room, error) {
	nodes, err := each(ctx, nodeIDs, func(ctx context.Context, id string) (model.Node, error) {
		n, err := c.Inspect(ctx, id)
		if notFound(err) {
			return model.Node{}, nil
		}
		return n, err
	})
	rooms := map[string]*model.Room{}
	for _, n := range nodes {
		rooms[n.ID] = n.Room
	}
	return rooms, err
}
