//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/database"
	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/lease"
)

// plannedMoves returns how long each `move` kept a client from writing.
func plannedMoves(c *database.Cluster) (outages samples) {
	for range handovers {
		to := c.Other(c.Holder())
		c.Await("a failover to be ready", func() error { return lab.Equal(to.TrackValue("web"), "1") })
		time.Sleep(time.Second) // keepalived takes over promptly only once it has heard the master
		outages = append(outages, c.Outage(func() { c.N1.Sh("nomad-vip move web " + to.Name) }))
		c.Must(lab.Equal(c.Holder(), to))
	}
	return outages
}

func TestLease(t *testing.T) {
	var without samples
	if !t.Run("without", func(t *testing.T) {
		// With only -promote and -demote.
		c := database.New(t, database.Redis, lab.Config{})
		c.StartWriters()
		job := c.Job()
		config := job.TaskGroups[0].Tasks[1].Config
		args := config["args"].([]any)
		for _, flag := range []any{"-state-dir", "-ready", "-release"} {
			i := slices.Index(args, flag)
			args = slices.Delete(args, i, i+2)
		}
		config["args"] = slices.Insert(args, 1, "-lease=0")
		c.Submit(job)
		c.AwaitWrite()
		c.SettleOn(c.Holder())
		without = plannedMoves(c)
		row("Redis takes no write in a `move`: with no lease", without.String())
	}) {
		return
	}

	c := database.Start(t, database.Redis, lab.Config{})
	time.Sleep(attributesSettle)
	before := raftIndex(c.Lab)
	time.Sleep(time.Minute)
	row("an idle minute with one lease", fmt.Sprintf("%.0f Raft entries, with Nomad's own barrier", raftIndex(c.Lab)-before))

	with := plannedMoves(c)
	c.MustHaveAll()
	row("Redis takes no write in a `move`: with a lease", with.String())
	target(t, "what the lease adds to the median", millis(with.median()-without.median()), 100, " ms")

	var replaced samples
	for range 5 {
		primary := c.AwaitSettled()
		replaced = append(replaced, c.Outage(primary.PowerOff))
		primary.PowerOn()
	}
	row("Redis takes no write after its primary's power cut", replaced.String())
	target(t, "the slowest of those", slices.Max(replaced).Seconds(), (lease.Default + 2*time.Second).Seconds(), " s")
}
