package status

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// rename makes every node call the VIP www, and tells whether they remember its old name.
func rename(c *snapshot.Cluster, formerNames ...string) {
	for i, n := range c.Nodes {
		r := &vip.Reading{States: snapshot.VIPsOf(n)}
		r.States[0].Name, r.States[0].FormerNames = "www", formerNames
		c.Nodes[i].Attributes = attribute.Of(r)
	}
}

func TestProblemsOfNamesAndNodes(t *testing.T) {
	unreadable := func(list string) func(*snapshot.Cluster) {
		return func(c *snapshot.Cluster) {
			c.Nodes[2].Attributes[attribute.List], c.Nodes[2].Driver.HealthDescription = list, "holds no VIP; line 3: a brace is missing"
		}
	}
	gated := func(c *snapshot.Cluster) {
		reporttest.Everywhere(c, reporttest.Standby(), "n2 n3", "running", "pending")
		reporttest.Allocate(c, reporttest.Standby(), "n1", reporttest.LongAgo, "dead", "running")
	}
	// stopping leaves an allocation with 10 s to stop, whose task of that hook still runs, on n3.
	stopping := func(ago time.Duration, hook string) func(*snapshot.Cluster) {
		return func(c *snapshot.Cluster) {
			g := reporttest.Follower()
			g.StopTime, g.Tasks = 10*time.Second, []model.Task{{Name: "task", Hook: hook}}
			reporttest.Allocate(c, g, "n3", reporttest.LongAgo, "running")
			a := &c.Allocations[len(c.Allocations)-1]
			a.Live, a.StoppingAt = false, reporttest.Now.Add(-ago)
		}
	}
	for name, c := range map[string]struct {
		change      func(*snapshot.Cluster)
		want, words string
	}{
		"a gate's VIP is renamed": {func(c *snapshot.Cluster) { gated(c); rename(c, "web") }, "vip_renamed", "web, which is now called www"},
		"a run's": {func(c *snapshot.Cluster) {
			reporttest.Everywhere(c, reporttest.RunGroup(model.Run{VIP: "web"}), "n1 n2 n3", "running")
			rename(c, "web")
		},
			"vip_renamed", "now called www"},
		"a follower's":              {func(c *snapshot.Cluster) { reporttest.Register(c, reporttest.Follower()); rename(c, "web") }, "no_destination vip_renamed", "now called www"},
		"a name that's gone":        {func(c *snapshot.Cluster) { gated(c); rename(c) }, "vip_unwatched unknown_vip", "which no node declares: the declared names are www"},
		"a rename on one host only": {func(c *snapshot.Cluster) { c.Nodes[2] = reporttest.Node("n3", "www=192.0.2.100") }, "no_holder", "VIP www: its address is held under the name web"},
		"one that a job keeps away from": {func(c *snapshot.Cluster) {
			reporttest.Everywhere(c, reporttest.Constrained("${attr.vip.mail.held}", "!=", "true"), "n1", "running")
		},
			"unknown_vip", "mail"},

		"a mistake in keepalived.conf": {unreadable(attribute.ListLastGood), "config_unreadable", "last good ones: line 3: a brace is missing"},
		"one from the start":           {unreadable(attribute.ListPartial), "config_unreadable", "may be missing: line 3"},
		"an unhealthy driver":          {func(c *snapshot.Cluster) { c.Nodes[2].Driver.Healthy = false }, "plugin_unhealthy", "node n3"},

		"no watcher on a backup":    {func(c *snapshot.Cluster) { c.Jobs[0].Nodes["id-n3"] = false }, "watcher_missing", "no watcher runs on n3"},
		"none on a drained one":     {func(c *snapshot.Cluster) { c.Jobs[0].Nodes["id-n3"], c.Nodes[2].Eligible = false, false }, "", ""},
		"none at all":               {func(c *snapshot.Cluster) { c.Jobs = nil; gated(c) }, "watcher_missing", "n1, n2, n3"},
		"none, and none needed":     {func(c *snapshot.Cluster) { c.Jobs = nil }, "", ""},
		"outside Nomad by a claim":  {func(c *snapshot.Cluster) { c.Jobs = nil; gated(c); reporttest.Claim(c, "n1", reporttest.LongAgo) }, "", ""},
		"outside Nomad by the flag": {func(c *snapshot.Cluster) { c.Jobs, c.ExternalWatchers = nil, true; gated(c) }, "", ""},

		"a drain that has just begun": {func(c *snapshot.Cluster) { gated(c); reporttest.Drain(c, 2, reporttest.JustNow) }, "", ""},
		"a drain that waits for us":   {func(c *snapshot.Cluster) { gated(c); reporttest.Drain(c, 2, reporttest.Now.Add(-3*time.Minute)) }, "drain_stalls", "node n3: its drain has waited over 2 minutes for job app"},
		"one that waits for others":   {func(c *snapshot.Cluster) { reporttest.Drain(c, 2, reporttest.LongAgo) }, "", ""},

		"a stop within its time":  {stopping(34*time.Second, ""), "", ""},
		"a stop that is overdue":  {stopping(35*time.Second, ""), "stop_overdue", "`nomad operator api /v1/client/allocation/on-n3/gc`"},
		"a long poststop task":    {stopping(time.Hour, "poststop"), "", ""},
		"a stop on a silent node": {func(c *snapshot.Cluster) { stopping(time.Hour, "")(c); c.Silent = map[string]bool{"id-n3": true} }, "", ""},

		"two nodes with one name": {func(c *snapshot.Cluster) { c.Nodes[2].Name = "n1" }, "duplicate_node_name", "id-n1, id-n3 are all called n1"},
		"a reinstalled node":      {func(c *snapshot.Cluster) { c.Nodes[2].Name, c.Nodes[2].Ready = "n1", false }, "", ""},

		"configured on every node": {func(c *snapshot.Cluster) {
			reporttest.Tell(c, 1, true, reporttest.LongAgo)
			reporttest.Tell(c, 2, true, reporttest.LongAgo)
		}, "split_brain", "the hosts' own network config"},
		"held without keepalived": {func(c *snapshot.Cluster) {
			maps.Copy(c.Nodes[2].Attributes, attribute.Of(reporttest.Reading(reporttest.WebSpec+"*")))
			reporttest.Stand(c, 2, func(s *vip.Standing) { s.Keepalived = vip.KeepalivedStopped })
		}, "split_brain", "keepalived on n3 is stopped, so the address is configured"},
		"a backup's own address": {func(c *snapshot.Cluster) {
			reporttest.Tell(c, 2, true, reporttest.LongAgo)
			c.Nodes[2].Advertised = "192.0.2.100:4646"
		},
			"split_brain vip_as_node_address", "it is n3's own address"},
		"that of a node without the VIP": {func(c *snapshot.Cluster) {
			c.Nodes[2] = reporttest.BareNode("n3")
			c.Nodes[2].Attributes["unique.network.ip-address"] = "192.0.2.100"
		}, "vip_as_node_address", "the address of n3 itself"},

		"a holder that has lost power": {func(c *snapshot.Cluster) {
			reporttest.Claim(c, "n1", reporttest.LongAgo)
			reporttest.Claim(c, "n2", reporttest.JustNow)
			c.Silent = map[string]bool{"id-n1": true}
		},
			"stale_node", "n1 stopped answering while it held it, and n2 has taken over"},
		"Nomad calls the holder down, and its claim lives": {func(c *snapshot.Cluster) {
			c.Nodes[0].Ready = false
			reporttest.Claim(c, "n1", reporttest.JustNow)
		}, "holder_silent", "its holder n1 does not answer"},
		"before any other has told": {func(c *snapshot.Cluster) { c.Silent = map[string]bool{"id-n1": true} }, "holder_silent", "its holder n1 does not answer"},
	} {
		cluster := reporttest.Candidates(3)
		c.change(&cluster)
		s := Judge(cluster)
		if got := fmt.Sprint(s.ProblemCodes); got != "["+c.want+"]" || !strings.Contains(s.said(), c.words) {
			t.Errorf("%s: got %s with %q, want %s with %q", name, got, s.said(), c.want, c.words)
		}
	}
}

func TestWithoutNomadTheClaimsGiveTheHolder(t *testing.T) {
	c := snapshot.Cluster{Now: reporttest.Now, NomadErr: errors.New("no leader")}
	reporttest.Claim(&c, "n1", reporttest.LongAgo)
	const want = `VIP  STATE  HOLDER  SINCE                          ADDRESSES    OTHER CANDIDATES
web  held   n1      2026-01-02T02:00:00Z (1h0m0s)  192.0.2.100  -

VIP  FAILOVER  TO  LAST MOVE
web  unknown   -   -

problem: this is by Consul alone, so nothing is known of backups and jobs: no leader
`
	if s := Judge(c); s.OK || s.Text(reporttest.Now, false) != want {
		t.Errorf("got\n%s", s.Text(reporttest.Now, false))
	}
}
