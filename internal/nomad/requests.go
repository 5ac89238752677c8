package nomad

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// requestsPath is the Nomad variable that has the latest `move` of each VIP. The
// watcher's tasks may read it with no policy, since it is named after their group.
// Each item is a VIP's name, with "SERIAL NODE-ID" or, after -clear, "SERIAL".
const requestsPath = "nomad/jobs/nomad-vip/watcher"

// writeTries bounds how often a request is repeated because another came first.
const writeTries = 10

// MoveRequest is the latest `move` or `move -clear` of a VIP.
type MoveRequest struct {
	// Serial is higher than that of every request before it, for any VIP.
	Serial uint64
	// NodeID is empty after -clear.
	NodeID string
}

func parseRequests(v api.Variable) map[string]MoveRequest {
	requests := map[string]MoveRequest{}
	for name, item := range v.Items {
		number, node, _ := strings.Cut(item, " ")
		if serial, err := strconv.ParseUint(number, 10, 64); err == nil { // else not written by nomad-vip
			requests[name] = MoveRequest{serial, node}
		}
	}
	return requests
}

// MoveRequests returns the requests by VIP. namespace is the watcher's.
func (c *Client) MoveRequests(ctx context.Context, namespace string, block remote.Block) (map[string]MoveRequest, uint64, error) {
	v, index, err := c.variable(ctx, ruleVariables(namespace, requestsPath, `"read"`), variablePath(namespace, requestsPath), block)
	return parseRequests(v), index, err
}

// ErrSuperseded means that a request is no longer the latest for its VIP.
var ErrSuperseded = errors.New("another move was asked for meanwhile")

// RequestMove stores a request for a node, or with an empty ID to clear, and returns
// its serial. Unless replaces is 0, it must be the serial of the VIP's latest request.
func (c *Client) RequestMove(ctx context.Context, namespace, name, nodeID string, replaces uint64) (uint64, error) {
	rule, path := ruleVariables(namespace, requestsPath, `"read", "write"`), variablePath(namespace, requestsPath)
	for try := 1; ; try++ {
		v, index, err := c.variable(ctx, rule, path, remote.Block{})
		if err != nil {
			return 0, err
		}
		// Raft's index keeps the serials growing even if the variable is deleted.
		requests, serial := parseRequests(v), index+1
		if replaces != 0 && requests[name].Serial != replaces {
			return 0, ErrSuperseded
		}
		for _, r := range requests {
			serial = max(serial, r.Serial+1)
		}
		items := api.VariableItems{}
		maps.Copy(items, v.Items)
		items[name] = strings.TrimSpace(fmt.Sprint(serial, " ", nodeID))
		err = put(ctx, c, rule, ifUnchanged(path, v), api.Variable{Items: items}, remote.Timeout)
		if try == writeTries || !hasStatus(err, http.StatusConflict) {
			return serial, err
		}
	}
}
