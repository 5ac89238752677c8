package status

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestAnOutageCountsFromTheFirstMove(t *testing.T) {
	ago := func(seconds time.Duration) time.Time { return reporttest.Now.Add(-seconds * time.Second) }
	moved := func(c *snapshot.Cluster, from, to int, at time.Time) {
		reporttest.Moved(c, from, to, at, vip.CauseFault)
	}
	// Each history ends with the VIP on n1, where it has just arrived.
	for name, c := range map[string]struct {
		history func(*snapshot.Cluster)
		want    decide.Progress
	}{
		"one move": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, reporttest.LongAgo)
			moved(c, 1, 0, ago(5))
		}, decide.Moving},
		"one move that only Consul knows of": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, reporttest.LongAgo)
			reporttest.Claim(c, "n1", ago(5))
		}, decide.Moving},
		"two moves with time to serve between": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, ago(40))
			moved(c, 1, 0, ago(5))
		}, decide.Moving},
		"two moves that began just now": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, ago(15))
			moved(c, 1, 0, ago(5))
		}, decide.Moving},
		"two moves that began too long ago": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, ago(28))
			moved(c, 1, 0, ago(5))
		}, decide.Stuck},
		"a long time with no holder": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, reporttest.LongAgo)
			moved(c, 1, 0, ago(5))
			reporttest.Stand(c, 1, func(s *vip.Standing) { s.Left = ago(300) })
		}, decide.Stuck},
	} {
		for way, allocate := range map[string]func(*snapshot.Cluster){
			"follow": func(c *snapshot.Cluster) { reporttest.Allocate(c, reporttest.Follower(), "n1", ago(1), "pending") },
			"standby": func(c *snapshot.Cluster) {
				reporttest.Allocate(c, reporttest.Standby(), "n1", ago(1), "dead", "pending")
			},
		} {
			cluster := reporttest.Candidates(2)
			c.history(&cluster)
			allocate(&cluster)
			if got := Judge(cluster).Jobs; len(got) != 1 || got[0].State != c.want {
				t.Errorf("after %s, the %s job is %+v, want %s", name, way, got, c.want)
			}
		}
	}
}
