//go:build e2e

package chaos

import (
	"testing"
	"time"
)

func TestFixedSeriesOfFaults(t *testing.T) {
	t.Parallel()
	c := startCluster(t, layout{steering: true, followers: true})
	for _, names := range [][]string{
		{"VRRP partition"},
		{"keepalived.conf edited", "run's program killed", "node made ineligible"},
		{"address storm, and a move", "session destroyed", "plugin killed", "Consul's leader lost"},
		{"keepalived killed", "watcher killed", "key deleted", "Nomad agent killed", "plugin frozen"},
		{"power off", "keepalived.conf edited and reloaded"},
	} {
		var faults []fault
		for i, name := range names {
			faults = append(faults, fault{kind: kindNamed(name), at: time.Duration(i) * time.Second, lasts: 5 * time.Second, seed: uint64(i)})
		}
		c.play(faults...)
	}
	c.finish()
}
