package watcher

import (
	"context"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// clusterReader reads the other nodes and the deployments for the follower. It
// does so only while an allocation looks for a destination, so that an idle
// watcher's load on the servers does not grow with the cluster.
type clusterReader struct {
	details *nomadapi.NodeDetails
	health  *health
	changed chan struct{}
	// nodes is nil while nothing is read.
	nodes  *remote.Feed[[]decide.Node]
	halted *remote.Feed[map[decide.JobID]decide.Revision]
}

func newClusterReader(nomad *nomadapi.Client, h *health) *clusterReader {
	c := &clusterReader{details: &nomadapi.NodeDetails{Client: nomad}, health: h, changed: make(chan struct{}, 1)}
	c.halted = feed(h, c.changed, targetNomad, "list deployments", nomad.Halted)
	return c
}

// follow starts and stops the queries as a step asks.
func (c *clusterReader) follow(ctx context.Context, self string, step decide.Step) {
	groups := step.Seeking
	switch {
	case step.ReadCluster:
		c.stopNodes()
		c.nodes = feed(c.health, c.changed, targetNomad, "read other nodes", func(ctx context.Context, b remote.Block) ([]decide.Node, uint64, error) {
			return c.details.Destinations(ctx, self, groups, b)
		})
		c.nodes.Start(ctx)
		c.halted.Start(ctx)
	case len(groups) == 0:
		c.stopNodes()
		c.halted.Stop()
	}
}

func (c *clusterReader) stopNodes() {
	if c.nodes != nil {
		c.nodes.Stop()
		c.nodes = nil
	}
}

// value is nil unless both queries have an answer.
func (c *clusterReader) value() *decide.Cluster {
	if c.nodes == nil {
		return nil
	}
	nodes, halted := c.nodes.Value(), c.halted.Value()
	if nodes == nil || halted == nil {
		return nil
	}
	return &decide.Cluster{Nodes: *nodes, Halted: *halted}
}
