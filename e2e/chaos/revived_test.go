//go:build e2e || chaos

package chaos

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// clearRevived does what docs/failure-modes.md asks of an operator for each
// revived allocation, once `status` has reported it. It reports whether there was one.
func (c *cluster) clearRevived() bool {
	if !c.history.snapshot().MayRevive(judge.Period{From: c.round.From, To: time.Now()}) {
		return false
	}
	revived := c.revived()
	var hosts []*lab.Host
	for _, a := range revived {
		h := c.host(a.NodeName)
		c.history.note("%s: Nomad has revived %s %.8s; clearing it", h, a.JobID, a.ID)
		c.Await("status to report stop_overdue", func() error { return reportsProblem(h, "stop_overdue") })
		hosts = append(hosts, h)
	}
	for i, a := range revived {
		hosts[i].Try("nomad operator api /v1/client/allocation/" + a.ID + "/gc") // it fails if the client has collected that by itself
	}
	for _, h := range c.hosts(func(h *lab.Host) bool { return slices.Contains(hosts, h) }) {
		c.end(h, lab.NomadAgent, syscall.SIGINT)
		c.revive(h, lab.NomadAgent)
	}
	return len(revived) > 0
}

// reportsProblem returns an error unless `status` exits 2 with this code.
func reportsProblem(h *lab.Host, code string) error {
	var status struct {
		Codes []string `json:"problem_codes"`
	}
	result := h.Try("nomad-vip status -json")
	err := json.Unmarshal([]byte(result.Stdout), &status)
	return cmp.Or(err, lab.Equal(result.Code, 2), lab.Contains(strings.Join(status.Codes, " "), code))
}
