//go:build e2e || chaos

// Package primary lays faults on the shipped Redis and PostgreSQL jobs, with Nomad's ACLs on and 20 ms
// between the hosts, and checks that no acknowledged write is lost and that there is never a second primary.
// `make e2e` lays each fault once. `make chaos` draws them from a seed, and makes fifty handovers of each kind.
package primary

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/database"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestMain(m *testing.M) { lab.PacedMain(m.Run) }

type cluster struct {
	*database.Cluster
	t *testing.T
}

func start(t *testing.T, kind database.Kind, config lab.Config, vars ...string) cluster {
	t.Parallel()
	config.Delay = 20 * time.Millisecond
	return cluster{database.Start(t, kind, config, vars...), t}
}

func eachKind(t *testing.T, run func(*testing.T, database.Kind)) {
	t.Parallel()
	for _, kind := range []database.Kind{database.Redis, database.Postgres} {
		t.Run(kind.Name, func(t *testing.T) { run(t, kind) })
	}
}

// lay lays each fault on a settled cluster, and checks the writes once it has settled again.
func (c cluster) lay(faults ...fault) {
	for _, f := range faults {
		primary := c.AwaitSettled()
		c.Note("--- " + f.name + ", with the primary on " + primary.Name)
		began := time.Now()
		f.lay(c, primary)
		c.AwaitSettled()
		c.MustHaveAll()
		c.t.Logf("%s: %s without a write at most; %d writes so far", f.name, c.LongestGap(began).Round(time.Millisecond), c.Written())
	}
}
