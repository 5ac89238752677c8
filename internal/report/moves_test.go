package report

import (
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestTheLastMove(t *testing.T) {
	minuteAgo := now.Add(-time.Minute)
	for name, c := range map[string]struct {
		change func(*Cluster)
		want   string
	}{
		"none is known":     {func(*Cluster) {}, ""},
		"the first arrival": {func(c *Cluster) { c.arrived(0, longAgo) }, "1h0m0s ago to n1"},
		"the newer of two": {func(c *Cluster) { c.moved(0, 1, longAgo, vip.CauseCrash); c.moved(1, 2, minuteAgo, vip.CauseRequest) },
			"1m0s ago from n2 to n3 (request)"},
		"to nowhere": {func(c *Cluster) {
			c.tell(0, false, minuteAgo)
			c.stand(0, func(s *vip.Standing) { s.Left, s.Cause = minuteAgo, vip.CauseKeepalivedGone })
		}, "1m0s ago from n1 to no host (keepalived gone)"},
		"from a host that lost power": {func(c *Cluster) {
			c.moved(1, 0, longAgo, vip.CauseDrain)
			c.Nodes[0].Ready = false
			c.arrived(1, minuteAgo)
		}, "1m0s ago from n1 to n2 (node down)"},
		"from one that has rebooted since": {func(c *Cluster) {
			c.moved(1, 0, longAgo, vip.CauseDrain)
			c.tell(0, false, justNow)
			c.arrived(1, minuteAgo)
		}, "1m0s ago to n2"},
		"past one that has long been down": {func(c *Cluster) {
			c.Nodes[0].Ready = false
			c.moved(1, 2, minuteAgo, vip.CauseUpdate)
		}, "1m0s ago from n2 to n3 (update)"},
		"down with it, and nobody took over": {func(c *Cluster) { c.moved(1, 0, longAgo, vip.CauseDrain); c.Nodes[0].Ready = false }, ""},
		"only Consul knows yet":              {func(c *Cluster) { c.moved(1, 0, longAgo, vip.CauseDrain); c.claim("n2", justNow) }, "2s ago from n1 to n2"},
		"a new watcher's claim is no move": {func(c *Cluster) { c.moved(1, 0, longAgo, vip.CauseDrain); c.claim("n1", justNow) },
			"1h0m0s ago from n2 to n1 (drain)"},
	} {
		cluster := candidates(3)
		c.change(&cluster)
		if got := Judge(cluster).VIPs[0].failoverRow(now).cells[3]; got != c.want {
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
		{2, 7, time.Minute, 0, vip.CauseUpdate, true},
		{2, 7, 10 * time.Second, 4 * time.Minute, vip.CauseCrash, false}, // it has stopped
		{2, 7, time.Hour, 0, vip.CauseCrash, false},
		{2, 12, 10 * time.Second, 0, vip.CauseRequest, false},
		{2, 4, 10 * time.Second, 0, vip.CauseFault, false},  // there and back by hand, twice
		{3, 6, 10 * time.Second, 0, vip.CauseUpdate, false}, // an update and its rollback
	} {
		cluster := candidates(c.hosts)
		for i := range c.moves {
			cluster.moved(i%c.hosts, (i+1)%c.hosts, now.Add(-c.quiet-time.Duration(c.moves-i)*c.apart), c.cause)
		}
		if s := Judge(cluster); slices.Contains(s.ProblemCodes, ProblemFlapping) != c.want || s.OK == c.want {
			t.Errorf("%+v: got %q", c, s.Problems)
		}
	}
}
