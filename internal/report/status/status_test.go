package status

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func TestWhoHolds(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*snapshot.Cluster)
		want   string
		ok     bool
	}{
		"at rest":                    {func(*snapshot.Cluster) {}, "held [n1]", true},
		"the old holder spoke first": {func(c *snapshot.Cluster) { reporttest.Tell(c, 0, false, reporttest.JustNow) }, "moving []", true},
		"the new holder spoke first": {func(c *snapshot.Cluster) { reporttest.Tell(c, 1, true, reporttest.JustNow) }, "moving [n1 n2]", true},
		"none for long":              {func(c *snapshot.Cluster) { reporttest.Tell(c, 0, false, reporttest.LongAgo) }, "no_holder []", false},
		"two for long":               {func(c *snapshot.Cluster) { reporttest.Tell(c, 1, true, reporttest.LongAgo) }, "split_brain [n1 n2]", false},
		"a clock far ahead":          {func(c *snapshot.Cluster) { reporttest.Tell(c, 1, true, reporttest.Now.Add(time.Hour)) }, "split_brain [n1 n2]", false},
		"true on a down node":        {func(c *snapshot.Cluster) { c.Nodes[0].Ready = false }, "no_holder []", false},
		"beside a live holder":       {func(c *snapshot.Cluster) { c.Nodes[0].Ready = false; reporttest.Tell(c, 1, true, reporttest.LongAgo) }, "stale_node [n2]", false},
		"a backup is down":           {func(c *snapshot.Cluster) { c.Nodes[1].Ready = false }, "held [n1]", false},

		"a claim ahead of Nomad": {func(c *snapshot.Cluster) { reporttest.Claim(c, "n2", reporttest.JustNow) }, "held [n2]", true},
		"two claims": {func(c *snapshot.Cluster) {
			reporttest.Claim(c, "n1", reporttest.LongAgo)
			reporttest.Claim(c, "n2", reporttest.JustNow)
		}, "split_brain [n1 n2]", false},
		"two claims in a handover": {func(c *snapshot.Cluster) {
			reporttest.Claim(c, "n1", reporttest.LongAgo)
			reporttest.Claim(c, "n2", reporttest.Now)
		}, "moving [n1 n2]", true},
		"a holder cut from Consul": {func(c *snapshot.Cluster) {
			reporttest.Tell(c, 1, true, reporttest.LongAgo)
			reporttest.Claim(c, "n2", reporttest.LongAgo)
		}, "split_brain [n1 n2]", false},
		"a dead watcher's claim": {func(c *snapshot.Cluster) {
			reporttest.Claim(c, "n1", reporttest.LongAgo)
			reporttest.Tell(c, 0, false, reporttest.JustNow)
			reporttest.Claim(c, "n2", reporttest.JustNow)
		}, "held [n2]", true},
		"a holder cut from Nomad": {func(c *snapshot.Cluster) { c.Nodes[0].Ready = false; reporttest.Claim(c, "n1", reporttest.LongAgo) }, "held [n1]", false},
		"a holder outside of Nomad": {func(c *snapshot.Cluster) {
			reporttest.Tell(c, 0, false, reporttest.LongAgo)
			reporttest.Claim(c, "lb", reporttest.LongAgo)
		}, "held [lb]", true},
		"a holder that has just lost power": {func(c *snapshot.Cluster) {
			reporttest.Claim(c, "n1", reporttest.LongAgo)
			reporttest.Claim(c, "n2", reporttest.JustNow)
			c.Silent = map[string]bool{"id-n1": true}
		}, "stale_node [n2]", false},
		"the same, with no Consul": {func(c *snapshot.Cluster) {
			reporttest.Tell(c, 1, true, reporttest.LongAgo)
			c.Silent = map[string]bool{"id-n1": true}
		}, "stale_node [n2]", false},
		"the same, and nobody takes over": {func(c *snapshot.Cluster) { c.Silent = map[string]bool{"id-n1": true} }, "held [n1]", false},
		"a claim that outlives a dead host's": {func(c *snapshot.Cluster) {
			reporttest.Claim(c, "n1", reporttest.LongAgo)
			reporttest.Claim(c, "n2", reporttest.Now.Add(-time.Minute))
			c.Nodes[0].Ready = false
		}, "split_brain [n1 n2]", false},
		"none for long, while keepalived keeps restarting": {func(c *snapshot.Cluster) {
			reporttest.Tell(c, 0, false, reporttest.JustNow)
			reporttest.Stand(c, 0, func(s *vip.Standing) { s.Left = reporttest.LongAgo })
			reporttest.Stand(c, 1, func(*vip.Standing) {})
		}, "no_holder []", false},
		"claims that no watcher made": {func(c *snapshot.Cluster) {
			reporttest.Claim(c, "n2", reporttest.JustNow)
			claims := c.Records["web"].Claims
			claims["n2"], claims["n3"] = holderkey.Key{Value: claims["n2"].Value}, holderkey.Key{Session: "s", Value: "{}"}
		}, "held [n1]", true},

		"by meta": {func(c *snapshot.Cluster) {
			c.Nodes[0] = reporttest.BareNode("n1")
			c.Nodes[0].Meta = attribute.Of(reporttest.Reading(reporttest.WebSpec + "*"))
		}, "held [n1]", true},
		"by device": {func(c *snapshot.Cluster) {
			c.Nodes[0] = reporttest.BareNode("n1")
			c.Nodes[0].Declared, c.Nodes[0].Devices = reporttest.Reading(reporttest.WebSpec).VIPs(), map[string]bool{"web": true}
		}, "held [n1]", true},
		"attributes beat stale meta": {func(c *snapshot.Cluster) {
			c.Nodes[1].Meta = attribute.Of(reporttest.Reading(reporttest.WebSpec + "*"))
		}, "held [n1]", true},
	} {
		cluster := reporttest.Healthy()
		c.change(&cluster)
		s := Judge(cluster)
		if got := fmt.Sprint(s.VIPs[0].State, " ", s.VIPs[0].Holders); got != c.want || s.OK != c.ok {
			t.Errorf("%s: got %s and ok %t, want %s and %t", name, got, s.OK, c.want, c.ok)
		}
	}
}

func TestWhereJobsAre(t *testing.T) {
	follows := func(c *snapshot.Cluster, on string) {
		reporttest.Register(c, reporttest.Follower())
		reporttest.Allocate(c, reporttest.Follower(), on, reporttest.LongAgo, "running")
	}
	moved := func(c *snapshot.Cluster, at time.Time) {
		follows(c, "n1")
		reporttest.Tell(c, 0, false, at)
		reporttest.Tell(c, 1, true, at)
	}
	standsBy := func(c *snapshot.Cluster, at time.Time, onHolder ...string) {
		reporttest.Register(c, reporttest.Standby())
		if len(onHolder) > 0 {
			reporttest.Allocate(c, reporttest.Standby(), "n1", at, onHolder...)
		}
		reporttest.Allocate(c, reporttest.Standby(), "n2", reporttest.LongAgo, "running", "pending")
	}
	const waits = "; n2 in place standby"
	for name, c := range map[string]struct {
		change       func(*snapshot.Cluster)
		want, detail string
	}{
		"on the holder": {func(c *snapshot.Cluster) { follows(c, "n1") }, "n1 in place in_place", ""},
		"yet to start": {func(c *snapshot.Cluster) {
			reporttest.Allocate(c, reporttest.Follower(), "n1", reporttest.JustNow, "pending")
		}, "n1 moving starting", ""},
		"never started": {func(c *snapshot.Cluster) {
			reporttest.Allocate(c, reporttest.Follower(), "n1", reporttest.LongAgo, "pending")
		}, "n1 stuck starting", "do not run on the holder"},
		"slow to start after a move": {func(c *snapshot.Cluster) {
			reporttest.Allocate(c, reporttest.Follower(), "n1", reporttest.Now.Add(-15*time.Second), "pending")
			c.Allocations[0].Previous = "on-n2"
			reporttest.Claim(c, "n1", reporttest.Now.Add(-27*time.Second))
		}, "n1 stuck starting", "do not run on the holder"},
		"just updated": {func(c *snapshot.Cluster) {
			reporttest.Allocate(c, reporttest.Follower(), "n1", reporttest.JustNow, "pending")
			c.Allocations[0].Previous = "old"
		}, "n1 moving starting", ""},
		"only its sidecar runs": {func(c *snapshot.Cluster) {
			g := reporttest.Follower()
			g.Tasks = append(g.Tasks, model.Task{Name: "logs", Hook: "prestart", Sidecar: true})
			reporttest.Allocate(c, g, "n1", reporttest.LongAgo, "pending", "running")
		}, "n1 stuck starting", "do not run on the holder"},
		"the servers never hear": {func(c *snapshot.Cluster) {
			follows(c, "n1")
			reporttest.Tell(c, 1, false, reporttest.LongAgo)
			reporttest.Claim(c, "n2", reporttest.Now.Add(-27*time.Second))
			c.Silent = map[string]bool{"id-n1": true}
		},
			"n1 stuck awaiting_servers", "no progress"},
		"only Consul knows": {func(c *snapshot.Cluster) { follows(c, "n1"); reporttest.Claim(c, "n2", reporttest.JustNow) }, "n1 moving awaiting_servers", ""},
		"about to stop":     {func(c *snapshot.Cluster) { moved(c, reporttest.JustNow) }, "n1 moving misplaced", ""},
		"never stopped":     {func(c *snapshot.Cluster) { moved(c, reporttest.LongAgo) }, "n1 stuck misplaced", "has not acted"},
		"no watcher":        {func(c *snapshot.Cluster) { moved(c, reporttest.JustNow); c.Jobs[0].Nodes["id-n1"] = false }, "n1 stuck misplaced", "no watcher runs on n1 to stop it"},
		"a dry run": {func(c *snapshot.Cluster) {
			moved(c, reporttest.JustNow)
			c.Jobs[0].Watcher.Flags = []string{"-dry-run"}
		}, "n1 stuck misplaced", "dry run"},
		"no dry run": {func(c *snapshot.Cluster) {
			moved(c, reporttest.JustNow)
			c.Jobs[0].Watcher.Flags = []string{"-dry-run=false"}
		}, "n1 moving misplaced", ""},
		"an unseen watcher": {func(c *snapshot.Cluster) { moved(c, reporttest.JustNow); c.Jobs, c.JobsErr = nil, errors.New("denied") }, "n1 moving misplaced", ""},
		"a drained holder":  {func(c *snapshot.Cluster) { moved(c, reporttest.LongAgo); c.Nodes[1].Eligible = false }, "n1 stuck no_destination", "no ready, eligible node"},
		"a failed deployment": {func(c *snapshot.Cluster) {
			moved(c, reporttest.JustNow)
			c.Halted = map[model.JobID]model.Revision{reporttest.Follower().Job: {}}
		}, "n1 stuck deployment_halted", "paused"},
		"on a node without VIPs": {func(c *snapshot.Cluster) {
			c.Nodes = append(c.Nodes, reporttest.BareNode("n3"))
			reporttest.Allocate(c, reporttest.Constrained("${attr.vip.held}", "is_not_set", ""), "n3", reporttest.LongAgo, "running")
		}, "n3 in place in_place", ""},

		"pending with a node":  {func(c *snapshot.Cluster) { reporttest.Register(c, reporttest.Follower()) }, " stuck unplaced", "nomad job status"},
		"pending with no node": {func(c *snapshot.Cluster) { reporttest.Register(c, reporttest.Follower()); c.Nodes[0].Eligible = false }, " stuck no_destination", "no ready"},
		"pending in a move": {func(c *snapshot.Cluster) {
			reporttest.Register(c, reporttest.Follower())
			reporttest.Tell(c, 0, false, reporttest.JustNow)
		}, " moving awaiting_destination", ""},
		"scaled to nothing": {func(c *snapshot.Cluster) {
			reporttest.Register(c, reporttest.Follower())
			c.Jobs[1].Groups[0].Count = 0
		}, "", ""},
		"the parent of periodic": {func(c *snapshot.Cluster) { reporttest.Register(c, reporttest.Follower()); c.Jobs[1].Due = false }, "", ""},

		"standing by":           {func(c *snapshot.Cluster) { standsBy(c, reporttest.LongAgo, "dead", "running") }, "n1 in place active" + waits, ""},
		"no copy on the holder": {func(c *snapshot.Cluster) { standsBy(c, reporttest.LongAgo) }, "n1 stuck no_copy" + waits, "no allocation on the holder"},
		"no copy on a backup": {func(c *snapshot.Cluster) {
			reporttest.Register(c, reporttest.Standby())
			reporttest.Allocate(c, reporttest.Standby(), "n1", reporttest.LongAgo, "dead", "running")
		},
			"n1 in place active; n2 stuck no_copy", "no allocation on the candidate n2"},
		"crashing there": {func(c *snapshot.Cluster) { standsBy(c, reporttest.JustNow, "dead", "pending") }, "n1 stuck starting" + waits, "do not run on the holder"},
		"a gate that stays shut": {func(c *snapshot.Cluster) { standsBy(c, reporttest.LongAgo, "running", "pending") },
			"n1 stuck starting" + waits, "do not run on the holder"},
		"just put behind its gate": {func(c *snapshot.Cluster) { standsBy(c, reporttest.JustNow, "running", "pending") }, "n1 moving starting" + waits, ""},
		"a slow start": {func(c *snapshot.Cluster) {
			standsBy(c, reporttest.JustNow, "dead", "pending")
			reporttest.Claim(c, "n1", reporttest.Now.Add(-20*time.Second))
		},
			"n1 moving starting" + waits, ""},
		"just released": {func(c *snapshot.Cluster) {
			standsBy(c, reporttest.JustNow, "dead", "pending")
			reporttest.Claim(c, "n1", reporttest.JustNow)
		},
			"n1 moving starting" + waits, ""},
		"a guard has just tripped": {func(c *snapshot.Cluster) {
			standsBy(c, reporttest.LongAgo)
			g := reporttest.Standby()
			g.Tasks = append(g.Tasks, model.Task{Name: "guard", ExitWithout: "web"})
			tasks := map[string]model.TaskState{"gate": {State: "dead"}, "guard": {State: "dead", Failed: true, At: reporttest.JustNow}}
			c.Allocations = append(c.Allocations, model.Allocation{NodeID: "id-n1", Group: g.Group, Tasks: tasks})
		}, "n1 moving no_copy" + waits, ""},
	} {
		cluster := reporttest.Healthy()
		c.change(&cluster)
		s := Judge(cluster)
		var rows []string
		for _, p := range s.Jobs {
			rows = append(rows, fmt.Sprintf("%s %s %s", p.Node, p.State, p.Reason))
		}
		if got := strings.Join(rows, "; "); got != c.want || s.OK != (c.detail == "") || !strings.Contains(strings.Join(s.Problems, ""), c.detail) {
			t.Errorf("%s: got %q with the problems %q, want %q with %q", name, got, s.Problems, c.want, c.detail)
		}
	}
}

func TestAClusterWithoutVIPsIsAProblem(t *testing.T) {
	if s := Judge(snapshot.Cluster{Now: reporttest.Now}); s.OK || !strings.Contains(s.Problems[0], "no node declares a VIP") {
		t.Errorf("got %+v", s)
	}
}

func TestAWrongHolderKeyIsNoted(t *testing.T) {
	c := reporttest.Candidates(2)
	reporttest.Claim(&c, "n1", reporttest.LongAgo)
	if s := Judge(c); len(s.Notes) > 0 {
		t.Errorf("with the right key the notes are %q", s.Notes)
	}
	record := c.Records["web"]
	record.Holder.Value = "n2"
	c.Records["web"] = record
	if s := Judge(c); fmt.Sprint(s.Notes) != "[Consul's holder key for web names n2, not n1]" {
		t.Errorf("the notes are %q", s.Notes)
	}
}
