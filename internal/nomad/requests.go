package nomad

import (
	"cmp"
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
// While a VIP is paused there is also an item of its name and pausedSuffix.
const requestsPath = "nomad/jobs/nomad-vip/watcher"

// pausedSuffix has a character that no VIP's name has.
const pausedSuffix = ".paused"

// writeTries bounds how often a request is repeated because another came first.
const writeTries = 10

// MoveRequest is the latest `move` or `move -clear` of a VIP.
type MoveRequest struct {
	// Serial is higher than that of every request before it, for any VIP.
	Serial uint64
	// NodeID is empty after -clear.
	NodeID string
	// Paused is set from `pause` until `resume`.
	Paused bool
}

func parseRequests(v api.Variable) map[string]MoveRequest {
	requests := map[string]MoveRequest{}
	for name, item := range v.Items {
		name, paused := strings.CutSuffix(name, pausedSuffix)
		r := requests[name]
		number, node, _ := strings.Cut(item, " ")
		if serial, err := strconv.ParseUint(number, 10, 64); paused {
			r.Paused = true
		} else if err == nil { // else not written by nomad-vip
			r.Serial, r.NodeID = serial, node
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
func (c *Client) RequestMove(ctx context.Context, namespace, name, nodeID string, replaces uint64) (serial uint64, err error) {
	err = c.editRequests(ctx, namespace, func(items api.VariableItems, index uint64) error {
		requests := parseRequests(api.Variable{Items: items})
		if replaces != 0 && requests[name].Serial != replaces {
			return ErrSuperseded
		}
		serial = index + 1 // Raft's index keeps the serials growing even if the variable is deleted
		for _, r := range requests {
			serial = max(serial, r.Serial+1)
		}
		items[name] = strings.TrimSpace(fmt.Sprint(serial, " ", nodeID))
		return nil
	})
	return serial, err
}

// SetPaused pauses or resumes steering for the VIPs of these names.
func (c *Client) SetPaused(ctx context.Context, namespace string, names []string, paused bool) error {
	return c.editRequests(ctx, namespace, func(items api.VariableItems, _ uint64) error {
		for _, name := range names {
			if delete(items, name+pausedSuffix); paused {
				items[name+pausedSuffix] = "true"
			}
		}
		items[names[0]] = cmp.Or(items[names[0]], "0") // Nomad refuses a variable with no items
		return nil
	})
}

// editRequests calls edit again if someone else has written the variable since it was read.
func (c *Client) editRequests(ctx context.Context, namespace string, edit func(items api.VariableItems, index uint64) error) error {
	rule, path := ruleVariables(namespace, requestsPath, `"read", "write"`), variablePath(namespace, requestsPath)
	for try := 1; ; try++ {
		v, index, err := c.variable(ctx, rule, path, remote.Block{})
		if err != nil {
			return err
		}
		items := api.VariableItems{}
		maps.Copy(items, v.Items)
		if err := edit(items, index); err != nil {
			return err
		}
		err = put(ctx, c, rule, ifUnchanged(path, v), api.Variable{Items: items}, remote.Timeout)
		if try == writeTries || !hasStatus(err, http.StatusConflict) {
			return err
		}
	}
}
