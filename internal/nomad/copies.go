package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// CopiesOn returns the allocations on these nodes that follow a VIP, stand by
// for one or have a `run`. In a `run`'s VIP, the job's own variables are expanded.
func (c *Client) CopiesOn(ctx context.Context, nodeIDs []string) ([]model.Allocation, error) {
	lists, err := each(ctx, nodeIDs, func(ctx context.Context, id string) ([]model.Allocation, error) {
		var copies []model.Allocation
		_, err := allocationsOfNode(ctx, c, id, remote.Block{}, func(data json.RawMessage) error {
			var w wireAllocation
			var variables wireVariables
			if err := errors.Join(json.Unmarshal(data, &w), json.Unmarshal(data, &variables)); err != nil {
				return err
			}
			a, concerned := w.allocation()
			for _, t := range a.Group.Tasks {
				if t.Run != nil {
					t.Run.VIP = variables.expand(t.Run.VIP, a.Group.Name, t.Name)
				}
			}
			if concerned {
				copies = append(copies, a)
			}
			return nil
		})
		return copies, err
	})
	return slices.Concat(lists...), err
}
