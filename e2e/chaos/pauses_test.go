//go:build e2e || chaos

package chaos

import (
	"regexp"
	"slices"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

var failedReadLine = regexp.MustCompile(`error querying previous alloc: alloc_id=(\S+)`)

// pauses returns where Nomad stands still, by its own evidence. No answer from Nomad is no excuse.
func (c *cluster) pauses() (found []judge.Pause) {
	evaluations, _ := askNomad(c, func(n *nomad.Client) ([]*nomad.Evaluation, *nomad.QueryMeta, error) {
		return n.Evaluations().List(&nomad.QueryOptions{Filter: `Status == "pending"`})
	})
	for _, e := range evaluations {
		due := slices.MaxFunc([]time.Time{time.Unix(0, e.CreateTime), e.WaitUntil}, time.Time.Compare)
		found = append(found, judge.Pause{Cause: judge.WithheldEvaluation, Job: e.JobID, Due: due.UTC()})
	}
	pending, _ := c.allocations(`ClientStatus == "pending"`)
	for _, a := range pending {
		failures := failedReadLine.FindAllStringSubmatch(c.host(a.NodeName).Log("nomad"), -1)
		if slices.ContainsFunc(failures, func(m []string) bool { return m[1] == a.ID }) {
			found = append(found, judge.Pause{Cause: judge.DelayedRead, Host: a.NodeName, Job: a.JobID})
		}
	}
	for _, h := range c.lackingLeader() {
		found = append(found, judge.Pause{Cause: judge.UnknownLeader, Host: h.Name})
	}
	for _, a := range c.revived() {
		found = append(found, judge.Pause{Cause: judge.Revived, Host: a.NodeName, Job: a.JobID})
	}
	return found
}

// lackingLeader returns the hosts whose server does not list Nomad's leader as alive.
func (c *cluster) lackingLeader() []*lab.Host {
	leader := c.nomadLeader()
	return c.hosts(func(h *lab.Host) bool {
		members := c.liveServers(h)
		return leader != nil && slices.Contains(members, h.IP) && !slices.Contains(members, leader.IP)
	})
}

// liveServers returns the addresses of the servers that a host's server takes for alive, or none if it does not answer.
func (c *cluster) liveServers(h *lab.Host) (addresses []string) {
	answer, err := c.nomads[h].Agent().Members()
	if err != nil {
		return nil
	}
	for _, member := range answer.Members {
		if member.Status == "alive" {
			addresses = append(addresses, member.Addr)
		}
	}
	return addresses
}

// revived returns the allocations that have ended on their clients, and that the servers still wait for.
// Nomad does that when a server thaws and passes on a report that a newer one has overtaken.
func (c *cluster) revived() []*nomad.AllocationListStub {
	waited, _ := c.allocations(`DesiredStatus == "stop" and (ClientStatus == "running" or ClientStatus == "pending")`)
	return slices.DeleteFunc(waited, func(a *nomad.AllocationListStub) bool {
		return !strings.Contains(c.host(a.NodeName).Log("nomad"), "marking allocation for GC: alloc_id="+a.ID)
	})
}
