package inspect

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func TestWhoHolds(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Snapshot)
		want   string
		ok     bool
	}{
		"at rest":                    {func(*Snapshot) {}, "held [n1]", true},
		"the old holder spoke first": {func(c *Snapshot) { tell(c, 0, false, justNow) }, "moving []", true},
		"the new holder spoke first": {func(c *Snapshot) { tell(c, 1, true, justNow) }, "moving [n1 n2]", true},
		"none for long":              {func(c *Snapshot) { tell(c, 0, false, longAgo) }, "no_holder []", false},
		"two for long":               {func(c *Snapshot) { tell(c, 1, true, longAgo) }, "split_brain [n1 n2]", false},
		"a clock far ahead":          {func(c *Snapshot) { tell(c, 1, true, now.Add(time.Hour)) }, "split_brain [n1 n2]", false},
		"true on a down node":        {func(c *Snapshot) { c.Nodes[0].Ready = false }, "no_holder []", false},
		"beside a live holder":       {func(c *Snapshot) { c.Nodes[0].Ready = false; tell(c, 1, true, longAgo) }, "stale_node [n2]", false},
		"a backup is down":           {func(c *Snapshot) { c.Nodes[1].Ready = false }, "held [n1]", false},

		"a claim ahead of Nomad": {func(c *Snapshot) { claim(c, "n2", justNow) }, "held [n2]", true},
		"two claims": {func(c *Snapshot) {
			claim(c, "n1", longAgo)
			claim(c, "n2", justNow)
		}, "split_brain [n1 n2]", false},
		"two claims in a handover": {func(c *Snapshot) {
			claim(c, "n1", longAgo)
			claim(c, "n2", now)
		}, "moving [n1 n2]", true},
		"a holder cut from Consul": {func(c *Snapshot) {
			tell(c, 1, true, longAgo)
			claim(c, "n2", longAgo)
		}, "split_brain [n1 n2]", false},
		"a dead watcher's claim": {func(c *Snapshot) {
			claim(c, "n1", longAgo)
			tell(c, 0, false, justNow)
			claim(c, "n2", justNow)
		}, "held [n2]", true},
		"a holder cut from Nomad": {func(c *Snapshot) { c.Nodes[0].Ready = false; claim(c, "n1", longAgo) }, "held [n1]", false},
		"a holder outside of Nomad": {func(c *Snapshot) {
			tell(c, 0, false, longAgo)
			claim(c, "lb", longAgo)
		}, "held [lb]", true},
		"a holder that has just lost power": {func(c *Snapshot) {
			claim(c, "n1", longAgo)
			claim(c, "n2", justNow)
			c.Silent = map[string]bool{"id-n1": true}
		}, "stale_node [n2]", false},
		"the same, with no Consul": {func(c *Snapshot) {
			tell(c, 1, true, longAgo)
			c.Silent = map[string]bool{"id-n1": true}
		}, "stale_node [n2]", false},
		"the same, and nobody takes over": {func(c *Snapshot) { c.Silent = map[string]bool{"id-n1": true} }, "held [n1]", false},
		"a claim that outlives a dead host's": {func(c *Snapshot) {
			claim(c, "n1", longAgo)
			claim(c, "n2", now.Add(-time.Minute))
			c.Nodes[0].Ready = false
		}, "split_brain [n1 n2]", false},
		"none for long, while keepalived keeps restarting": {func(c *Snapshot) {
			tell(c, 0, false, justNow)
			stand(c, 0, func(s *vip.Standing) { s.Left = longAgo })
			stand(c, 1, func(*vip.Standing) {})
		}, "no_holder []", false},
		"claims that no watcher made": {func(c *Snapshot) {
			claim(c, "n2", justNow)
			claims := c.Records["web"].Claims
			claims["n2"], claims["n3"] = holderkey.Key{Value: claims["n2"].Value}, holderkey.Key{Session: "s", Value: "{}"}
		}, "held [n1]", true},

		"by meta": {func(c *Snapshot) {
			c.Nodes[0] = bareNode("n1")
			c.Nodes[0].Meta = attribute.Of(reading(webSpec + "*"))
		}, "held [n1]", true},
		"by device": {func(c *Snapshot) {
			c.Nodes[0] = bareNode("n1")
			c.Nodes[0].Declared, c.Nodes[0].Devices = reading(webSpec).VIPs(), map[string]bool{"web": true}
		}, "held [n1]", true},
		"attributes beat stale meta": {func(c *Snapshot) {
			c.Nodes[1].Meta = attribute.Of(reading(webSpec + "*"))
		}, "held [n1]", true},
	} {
		cluster := healthy()
		c.change(&cluster)
		s := cluster.Status()
		if got := fmt.Sprint(s.VIPs[0].State, " ", s.VIPs[0].Holders); got != c.want || s.OK != c.ok {
			t.Errorf("%s: got %s and ok %t, want %s and %t", name, got, s.OK, c.want, c.ok)
		}
	}
}

func TestAClusterWithoutVIPsIsAProblem(t *testing.T) {
	if s := (Snapshot{Now: now}).Status(); s.OK || !strings.Contains(s.Problems[0], "no ready node declares a VIP") {
		t.Errorf("got %+v", s)
	}
}

func TestAWrongHolderKeyIsNoted(t *testing.T) {
	c := candidates(2)
	claim(&c, "n1", longAgo)
	if s := c.Status(); len(s.Notes) > 0 {
		t.Errorf("with the right key the notes are %q", s.Notes)
	}
	record := c.Records["web"]
	record.Holder.Value = "n2"
	c.Records["web"] = record
	if s := c.Status(); fmt.Sprint(s.Notes) != "[Consul's holder key for web names n2, not n1]" {
		t.Errorf("the notes are %q", s.Notes)
	}
}
