package status

import (
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestTheLastMove(t *testing.T) {
	minuteAgo := reporttest.Now.Add(-time.Minute)
	for name, c := range map[string]struct {
		change func(*snapshot.Cluster)
		want   string
	}{
		"none is known":     {func(*snapshot.Cluster) {}, ""},
		"the first arrival": {func(c *snapshot.Cluster) { reporttest.Arrived(c, 0, reporttest.LongAgo) }, "1h0m0s ago to n1"},
		"the newer of two": {func(c *snapshot.Cluster) {
			reporttest.Moved(c, 0, 1, reporttest.LongAgo, vip.CauseCrash)
			reporttest.Moved(c, 1, 2, minuteAgo, vip.CauseRequest)
		},
			"1m0s ago from n2 to n3 (request)"},
		"to nowhere": {func(c *snapshot.Cluster) {
			reporttest.Tell(c, 0, false, minuteAgo)
			reporttest.Stand(c, 0, func(s *vip.Standing) { s.Left, s.Cause = minuteAgo, vip.CauseKeepalivedGone })
		}, "1m0s ago from n1 to no host (keepalived gone)"},
		"from a host that lost power": {func(c *snapshot.Cluster) {
			reporttest.Moved(c, 1, 0, reporttest.LongAgo, vip.CauseDrain)
			c.Nodes[0].Ready = false
			reporttest.Arrived(c, 1, minuteAgo)
		}, "1m0s ago from n1 to n2 (node down)"},
		"from one that has rebooted since": {func(c *snapshot.Cluster) {
			reporttest.Moved(c, 1, 0, reporttest.LongAgo, vip.CauseDrain)
			reporttest.Tell(c, 0, false, reporttest.JustNow)
			reporttest.Arrived(c, 1, minuteAgo)
		}, "1m0s ago to n2"},
		"past one that has long been down": {func(c *snapshot.Cluster) {
			c.Nodes[0].Ready = false
			reporttest.Moved(c, 1, 2, minuteAgo, vip.CauseUpdate)
		}, "1m0s ago from n2 to n3 (update)"},
		"down with it, and nobody took over": {func(c *snapshot.Cluster) {
			reporttest.Moved(c, 1, 0, reporttest.LongAgo, vip.CauseDrain)
			c.Nodes[0].Ready = false
		}, ""},
		"only Consul knows yet": {func(c *snapshot.Cluster) {
			reporttest.Moved(c, 1, 0, reporttest.LongAgo, vip.CauseDrain)
			reporttest.Claim(c, "n2", reporttest.JustNow)
		}, "2s ago from n1 to n2"},
		"a new watcher's claim is no move": {func(c *snapshot.Cluster) {
			reporttest.Moved(c, 1, 0, reporttest.LongAgo, vip.CauseDrain)
			reporttest.Claim(c, "n1", reporttest.JustNow)
		},
			"1h0m0s ago from n2 to n1 (drain)"},
	} {
		cluster := reporttest.Candidates(3)
		c.change(&cluster)
		if got := Judge(cluster).VIPs[0].failoverRow(reporttest.Now).Cells[3]; got != c.want {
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
		cluster := reporttest.Candidates(c.hosts)
		for i := range c.moves {
			reporttest.Moved(&cluster, i%c.hosts, (i+1)%c.hosts, reporttest.Now.Add(-c.quiet-time.Duration(c.moves-i)*c.apart), c.cause)
		}
		if s := Judge(cluster); slices.Contains(s.ProblemCodes, ProblemFlapping) != c.want || s.OK == c.want {
			t.Errorf("%+v: got %q", c, s.Problems)
		}
	}
}
