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
// Its name and pauseSuffix make another, with "SERIAL paused" or, after `resume`, "SERIAL".
const requestsPath = "nomad/jobs/nomad-vip/watcher"

// pauseSuffix has a character that no VIP's name has.
const pauseSuffix = ".pause"

// writeTries bounds how often a request is repeated because another came first.
const writeTries = 10

// MoveRequest is the latest `move` or `move -clear` of a VIP.
type MoveRequest struct {
	// Serial is higher than that of every request before it, for any VIP.
	Serial uint64
	// NodeID is empty after -clear.
	NodeID string
	// PauseSerial is that of the latest `pause` or `resume`, and Paused says which it was.
	PauseSerial uint64
	Paused      bool
}

func parseRequests(v api.Variable) map[string]MoveRequest {
	requests := map[string]MoveRequest{}
	for name, item := range v.Items {
		name, isPause := strings.CutSuffix(name, pauseSuffix)
		number, rest, _ := strings.Cut(item, " ")
		r := requests[name]
		switch serial, err := strconv.ParseUint(number, 10, 64); {
		case err != nil: // not written by nomad-vip
			continue
		case isPause:
			r.PauseSerial, r.Paused = serial, rest != ""
		default:
			r.Serial, r.NodeID = serial, rest
		}
		requests[name] = r
	}
	return requests
}

// MoveRequests returns the requests by VIP. namespace is the watcher's.
func (c *Client) MoveRequests(ctx context.Context, namespace string, block remote.Block) (map[string]MoveRequest, uint64, error) {
	v, index, err := c.variable(ctx, ruleVariables(namespace, requestsPath, `"read"`), variablePath(namespace, requestsPath), block)
	return parseRequests(v), index, err
}

// ErrSuperseded means that a request is no longer the latest for its VIP.
var ErrSuperseded = errors.New("another request was made meanwhile")

// RequestMove stores a request for a node, or with an empty ID to clear, and returns
// its serial. Unless replaces is 0, it must be the serial of the VIP's latest request.
func (c *Client) RequestMove(ctx context.Context, namespace, name, nodeID string, replaces uint64) (uint64, error) {
	return c.request(ctx, namespace, name, nodeID, replaces)
}

// SetPaused stores a request to pause or resume steering for a VIP.
func (c *Client) SetPaused(ctx context.Context, namespace, name string, paused bool) error {
	_, err := c.request(ctx, namespace, name+pauseSuffix, map[bool]string{true: "paused"}[paused], 0)
	return err
}

// request sets one item to a new serial and a value.
func (c *Client) request(ctx context.Context, namespace, item, value string, replaces uint64) (uint64, error) {
	rule, path := ruleVariables(namespace, requestsPath, `"read", "write"`), variablePath(namespace, requestsPath)
	for try := 1; ; try++ {
		v, index, err := c.variable(ctx, rule, path, remote.Block{})
		if err != nil {
			return 0, err
		}
		// Raft's index keeps the serials growing even if the variable is deleted.
		requests, serial := parseRequests(v), index+1
		if replaces != 0 && requests[item].Serial != replaces {
			return 0, ErrSuperseded
		}
		for _, r := range requests {
			serial = max(serial, r.Serial+1, r.PauseSerial+1)
		}
		items := api.VariableItems{}
		maps.Copy(items, v.Items)
		items[item] = strings.TrimSpace(fmt.Sprint(serial, " ", value))
		err = put(ctx, c, rule, ifUnchanged(path, v), api.Variable{Items: items}, remote.Timeout)
		if try == writeTries || !hasStatus(err, http.StatusConflict) {
			return serial, err
		}
	}
}
