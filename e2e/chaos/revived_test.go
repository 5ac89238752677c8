//go:build e2e || chaos

package chaos

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// clearRevived does what `status` asks of an operator for each allocation that has ended on
// its client, and that the servers still wait for. It reports whether there was one. Nomad
// does that when a server thaws and passes on a report that a newer one has overtaken.
func (c *cluster) clearRevived(faultsStopped time.Time) (found bool) {
	if len(c.history.during("", faultsStopped.Add(-time.Minute), faultsStopped, frozen(lab.NomadAgent), linkDown, noCarrier)) == 0 {
		return false // no report can have been held up
	}
	waited, _, _ := c.Nomad.Allocations().List(&nomad.QueryOptions{ // no answer is no excuse
		Filter: `DesiredStatus == "stop" and (ClientStatus == "running" or ClientStatus == "pending")`,
	})
	for _, h := range c.Clients {
		log := h.Log("nomad")
		ended := slices.DeleteFunc(slices.Clone(waited), func(a *nomad.AllocationListStub) bool {
			return !strings.Contains(log, "marking allocation for GC: alloc_id="+a.ID)
		})
		for _, a := range ended {
			c.history.note("%s: Nomad has revived %s %.8s; clearing it", h, a.JobID, a.ID)
			c.evidence.causes[revived]++
			h.Try(c.remedyFor(h, a.ID)) // it fails if the client has collected that by itself
		}
		if len(ended) > 0 {
			c.end(h, lab.NomadAgent, syscall.SIGINT)
			c.revive(h, lab.NomadAgent)
			found = true
		}
	}
	return found
}

// remedyFor waits until `status` calls an allocation a problem, and returns the command that it gives.
func (c *cluster) remedyFor(h *lab.Host, allocation string) (command string) {
	remedy := regexp.MustCompile("nomad operator api [^`]*" + allocation + "[^`]*")
	c.Await(fmt.Sprintf("status to report %.8s", allocation), func() error {
		status := h.Try("nomad-vip status")
		command = remedy.FindString(status.Stdout)
		return cmp.Or(lab.Contains(status.Stdout, allocation), lab.Equal(status.Code, 2))
	})
	return command
}
