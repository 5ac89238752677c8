package loop

import (
	"context"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// clusterReader reads the other nodes and the deployments for the follower. It
// does so only while an allocation looks for a destination, so that an idle
// watcher's load on the servers does not grow with the cluster.
type clusterReader struct {
	details *nomad.NodeDetails
	health  remote.Health
	changed chan struct{}
	nodes   *remote.Feed[[]model.Node]
	halted  *remote.Feed[map[model.JobID]model.Revision]
}

func newClusterReader(client *nomad.Client, h remote.Health) *clusterReader {
	c := &clusterReader{details: &nomad.NodeDetails{Client: client}, health: h, changed: make(chan struct{}, 1)}
	c.nodes, c.halted = &remote.Feed[[]model.Node]{}, remote.NewFeed(h, c.changed, "list deployments", client.Halted)
	return c
}

// follow starts and stops the queries as a step asks.
func (c *clusterReader) follow(ctx context.Context, self string, step follow.Step) {
	groups := step.Seeking
	switch {
	case step.ReadCluster:
		c.nodes.Stop()
		c.nodes = remote.NewFeed(c.health, c.changed, "read other nodes", func(ctx context.Context, b remote.Block) ([]model.Node, uint64, error) {
			return c.details.Destinations(ctx, self, groups, b)
		})
		c.nodes.Start(ctx)
		c.halted.Start(ctx)
	case len(groups) == 0:
		c.nodes.Stop()
		c.halted.Stop()
	}
}

// value is nil unless both queries have an answer.
func (c *clusterReader) value() *follow.Cluster {
	nodes, halted := c.nodes.Value(), c.halted.Value()
	if nodes == nil || halted == nil {
		return nil
	}
	return &follow.Cluster{Nodes: *nodes, Halted: *halted}
}
