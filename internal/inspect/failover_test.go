package inspect

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// said returns all lines under the tables.
func (s Status) said() string { return strings.Join(s.Problems, "\n") + strings.Join(s.Notes, "\n") }

func TestWhoWouldTakeOver(t *testing.T) {
	keepalived := func(state vip.KeepalivedState, nodes ...int) func(*Snapshot) {
		return func(c *Snapshot) {
			for _, i := range nodes {
				stand(c, i, func(s *vip.Standing) { s.Keepalived = state })
			}
		}
	}
	steering := func(n2, n3 vip.SteeringState) func(*Snapshot) {
		return func(c *Snapshot) {
			values := map[vip.SteeringState]int{vip.SteeringChosen: 2, vip.SteeringFit: 1, vip.SteeringAvoided: -1}
			reportOf(c, 1, func(v *hostreport.VIP) { v.Steering, v.Fitness.Value = n2, values[n2] })
			reportOf(c, 2, func(v *hostreport.VIP) { v.Steering, v.Fitness.Value = n3, values[n3] })
		}
	}
	overdueStop := func(c *Snapshot) {
		allocate(c, follower(), "n2", longAgo, "running")
		a := &c.Allocations[len(c.Allocations)-1]
		a.Live, a.StoppingAt = false, longAgo
	}
	web := runGroup(model.Run{VIP: "web"})
	for name, c := range map[string]struct {
		change      func(*Snapshot)
		want, words string
	}{
		"by priority":      {func(*Snapshot) {}, "ready [n2] []", ""},
		"equal priorities": {func(c *Snapshot) { stand(c, 2, func(s *vip.Standing) { s.Priority = 140 }) }, "ready [n2 n3] []", ""},
		"a single node":    {func(c *Snapshot) { c.Nodes = c.Nodes[:1] }, "no_candidate [] []", "cannot fail over"},

		"keepalived stopped on one":  {keepalived(vip.KeepalivedStopped, 1), "ready [n3] []", ""},
		"keepalived stopped on both": {keepalived(vip.KeepalivedStopped, 1, 2), "not_ready [] [no_ready_candidate]", "n2 (keepalived is stopped), n3 (keepalived is stopped)"},
		"both in FAULT":              {keepalived(vip.KeepalivedFault, 1, 2), "not_ready [] [no_ready_candidate]", "in FAULT"},
		"a FAULT that has only just moved it": {func(c *Snapshot) {
			keepalived(vip.KeepalivedFault, 1, 2)(c)
			moved(c, 1, 0, justNow, vip.CauseFault)
		},
			"not_ready [] []", ""},
		"a script on the first":              {keepalived(vip.KeepalivedUnknown, 1), "unknown [n2 n3] []", "n2 (keepalived may be in FAULT)"},
		"a script on the last":               {keepalived(vip.KeepalivedUnknown, 2), "ready [n2] []", ""},
		"a host with only the device plugin": {func(c *Snapshot) { c.Nodes[2].Driver, c.Nodes[2].Report = nil, nil }, "unknown [n2 n3] []", "n3 (it has not reported"},
		"unreadable jobs":                    {func(c *Snapshot) { c.JobsErr = errors.New("denied") }, "unknown [n2] []", "some jobs could not be read"},

		"fit beats priority": {steering(vip.SteeringNoOpinion, vip.SteeringFit), "ready [n3] []", ""},
		"chosen beats fit":   {steering(vip.SteeringFit, vip.SteeringChosen), "ready [n3] []", ""},
		"avoided is last":    {steering(vip.SteeringAvoided, vip.SteeringOff), "ready [n3] []", ""},
		"a value that a pause has kept": {func(c *Snapshot) {
			steering(vip.SteeringFit, vip.SteeringBroken)(c)
			reportOf(c, 2, func(v *hostreport.VIP) { v.Paused, v.Fitness.Value = true, 2 })
		}, "not_ready [n3] [successor_not_ready]", "keeps crashing"},
		"both broken": {steering(vip.SteeringBroken, vip.SteeringBroken), "not_ready [n2] [no_ready_candidate]", "keeps crashing"},

		"the first has a dead agent": {func(c *Snapshot) { c.Nodes[1].Ready = false }, "unknown [n2 n3] []", "n2 (its Nomad agent is down)"},
		"the last has":               {func(c *Snapshot) { c.Nodes[2].Ready = false }, "ready [n2] []", ""},
		"both, and Nomad has yet to notice": {func(c *Snapshot) { c.Silent = map[string]bool{"id-n2": true, "id-n3": true} },
			"not_ready [n2 n3] [no_ready_candidate]", "agent is down"},
		"the first is draining": {func(c *Snapshot) { drain(c, 1, justNow) }, "not_ready [n2] [successor_not_ready]", "n2 (it is draining)"},

		"a run everywhere":       {func(c *Snapshot) { everywhere(c, web, "n1 n2 n3", "running") }, "ready [n2] []", ""},
		"none on the first":      {func(c *Snapshot) { everywhere(c, web, "n1 n3", "running") }, "not_ready [n2] [successor_not_ready no_copy]", "n2 (job app has no copy)"},
		"none on the last":       {func(c *Snapshot) { everywhere(c, web, "n1 n2", "running") }, "ready [n2] [no_copy]", "candidate n3"},
		"no standby on a backup": {func(c *Snapshot) { everywhere(c, standby(), "n1", "dead", "running") }, "not_ready [n2] [no_ready_candidate no_copy no_copy]", ""},
		"a copy that is being updated": {func(c *Snapshot) {
			everywhere(c, web, "n1 n3", "running")
			allocate(c, web, "n2", justNow, "pending")
		},
			"not_ready [n2] []", ""},
		"a -backup run is not needed there": {func(c *Snapshot) {
			everywhere(c, runGroup(model.Run{VIP: "web", Backup: true}), "n1 n3", "running")
		},
			"ready [n2] [no_copy]", ""},

		"a follower": {func(c *Snapshot) { everywhere(c, follower(), "n1", "running") }, "ready [n2] []", ""},
		"one whose next host has an overdue stop": {func(c *Snapshot) {
			everywhere(c, follower(), "n1", "running")
			overdueStop(c)
		}, "unknown [n2] [stop_overdue]", "n2 (an overdue stop may keep"},
		"an overdue stop, and nothing to place": {overdueStop, "ready [n2] [stop_overdue]", ""},
		"one that is kept out of its datacenter": {func(c *Snapshot) {
			g := constrained("${attr.vip.held}", "=", "true")
			g.Datacenters, c.Nodes[0].Datacenter, c.Nodes[2].Datacenter = []string{"a"}, "a", "a"
			everywhere(c, g, "n1", "running")
		}, "not_ready [n2] [successor_not_ready]", "job app would not fit: its datacenters"},
		"two that fit only one at a time": {func(c *Snapshot) {
			c.Nodes[1].Room = &model.Room{Capacity: model.Resources{MemoryMB: 1000}}
			for _, name := range []string{"app", "db"} {
				g := follower()
				g.Job.Name, g.Name, g.Needs.MemoryMB = name, name, 600
				everywhere(c, g, "n1", "running")
			}
		}, "not_ready [n2] [successor_not_ready]", "job db would not fit: n2 has 400 MiB of memory free"},
		"one whose last allocation has yet to leave it": {func(c *Snapshot) {
			g := follower()
			g.Needs.MemoryMB = 600
			c.Nodes[1].Room = &model.Room{Capacity: model.Resources{MemoryMB: 1000}, Tenants: []model.Allocation{{Group: g}}}
			everywhere(c, g, "n1", "running")
		}, "ready [n2] []", ""},
		"one that needs a second VIP of the holder's": {func(c *Snapshot) {
			g := follower()
			g.Constraints = append(g.Constraints, model.Constraint{Left: "${attr.vip.www.held}", Operator: "=", Right: "true"})
			declare(&c.Nodes[0], webSpec+"*", "www=192.0.2.101*")
			declare(&c.Nodes[1], webSpec, "www=192.0.2.101")
			everywhere(c, g, "n1", "running")
		}, "ready [n2] []", ""},
		"one that keeps off the holder": {func(c *Snapshot) {
			everywhere(c, constrained("${attr.vip.web.held}", "=", "false"), "n2", "running")
		}, "ready [n2] []", ""},
	} {
		cluster := candidates(3)
		c.change(&cluster)
		s := cluster.Status()
		if got := fmt.Sprint(s.VIPs[0].Failover.State, " ", s.VIPs[0].Failover.To, s.ProblemCodes); got != c.want || !strings.Contains(s.said(), c.words) {
			t.Errorf("%s: got %s with %q, want %s with %q", name, got, s.said(), c.want, c.words)
		}
	}
}
