// Package follow decides which of a node's allocations to stop or restart so that they
// follow its VIPs. It works on plain values, does no I/O and reads no clock.
package follow

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// World is what is known about one node at one moment.
type World struct {
	Now time.Time
	// Kernel is what the node itself sees.
	Kernel *vip.Reading
	// Node is the servers' view of it, which lags by 5 to 10 seconds.
	Node        model.Node
	Allocations []model.Allocation
	// Cluster is nil until it has been read. Only a Decision with NeedsCluster
	// depends on it.
	Cluster *Cluster
}

// Cluster is what decides whether a stopped allocation would be placed again.
type Cluster struct {
	Nodes []model.Node
	// Halted has the jobs whose latest deployment is failed or paused.
	Halted map[model.JobID]model.Revision
}
