//go:build e2e || chaos

package chaos

import (
	"encoding/json"
	"regexp"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// longestPause is how long Nomad can stand still by itself after a fault. Its leader waits that
// long for a server that has taken an evaluation, and schedules nothing else of that job. A client
// that fails to read the allocation that a new one replaces waits up to that long to try again.
// A server that has not heard of its leader, or takes it for failed, is put right when it next compares members with a peer.
const longestPause = time.Minute

// pauseShows is when to look for a pause first, since one that ends just before the limit still makes a round late.
const pauseShows = convergence - 10*time.Second

// serversHear is how long after a fault the servers have heard of it, and made the evaluations that it calls for.
const serversHear = 10 * time.Second

var failedReadLine = regexp.MustCompile(`error querying previous alloc: alloc_id=(\S+)`)

// pause returns which of those pauses is under way, or "". An evaluation counts only if it was
// due before since. No answer from Nomad is no excuse.
func (c *cluster) pause(since time.Time) string {
	evaluations, _, _ := c.Nomad.Evaluations().List(&nomad.QueryOptions{Filter: `Status == "pending"`})
	if slices.ContainsFunc(evaluations, func(e *nomad.Evaluation) bool {
		return time.Unix(0, e.CreateTime).Before(since) && e.WaitUntil.Before(since)
	}) {
		return withheldEvaluation
	}
	pending, _, _ := c.Nomad.Allocations().List(&nomad.QueryOptions{Filter: `ClientStatus == "pending"`})
	for _, h := range c.Clients {
		for _, m := range failedReadLine.FindAllStringSubmatch(h.Log("nomad"), -1) {
			if slices.ContainsFunc(pending, func(a *nomad.AllocationListStub) bool { return a.ID == m[1] }) {
				return delayedRead
			}
		}
	}
	return ""
}

// pauseAfterFaults is pause for when every host is in reach again. Before that, a server may well lack its leader.
func (c *cluster) pauseAfterFaults(stopped time.Time) string {
	if c.someServerLacksLeader() {
		return unknownLeader
	}
	return c.pause(stopped)
}

// someServerLacksLeader reports whether Nomad has a leader that some server does not list as
// alive. That server fails every call, and its host's watcher can ask no other.
func (c *cluster) someServerLacksLeader() bool {
	leader := c.nomadLeader()
	return leader != nil && slices.ContainsFunc(c.Clients, func(h *lab.Host) bool {
		members := liveServers(h)
		return slices.Contains(members, h.IP) && !slices.Contains(members, leader.IP)
	})
}

// liveServers returns the addresses of the servers that a host's server takes for alive, or none if it does not answer.
func liveServers(h *lab.Host) (addresses []string) {
	var answer nomad.ServerMembers
	if json.Unmarshal([]byte(h.Try("nomad operator api /v1/agent/members").Stdout), &answer) != nil {
		return nil
	}
	for _, member := range answer.Members {
		if member.Status == "alive" {
			addresses = append(addresses, member.Addr)
		}
	}
	return addresses
}

func (c *cluster) excuse(pause string, late error) {
	c.t.Logf("excused, and counted among the %s: %v", pause, late)
	c.evidence.causes[pause]++
}
