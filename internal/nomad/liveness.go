package nomad

import (
	"context"
	"net/url"
	"time"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// answerPatience is how long a client has to show that it is alive.
const answerPatience = 2 * time.Second

// Silent returns the IDs of those nodes that the servers cannot reach now. Nomad
// itself takes some 20 s to call a node down, and minutes if it has lost its leader too.
func (c *Client) Silent(ctx context.Context, nodeIDs []string) map[string]bool {
	silences, _ := each(ctx, nodeIDs, func(ctx context.Context, id string) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, answerPatience)
		defer cancel()
		_, _, err := get[struct{}](ctx, c, ruleNodeRead, "/v1/client/stats?node_id="+url.QueryEscape(id), remote.Block{})
		return err != nil && !remote.IsDenied(err), nil
	})
	silent := map[string]bool{}
	for i, id := range nodeIDs {
		silent[id] = silences[i]
	}
	return silent
}
