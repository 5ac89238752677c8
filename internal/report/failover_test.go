package report

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// said returns all lines under the tables.
func (s Status) said() string { return strings.Join(s.Problems, "\n") + strings.Join(s.Notes, "\n") }

func TestWhoWouldTakeOver(t *testing.T) {
	keepalived := func(state vip.KeepalivedState, nodes ...int) func(*Cluster) {
		return func(c *Cluster) {
			for _, i := range nodes {
				c.stand(i, func(s *vip.Standing) { s.Keepalived = state })
			}
		}
	}
	steering := func(n2, n3 vip.SteeringState) func(*Cluster) {
		return func(c *Cluster) {
			c.stand(1, func(s *vip.Standing) { s.Steering = n2 })
			c.stand(2, func(s *vip.Standing) { s.Steering = n3 })
		}
	}
	web := runGroup(decide.Run{VIP: "web"})
	for name, c := range map[string]struct {
		change      func(*Cluster)
		want, words string
	}{
		"by priority":      {func(*Cluster) {}, "ready [n2] []", ""},
		"equal priorities": {func(c *Cluster) { c.stand(2, func(s *vip.Standing) { s.Priority = 140 }) }, "ready [n2 n3] []", ""},
		"a single node":    {func(c *Cluster) { c.Nodes = c.Nodes[:1] }, "no_candidate [] []", "cannot fail over"},

		"keepalived stopped on one":  {keepalived(vip.KeepalivedStopped, 1), "ready [n3] []", ""},
		"keepalived stopped on both": {keepalived(vip.KeepalivedStopped, 1, 2), "not_ready [] [no_ready_candidate]", "n2 (keepalived is stopped), n3 (keepalived is stopped)"},
		"both in FAULT":              {keepalived(vip.KeepalivedFault, 1, 2), "not_ready [] [no_ready_candidate]", "in FAULT"},
		"a FAULT that has only just moved it": {func(c *Cluster) { keepalived(vip.KeepalivedFault, 1, 2)(c); c.moved(1, 0, justNow, vip.CauseFault) },
			"not_ready [] []", ""},
		"a script on the first": {keepalived(vip.KeepalivedUnknown, 1), "unknown [n2 n3] []", "n2 (keepalived may be in FAULT)"},
		"a script on the last":  {keepalived(vip.KeepalivedUnknown, 2), "ready [n2] []", ""},
		"an older plugin":       {func(c *Cluster) { c.tell(2, false, longAgo) }, "unknown [n2 n3] []", "n3 (its plugin does not tell"},
		"unreadable jobs":       {func(c *Cluster) { c.JobsErr = errors.New("denied") }, "unknown [n2] []", "some jobs could not be read"},

		"fit beats priority": {steering(vip.SteeringNoOpinion, vip.SteeringFit), "ready [n3] []", ""},
		"chosen beats fit":   {steering(vip.SteeringFit, vip.SteeringChosen), "ready [n3] []", ""},
		"avoided is last":    {steering(vip.SteeringAvoided, vip.SteeringOff), "ready [n3] []", ""},
		"both broken":        {steering(vip.SteeringBroken, vip.SteeringBroken), "not_ready [n2] [no_ready_candidate]", "keeps crashing"},

		"the first has a dead agent": {func(c *Cluster) { c.Nodes[1].Ready = false }, "unknown [n2 n3] []", "n2 (its Nomad agent is down)"},
		"the last has":               {func(c *Cluster) { c.Nodes[2].Ready = false }, "ready [n2] []", ""},
		"both, and Nomad has yet to notice": {func(c *Cluster) { c.Silent = map[string]bool{"id-n2": true, "id-n3": true} },
			"not_ready [n2 n3] [no_ready_candidate]", "agent is down"},
		"the first is draining": {func(c *Cluster) { c.drain(1, justNow) }, "not_ready [n2] [successor_not_ready]", "n2 (it is draining)"},

		"a run everywhere":       {func(c *Cluster) { c.everywhere(web, "n1 n2 n3", "running") }, "ready [n2] []", ""},
		"none on the first":      {func(c *Cluster) { c.everywhere(web, "n1 n3", "running") }, "not_ready [n2] [successor_not_ready no_copy]", "n2 (job app has no copy)"},
		"none on the last":       {func(c *Cluster) { c.everywhere(web, "n1 n2", "running") }, "ready [n2] [no_copy]", "candidate n3"},
		"no standby on a backup": {func(c *Cluster) { c.everywhere(standby(), "n1", "dead", "running") }, "not_ready [n2] [no_ready_candidate no_copy no_copy]", ""},
		"a copy that is being updated": {func(c *Cluster) { c.everywhere(web, "n1 n3", "running"); c.allocate(web, "n2", justNow, "pending") },
			"not_ready [n2] []", ""},
		"a -backup run is not needed there": {func(c *Cluster) { c.everywhere(runGroup(decide.Run{VIP: "web", Backup: true}), "n1 n3", "running") },
			"ready [n2] [no_copy]", ""},

		"a follower": {func(c *Cluster) { c.everywhere(follower(), "n1", "running") }, "ready [n2] []", ""},
		"one that is kept out of its datacenter": {func(c *Cluster) {
			g := constrained("${attr.vip.held}", "=", "true")
			g.Datacenters, c.Nodes[0].Datacenter, c.Nodes[2].Datacenter = []string{"a"}, "a", "a"
			c.everywhere(g, "n1", "running")
		}, "not_ready [n2] [successor_not_ready]", "job app would not fit: its datacenters"},
		"two that fit only one at a time": {func(c *Cluster) {
			c.Nodes[1].Room = &decide.Room{Capacity: decide.Resources{MemoryMB: 1000}}
			for _, name := range []string{"app", "db"} {
				g := follower()
				g.Job.Name, g.Name, g.Needs.MemoryMB = name, name, 600
				c.everywhere(g, "n1", "running")
			}
		}, "not_ready [n2] [successor_not_ready]", "job db would not fit: n2 has 400 MiB of memory free"},
		"one whose last allocation has yet to leave it": {func(c *Cluster) {
			g := follower()
			g.Needs.MemoryMB = 600
			c.Nodes[1].Room = &decide.Room{Capacity: decide.Resources{MemoryMB: 1000}, Tenants: []decide.Allocation{{Group: g.Group}}}
			c.everywhere(g, "n1", "running")
		}, "ready [n2] []", ""},
		"one that needs a second VIP of the holder's": {func(c *Cluster) {
			g := follower()
			g.Constraints = append(g.Constraints, decide.Constraint{Left: "${attr.vip.www.held}", Operator: "=", Right: "true"})
			maps.Copy(c.Nodes[0].Attributes, attribute.Of(reading(webSpec+"*", "www=192.0.2.101*")))
			maps.Copy(c.Nodes[1].Attributes, attribute.Of(reading(webSpec, "www=192.0.2.101")))
			c.everywhere(g, "n1", "running")
		}, "ready [n2] []", ""},
		"one that keeps off the holder": {func(c *Cluster) { c.everywhere(constrained("${attr.vip.web.held}", "=", "false"), "n2", "running") }, "ready [n2] []", ""},
	} {
		cluster := candidates(3)
		c.change(&cluster)
		s := Judge(cluster)
		if got := fmt.Sprint(s.VIPs[0].Failover.State, " ", s.VIPs[0].Failover.To, s.ProblemCodes); got != c.want || !strings.Contains(s.said(), c.words) {
			t.Errorf("%s: got %s with %q, want %s with %q", name, got, s.said(), c.want, c.words)
		}
	}
}
