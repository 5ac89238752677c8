package status

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// said returns all lines under the tables.
func (s Status) said() string { return strings.Join(s.Problems, "\n") + strings.Join(s.Notes, "\n") }

func TestWhoWouldTakeOver(t *testing.T) {
	keepalived := func(state vip.KeepalivedState, nodes ...int) func(*snapshot.Cluster) {
		return func(c *snapshot.Cluster) {
			for _, i := range nodes {
				reporttest.Stand(c, i, func(s *vip.Standing) { s.Keepalived = state })
			}
		}
	}
	steering := func(n2, n3 vip.SteeringState) func(*snapshot.Cluster) {
		return func(c *snapshot.Cluster) {
			reporttest.Stand(c, 1, func(s *vip.Standing) { s.Steering = n2 })
			reporttest.Stand(c, 2, func(s *vip.Standing) { s.Steering = n3 })
		}
	}
	overdueStop := func(c *snapshot.Cluster) {
		reporttest.Allocate(c, reporttest.Follower(), "n2", reporttest.LongAgo, "running")
		a := &c.Allocations[len(c.Allocations)-1]
		a.Live, a.StoppingAt = false, reporttest.LongAgo
	}
	web := reporttest.RunGroup(model.Run{VIP: "web"})
	for name, c := range map[string]struct {
		change      func(*snapshot.Cluster)
		want, words string
	}{
		"by priority":      {func(*snapshot.Cluster) {}, "ready [n2] []", ""},
		"equal priorities": {func(c *snapshot.Cluster) { reporttest.Stand(c, 2, func(s *vip.Standing) { s.Priority = 140 }) }, "ready [n2 n3] []", ""},
		"a single node":    {func(c *snapshot.Cluster) { c.Nodes = c.Nodes[:1] }, "no_candidate [] []", "cannot fail over"},

		"keepalived stopped on one":  {keepalived(vip.KeepalivedStopped, 1), "ready [n3] []", ""},
		"keepalived stopped on both": {keepalived(vip.KeepalivedStopped, 1, 2), "not_ready [] [no_ready_candidate]", "n2 (keepalived is stopped), n3 (keepalived is stopped)"},
		"both in FAULT":              {keepalived(vip.KeepalivedFault, 1, 2), "not_ready [] [no_ready_candidate]", "in FAULT"},
		"a FAULT that has only just moved it": {func(c *snapshot.Cluster) {
			keepalived(vip.KeepalivedFault, 1, 2)(c)
			reporttest.Moved(c, 1, 0, reporttest.JustNow, vip.CauseFault)
		},
			"not_ready [] []", ""},
		"a script on the first": {keepalived(vip.KeepalivedUnknown, 1), "unknown [n2 n3] []", "n2 (keepalived may be in FAULT)"},
		"a script on the last":  {keepalived(vip.KeepalivedUnknown, 2), "ready [n2] []", ""},
		"an older plugin":       {func(c *snapshot.Cluster) { reporttest.Tell(c, 2, false, reporttest.LongAgo) }, "unknown [n2 n3] []", "n3 (its plugin does not tell"},
		"unreadable jobs":       {func(c *snapshot.Cluster) { c.JobsErr = errors.New("denied") }, "unknown [n2] []", "some jobs could not be read"},

		"fit beats priority": {steering(vip.SteeringNoOpinion, vip.SteeringFit), "ready [n3] []", ""},
		"chosen beats fit":   {steering(vip.SteeringFit, vip.SteeringChosen), "ready [n3] []", ""},
		"avoided is last":    {steering(vip.SteeringAvoided, vip.SteeringOff), "ready [n3] []", ""},
		"both broken":        {steering(vip.SteeringBroken, vip.SteeringBroken), "not_ready [n2] [no_ready_candidate]", "keeps crashing"},

		"the first has a dead agent": {func(c *snapshot.Cluster) { c.Nodes[1].Ready = false }, "unknown [n2 n3] []", "n2 (its Nomad agent is down)"},
		"the last has":               {func(c *snapshot.Cluster) { c.Nodes[2].Ready = false }, "ready [n2] []", ""},
		"both, and Nomad has yet to notice": {func(c *snapshot.Cluster) { c.Silent = map[string]bool{"id-n2": true, "id-n3": true} },
			"not_ready [n2 n3] [no_ready_candidate]", "agent is down"},
		"the first is draining": {func(c *snapshot.Cluster) { reporttest.Drain(c, 1, reporttest.JustNow) }, "not_ready [n2] [successor_not_ready]", "n2 (it is draining)"},

		"a run everywhere":       {func(c *snapshot.Cluster) { reporttest.Everywhere(c, web, "n1 n2 n3", "running") }, "ready [n2] []", ""},
		"none on the first":      {func(c *snapshot.Cluster) { reporttest.Everywhere(c, web, "n1 n3", "running") }, "not_ready [n2] [successor_not_ready no_copy]", "n2 (job app has no copy)"},
		"none on the last":       {func(c *snapshot.Cluster) { reporttest.Everywhere(c, web, "n1 n2", "running") }, "ready [n2] [no_copy]", "candidate n3"},
		"no standby on a backup": {func(c *snapshot.Cluster) { reporttest.Everywhere(c, reporttest.Standby(), "n1", "dead", "running") }, "not_ready [n2] [no_ready_candidate no_copy no_copy]", ""},
		"a copy that is being updated": {func(c *snapshot.Cluster) {
			reporttest.Everywhere(c, web, "n1 n3", "running")
			reporttest.Allocate(c, web, "n2", reporttest.JustNow, "pending")
		},
			"not_ready [n2] []", ""},
		"a -backup run is not needed there": {func(c *snapshot.Cluster) {
			reporttest.Everywhere(c, reporttest.RunGroup(model.Run{VIP: "web", Backup: true}), "n1 n3", "running")
		},
			"ready [n2] [no_copy]", ""},

		"a follower": {func(c *snapshot.Cluster) { reporttest.Everywhere(c, reporttest.Follower(), "n1", "running") }, "ready [n2] []", ""},
		"one whose next host has an overdue stop": {func(c *snapshot.Cluster) {
			reporttest.Everywhere(c, reporttest.Follower(), "n1", "running")
			overdueStop(c)
		}, "unknown [n2] [stop_overdue]", "n2 (an overdue stop may keep"},
		"an overdue stop, and nothing to place": {overdueStop, "ready [n2] [stop_overdue]", ""},
		"one that is kept out of its datacenter": {func(c *snapshot.Cluster) {
			g := reporttest.Constrained("${attr.vip.held}", "=", "true")
			g.Datacenters, c.Nodes[0].Datacenter, c.Nodes[2].Datacenter = []string{"a"}, "a", "a"
			reporttest.Everywhere(c, g, "n1", "running")
		}, "not_ready [n2] [successor_not_ready]", "job app would not fit: its datacenters"},
		"two that fit only one at a time": {func(c *snapshot.Cluster) {
			c.Nodes[1].Room = &model.Room{Capacity: model.Resources{MemoryMB: 1000}}
			for _, name := range []string{"app", "db"} {
				g := reporttest.Follower()
				g.Job.Name, g.Name, g.Needs.MemoryMB = name, name, 600
				reporttest.Everywhere(c, g, "n1", "running")
			}
		}, "not_ready [n2] [successor_not_ready]", "job db would not fit: n2 has 400 MiB of memory free"},
		"one whose last allocation has yet to leave it": {func(c *snapshot.Cluster) {
			g := reporttest.Follower()
			g.Needs.MemoryMB = 600
			c.Nodes[1].Room = &model.Room{Capacity: model.Resources{MemoryMB: 1000}, Tenants: []model.Allocation{{Group: g.Group}}}
			reporttest.Everywhere(c, g, "n1", "running")
		}, "ready [n2] []", ""},
		"one that needs a second VIP of the holder's": {func(c *snapshot.Cluster) {
			g := reporttest.Follower()
			g.Constraints = append(g.Constraints, model.Constraint{Left: "${attr.vip.www.held}", Operator: "=", Right: "true"})
			maps.Copy(c.Nodes[0].Attributes, attribute.Of(reporttest.Reading(reporttest.WebSpec+"*", "www=192.0.2.101*")))
			maps.Copy(c.Nodes[1].Attributes, attribute.Of(reporttest.Reading(reporttest.WebSpec, "www=192.0.2.101")))
			reporttest.Everywhere(c, g, "n1", "running")
		}, "ready [n2] []", ""},
		"one that keeps off the holder": {func(c *snapshot.Cluster) {
			reporttest.Everywhere(c, reporttest.Constrained("${attr.vip.web.held}", "=", "false"), "n2", "running")
		}, "ready [n2] []", ""},
	} {
		cluster := reporttest.Candidates(3)
		c.change(&cluster)
		s := Judge(cluster)
		if got := fmt.Sprint(s.VIPs[0].Failover.State, " ", s.VIPs[0].Failover.To, s.ProblemCodes); got != c.want || !strings.Contains(s.said(), c.words) {
			t.Errorf("%s: got %s with %q, want %s with %q", name, got, s.said(), c.want, c.words)
		}
	}
}
