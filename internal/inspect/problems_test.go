package inspect

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// rename makes every node call the VIP www, and tells whether they remember its old name.
func rename(c *Snapshot, formerNames ...string) {
	for i, n := range c.Nodes {
		r := reading("www=192.0.2.100" + map[bool]string{true: "*"}[n.VIPs()[0].Held])
		r.States[0].FormerNames = formerNames
		c.Nodes[i].Attributes, n.Report.VIPs = attribute.Of(r), map[string]hostreport.VIP{"www": n.Report.VIPs["web"]}
	}
}

func TestProblemsOfNamesAndNodes(t *testing.T) {
	unreadable := func(list string) func(*Snapshot) {
		return func(c *Snapshot) {
			c.Nodes[2].Attributes[attribute.List], c.Nodes[2].Driver.HealthDescription = list, "holds no VIP; line 3: a brace is missing"
		}
	}
	gated := func(c *Snapshot) {
		everywhere(c, standby(), "n2 n3", "running", "pending")
		allocate(c, standby(), "n1", longAgo, "dead", "running")
	}
	// stopping leaves an allocation with 10 s to stop, whose task of that hook still runs, on n3.
	stopping := func(ago time.Duration, hook string) func(*Snapshot) {
		return func(c *Snapshot) {
			g := follower()
			g.StopTime, g.Tasks = 10*time.Second, []model.Task{{Name: "task", Hook: hook}}
			allocate(c, g, "n3", longAgo, "running")
			a := &c.Allocations[len(c.Allocations)-1]
			a.Live, a.StoppingAt = false, now.Add(-ago)
		}
	}
	for name, c := range map[string]struct {
		change      func(*Snapshot)
		want, words string
	}{
		"a gate's VIP is renamed": {func(c *Snapshot) { gated(c); rename(c, "web") }, "vip_renamed", "web has been renamed to www"},
		"a run's": {func(c *Snapshot) {
			everywhere(c, runGroup(model.Run{VIP: "web"}), "n1 n2 n3", "running")
			rename(c, "web")
		},
			"vip_renamed", "renamed to www"},
		"a follower's": {func(c *Snapshot) { register(c, follower()); rename(c, "web") }, "vip_renamed no_destination", "renamed to www"},
		"a name that's gone": {func(c *Snapshot) {
			gated(c)
			rename(c)
			for i := range c.Nodes {
				says(c, i, verdict.VIPUnwatched, justNow)
			}
		}, "unknown_vip vip_unwatched", "the declared ones are www"},
		"a rename on one host only": {func(c *Snapshot) { c.Nodes[2] = node("n3", "www=192.0.2.100") }, "no_holder", "VIP www: its address is held under the name web"},
		"one that a job keeps away from": {func(c *Snapshot) {
			everywhere(c, constrained("${attr.vip.mail.held}", "!=", "true"), "n1", "running")
		},
			"unknown_vip", "mail"},

		"a mistake in keepalived.conf": {unreadable(attribute.ListLastGood), "config_unreadable", "last good ones: line 3: a brace is missing"},
		"one from the start":           {unreadable(attribute.ListPartial), "config_unreadable", "may be missing: line 3"},
		"an unhealthy driver":          {func(c *Snapshot) { c.Nodes[2].Driver.Healthy = false }, "plugin_unhealthy", "node n3"},

		"no watcher on a backup":    {func(c *Snapshot) { c.Jobs[0].Nodes["id-n3"] = false }, "watcher_missing", "no watcher runs on n3"},
		"none on a drained one":     {func(c *Snapshot) { c.Jobs[0].Nodes["id-n3"], c.Nodes[2].Eligible = false, false }, "", ""},
		"none at all":               {func(c *Snapshot) { c.Jobs = nil; gated(c) }, "watcher_missing", "n1, n2, n3"},
		"none, and none needed":     {func(c *Snapshot) { c.Jobs = nil }, "", ""},
		"outside Nomad by a claim":  {func(c *Snapshot) { c.Jobs = nil; gated(c); claim(c, "n1", longAgo) }, "", ""},
		"outside Nomad by the flag": {func(c *Snapshot) { c.Jobs, c.ExternalWatchers = nil, true; gated(c) }, "", ""},

		"a drain that has just begun": {func(c *Snapshot) { gated(c); drain(c, 2, justNow) }, "", ""},
		"a drain that waits for us":   {func(c *Snapshot) { gated(c); drain(c, 2, now.Add(-3*time.Minute)) }, "drain_stalls", "node n3: its drain has waited over 2 minutes for job app"},
		"one that waits for others":   {func(c *Snapshot) { drain(c, 2, longAgo) }, "", ""},

		"a stop within its time":  {stopping(34*time.Second, ""), "", ""},
		"a stop that is overdue":  {stopping(35*time.Second, ""), "stop_overdue", "`nomad operator api /v1/client/allocation/app-n3/gc`"},
		"a long poststop task":    {stopping(time.Hour, "poststop"), "", ""},
		"a stop on a silent node": {func(c *Snapshot) { stopping(time.Hour, "")(c); c.Silent = map[string]bool{"id-n3": true} }, "", ""},

		"two nodes with one name": {func(c *Snapshot) { c.Nodes[2].Name = "n1" }, "duplicate_node_name", "id-n1, id-n3 are all named n1"},
		"a reinstalled node":      {func(c *Snapshot) { c.Nodes[2].Name, c.Nodes[2].Ready = "n1", false }, "", ""},

		"configured on every node": {func(c *Snapshot) {
			tell(c, 1, true, longAgo)
			tell(c, 2, true, longAgo)
		}, "split_brain", "the hosts' own network config"},
		"held without keepalived": {func(c *Snapshot) {
			declare(&c.Nodes[2], webSpec+"*")
			stand(c, 2, func(s *vip.Standing) { s.Keepalived = vip.KeepalivedStopped })
		}, "split_brain", "keepalived on n3 is stopped, so the address is configured"},
		"a backup's own address": {func(c *Snapshot) {
			tell(c, 2, true, longAgo)
			c.Nodes[2].Advertised = "192.0.2.100:4646"
		},
			"vip_as_node_address split_brain", "it is n3's own address"},
		"that of a node without the VIP": {func(c *Snapshot) {
			c.Nodes[2] = bareNode("n3")
			c.Nodes[2].Attributes["unique.network.ip-address"] = "192.0.2.100"
		}, "vip_as_node_address", "the own address of n3"},

		"a holder that has lost power": {func(c *Snapshot) {
			claim(c, "n1", longAgo)
			claim(c, "n2", justNow)
			c.Silent = map[string]bool{"id-n1": true}
		},
			"stale_node", "n1 stopped answering while it held it, and n2 has taken over"},
		"Nomad calls the holder down, and its claim lives": {func(c *Snapshot) {
			c.Nodes[0].Ready = false
			claim(c, "n1", justNow)
		}, "holder_silent", "its holder n1 does not answer"},
		"before any other has told": {func(c *Snapshot) { c.Silent = map[string]bool{"id-n1": true} }, "holder_silent", "its holder n1 does not answer"},
	} {
		cluster := candidates(3)
		c.change(&cluster)
		s := cluster.Status()
		if got := fmt.Sprint(s.ProblemCodes); got != "["+c.want+"]" || !strings.Contains(s.said(), c.words) {
			t.Errorf("%s: got %s with %q, want %s with %q", name, got, s.said(), c.want, c.words)
		}
	}
}

func TestWithoutNomadTheClaimsGiveTheHolder(t *testing.T) {
	c := Snapshot{Now: now, NomadErr: errors.New("no leader")}
	claim(&c, "n1", longAgo)
	const want = `VIP  STATE  HOLDER  SINCE                          ADDRESSES    OTHER CANDIDATES
web  held   n1      2026-01-02T02:00:00Z (1h0m0s)  192.0.2.100  -

VIP  FAILOVER  TO  STEERING  LAST MOVE
web  unknown   -   -         -

problem: this is by Consul alone, so nothing is known of backups and jobs: no leader
`
	if s := c.Status(); s.OK || s.Text(now, false) != want {
		t.Errorf("got\n%s", s.Text(now, false))
	}
}
