package report

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func TestWhoHolds(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Cluster)
		want   string
		ok     bool
	}{
		"at rest":                    {func(*Cluster) {}, "held [n1]", true},
		"the old holder spoke first": {func(c *Cluster) { c.tell(0, false, justNow) }, "moving []", true},
		"the new holder spoke first": {func(c *Cluster) { c.tell(1, true, justNow) }, "moving [n1 n2]", true},
		"none for long":              {func(c *Cluster) { c.tell(0, false, longAgo) }, "no_holder []", false},
		"two for long":               {func(c *Cluster) { c.tell(1, true, longAgo) }, "split_brain [n1 n2]", false},
		"a clock far ahead":          {func(c *Cluster) { c.tell(1, true, now.Add(time.Hour)) }, "split_brain [n1 n2]", false},
		"true on a down node":        {func(c *Cluster) { c.Nodes[0].Ready = false }, "no_holder []", false},
		"beside a live holder":       {func(c *Cluster) { c.Nodes[0].Ready = false; c.tell(1, true, longAgo) }, "stale_node [n2]", false},
		"a backup is down":           {func(c *Cluster) { c.Nodes[1].Ready = false }, "held [n1]", false},

		"a claim ahead of Nomad":    {func(c *Cluster) { c.claim("n2", justNow) }, "held [n2]", true},
		"two claims":                {func(c *Cluster) { c.claim("n1", longAgo); c.claim("n2", justNow) }, "split_brain [n1 n2]", false},
		"a holder cut from Consul":  {func(c *Cluster) { c.tell(1, true, longAgo); c.claim("n2", longAgo) }, "split_brain [n1 n2]", false},
		"a dead watcher's claim":    {func(c *Cluster) { c.claim("n1", longAgo); c.tell(0, false, justNow); c.claim("n2", justNow) }, "held [n2]", true},
		"a holder cut from Nomad":   {func(c *Cluster) { c.Nodes[0].Ready = false; c.claim("n1", longAgo) }, "held [n1]", true},
		"a holder outside of Nomad": {func(c *Cluster) { c.tell(0, false, longAgo); c.claim("lb", longAgo) }, "held [lb]", true},
		"a holder that has just lost power": {func(c *Cluster) {
			c.claim("n1", longAgo)
			c.claim("n2", justNow)
			c.Silent = map[string]bool{"id-n1": true}
		}, "stale_node [n2]", false},
		"the same, with no Consul":        {func(c *Cluster) { c.tell(1, true, longAgo); c.Silent = map[string]bool{"id-n1": true} }, "stale_node [n2]", false},
		"the same, and nobody takes over": {func(c *Cluster) { c.Silent = map[string]bool{"id-n1": true} }, "held [n1]", false},
		"a claim that outlives a dead host's": {func(c *Cluster) {
			c.claim("n1", longAgo)
			c.claim("n2", now.Add(-time.Minute))
			c.Nodes[0].Ready = false
		}, "split_brain [n1 n2]", false},
		"none for long, while keepalived keeps restarting": {func(c *Cluster) {
			c.tell(0, false, justNow)
			c.stand(0, func(s *vip.Standing) { s.Left = longAgo })
			c.stand(1, func(*vip.Standing) {})
		}, "no_holder []", false},
		"claims that no watcher made": {func(c *Cluster) {
			c.claim("n2", justNow)
			claims := c.Records["web"].Claims
			claims["n2"], claims["n3"] = decide.Key{Value: claims["n2"].Value}, decide.Key{Session: "s", Value: "{}"}
		}, "held [n1]", true},

		"by meta": {func(c *Cluster) {
			c.Nodes[0] = bareNode("n1")
			c.Nodes[0].Meta = attribute.Of(reading(webSpec + "*"))
		}, "held [n1]", true},
		"by device": {func(c *Cluster) {
			c.Nodes[0] = bareNode("n1")
			c.Nodes[0].Declared, c.Nodes[0].Devices = reading(webSpec).VIPs(), map[string]bool{"web": true}
		}, "held [n1]", true},
		"attributes beat stale meta": {func(c *Cluster) { c.Nodes[1].Meta = attribute.Of(reading(webSpec + "*")) }, "held [n1]", true},
	} {
		cluster := healthy()
		c.change(&cluster)
		s := Judge(cluster)
		if got := fmt.Sprint(s.VIPs[0].State, " ", s.VIPs[0].Holders); got != c.want || s.OK != c.ok {
			t.Errorf("%s: got %s and ok %t, want %s and %t", name, got, s.OK, c.want, c.ok)
		}
	}
}

func TestWhereJobsAre(t *testing.T) {
	follows := func(c *Cluster, on string) { c.register(follower()); c.allocate(follower(), on, longAgo, "running") }
	moved := func(c *Cluster, at time.Time) { follows(c, "n1"); c.tell(0, false, at); c.tell(1, true, at) }
	standsBy := func(c *Cluster, at time.Time, onHolder ...string) {
		c.register(standby())
		if len(onHolder) > 0 {
			c.allocate(standby(), "n1", at, onHolder...)
		}
		c.allocate(standby(), "n2", longAgo, "running", "pending")
	}
	const waits = "; n2 in place standby"
	for name, c := range map[string]struct {
		change       func(*Cluster)
		want, detail string
	}{
		"on the holder": {func(c *Cluster) { follows(c, "n1") }, "n1 in place in_place", ""},
		"yet to start":  {func(c *Cluster) { c.allocate(follower(), "n1", justNow, "pending") }, "n1 moving starting", ""},
		"never started": {func(c *Cluster) { c.allocate(follower(), "n1", longAgo, "pending") }, "n1 stuck starting", "do not run on the holder"},
		"slow to start after a move": {func(c *Cluster) {
			c.allocate(follower(), "n1", now.Add(-15*time.Second), "pending")
			c.Allocations[0].Previous = "on-n2"
			c.claim("n1", now.Add(-27*time.Second))
		}, "n1 stuck starting", "do not run on the holder"},
		"just updated": {func(c *Cluster) { c.allocate(follower(), "n1", justNow, "pending"); c.Allocations[0].Previous = "old" }, "n1 moving starting", ""},
		"only its sidecar runs": {func(c *Cluster) {
			g := follower()
			g.Tasks = append(g.Tasks, decide.Task{Name: "logs", Hook: "prestart", Sidecar: true})
			c.allocate(g, "n1", longAgo, "pending", "running")
		}, "n1 stuck starting", "do not run on the holder"},
		"the servers never hear": {func(c *Cluster) {
			follows(c, "n1")
			c.tell(1, false, longAgo)
			c.claim("n2", now.Add(-27*time.Second))
			c.Silent = map[string]bool{"id-n1": true}
		},
			"n1 stuck awaiting_servers", "no progress"},
		"only Consul knows": {func(c *Cluster) { follows(c, "n1"); c.claim("n2", justNow) }, "n1 moving awaiting_servers", ""},
		"about to stop":     {func(c *Cluster) { moved(c, justNow) }, "n1 moving misplaced", ""},
		"never stopped":     {func(c *Cluster) { moved(c, longAgo) }, "n1 stuck misplaced", "has not acted"},
		"no watcher":        {func(c *Cluster) { moved(c, justNow); c.Jobs[0].Nodes["id-n1"] = false }, "n1 stuck misplaced", "no watcher runs on n1 to stop it"},
		"a dry run":         {func(c *Cluster) { moved(c, justNow); c.Jobs[0].Watcher.Flags = []string{"-dry-run"} }, "n1 stuck misplaced", "dry run"},
		"no dry run":        {func(c *Cluster) { moved(c, justNow); c.Jobs[0].Watcher.Flags = []string{"-dry-run=false"} }, "n1 moving misplaced", ""},
		"an unseen watcher": {func(c *Cluster) { moved(c, justNow); c.Jobs, c.JobsErr = nil, errors.New("denied") }, "n1 moving misplaced", ""},
		"a drained holder":  {func(c *Cluster) { moved(c, longAgo); c.Nodes[1].Eligible = false }, "n1 stuck no_destination", "no ready, eligible node"},
		"a failed deployment": {func(c *Cluster) {
			moved(c, justNow)
			c.Halted = map[decide.JobID]decide.Revision{follower().Job: {}}
		}, "n1 stuck deployment_halted", "paused"},
		"on a node without VIPs": {func(c *Cluster) {
			c.Nodes = append(c.Nodes, bareNode("n3"))
			c.allocate(constrained("${attr.vip.held}", "is_not_set", ""), "n3", longAgo, "running")
		}, "n3 in place in_place", ""},

		"pending with a node":    {func(c *Cluster) { c.register(follower()) }, " stuck unplaced", "nomad job status"},
		"pending with no node":   {func(c *Cluster) { c.register(follower()); c.Nodes[0].Eligible = false }, " stuck no_destination", "no ready"},
		"pending in a move":      {func(c *Cluster) { c.register(follower()); c.tell(0, false, justNow) }, " moving awaiting_destination", ""},
		"scaled to nothing":      {func(c *Cluster) { c.register(follower()); c.Jobs[1].Groups[0].Count = 0 }, "", ""},
		"the parent of periodic": {func(c *Cluster) { c.register(follower()); c.Jobs[1].Due = false }, "", ""},

		"standing by":           {func(c *Cluster) { standsBy(c, longAgo, "dead", "running") }, "n1 in place active" + waits, ""},
		"no copy on the holder": {func(c *Cluster) { standsBy(c, longAgo) }, "n1 stuck no_copy" + waits, "no allocation on the holder"},
		"no copy on a backup": {func(c *Cluster) { c.register(standby()); c.allocate(standby(), "n1", longAgo, "dead", "running") },
			"n1 in place active; n2 stuck no_copy", "no allocation on the candidate n2"},
		"crashing there": {func(c *Cluster) { standsBy(c, justNow, "dead", "pending") }, "n1 stuck starting" + waits, "do not run on the holder"},
		"a gate that stays shut": {func(c *Cluster) { standsBy(c, longAgo, "running", "pending") },
			"n1 stuck starting" + waits, "do not run on the holder"},
		"just put behind its gate": {func(c *Cluster) { standsBy(c, justNow, "running", "pending") }, "n1 moving starting" + waits, ""},
		"a slow start": {func(c *Cluster) { standsBy(c, justNow, "dead", "pending"); c.claim("n1", now.Add(-20*time.Second)) },
			"n1 moving starting" + waits, ""},
		"just released": {func(c *Cluster) { standsBy(c, justNow, "dead", "pending"); c.claim("n1", justNow) },
			"n1 moving starting" + waits, ""},
		"a guard has just tripped": {func(c *Cluster) {
			standsBy(c, longAgo)
			g := standby()
			g.Tasks = append(g.Tasks, decide.Task{Name: "guard", ExitWithout: "web"})
			tasks := map[string]decide.TaskState{"gate": {State: "dead"}, "guard": {State: "dead", Failed: true, At: justNow}}
			c.Allocations = append(c.Allocations, decide.Allocation{NodeID: "id-n1", Group: g.Group, Tasks: tasks})
		}, "n1 moving no_copy" + waits, ""},
	} {
		cluster := healthy()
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
	if s := Judge(Cluster{Now: now}); s.OK || !strings.Contains(s.Problems[0], "no node declares a VIP") {
		t.Errorf("got %+v", s)
	}
}

func TestAWrongHolderKeyIsNoted(t *testing.T) {
	c := candidates(2)
	c.claim("n1", longAgo)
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
