package inspect

import (
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestTheLastMove(t *testing.T) {
	minuteAgo := now.Add(-time.Minute)
	for name, c := range map[string]struct {
		change func(*Snapshot)
		want   string
	}{
		"none is known":     {func(*Snapshot) {}, ""},
		"the first arrival": {func(c *Snapshot) { arrived(c, 0, longAgo) }, "1h0m0s ago to n1"},
		"the newer of two": {func(c *Snapshot) {
			moved(c, 0, 1, longAgo, vip.CauseCrash)
			moved(c, 1, 2, minuteAgo, vip.CauseRequest)
		},
			"1m0s ago from n2 to n3 (request)"},
		"to nowhere": {func(c *Snapshot) { left(c, 0, minuteAgo, vip.CauseKeepalivedGone) }, "1m0s ago from n1 to no host (keepalived gone)"},
		"from a host that lost power": {func(c *Snapshot) {
			moved(c, 1, 0, longAgo, vip.CauseDrain)
			c.Nodes[0].Ready = false
			arrived(c, 1, minuteAgo)
		}, "1m0s ago from n1 to n2 (node down)"},
		"from one that has rebooted since": {func(c *Snapshot) {
			moved(c, 1, 0, longAgo, vip.CauseDrain)
			tell(c, 0, false, justNow)
			arrived(c, 1, minuteAgo)
		}, "1m0s ago to n2"},
		"past one that has long been down": {func(c *Snapshot) {
			c.Nodes[0].Ready = false
			moved(c, 1, 2, minuteAgo, vip.CauseUpdate)
		}, "1m0s ago from n2 to n3 (update)"},
		"down with it, and nobody took over": {func(c *Snapshot) {
			moved(c, 1, 0, longAgo, vip.CauseDrain)
			c.Nodes[0].Ready = false
		}, ""},
		"back to the same host": {func(c *Snapshot) { moved(c, 0, 0, minuteAgo, vip.CauseCrash) }, "1m0s ago to n1 (crash)"},
		"only Consul knows yet": {func(c *Snapshot) {
			moved(c, 1, 0, longAgo, vip.CauseDrain)
			claim(c, "n2", justNow)
		}, "2s ago from n1 to n2"},
		"a new watcher's claim is no move": {func(c *Snapshot) {
			moved(c, 1, 0, longAgo, vip.CauseDrain)
			claim(c, "n1", justNow)
		},
			"1h0m0s ago from n2 to n1 (drain)"},
	} {
		cluster := candidates(3)
		c.change(&cluster)
		if got := cluster.Status().VIPs[0].failoverRow(now).Cells[4]; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestFlapping(t *testing.T) {
	for _, c := range []struct {
		hosts, moves int
		apart, quiet time.Duration
		cause        vip.Cause
		want         bool
	}{
		{2, 7, 10 * time.Second, 0, vip.CauseCrash, true},
		{3, 10, 10 * time.Second, 0, vip.CauseUnknown, true},
		{2, 12, 10 * time.Second, 0, vip.CauseUpdate, false},
		{2, 7, 10 * time.Second, 4 * time.Minute, vip.CauseCrash, false}, // it has stopped
		{2, 7, time.Hour, 0, vip.CauseCrash, false},
		{2, 12, 10 * time.Second, 0, vip.CauseRequest, false},
		{2, 4, 10 * time.Second, 0, vip.CauseFault, false}, // there and back by hand, twice
	} {
		cluster := candidates(c.hosts)
		for i := range c.moves {
			moved(&cluster, i%c.hosts, (i+1)%c.hosts, now.Add(-c.quiet-time.Duration(c.moves-i)*c.apart), c.cause)
		}
		if s := cluster.Status(); slices.Contains(s.ProblemCodes, "flapping") != c.want || s.OK == c.want {
			t.Errorf("%+v: got %q", c, s.Problems)
		}
	}
}

func TestPreemptionAfterAPlannedMoveIsNoFlapping(t *testing.T) {
	cluster := candidates(2)
	for i := range 12 {
		moved(&cluster, i%2, 1-i%2, now.Add(time.Duration(i-12)*10*time.Second), []vip.Cause{vip.CauseUpdate, vip.CauseUnknown}[i%2])
	}
	if s := cluster.Status(); !s.OK {
		t.Error(s.Problems)
	}
}
