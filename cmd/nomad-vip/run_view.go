package main

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/supervise"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// connectView gives config a view of this host's VIPs that stays current until
// ctx ends. It logs nothing, since stderr belongs to the user's program.
func connectView(ctx context.Context, config *supervise.Config, settings vip.Settings, steer bool) error { //nolint:revive,unparam // steering needs a share task
	source, err := vip.NewSource(settings)
	if err != nil {
		return err
	}
	config.Readings = &latest.Value[vip.Reading]{}
	monitor := &vip.Monitor{Declared: &latest.Value[vip.Declaration]{}, Readings: config.Readings, Log: hclog.NewNullLogger()}
	go source.Follow(ctx, monitor.Declared, nil, monitor.Log)
	go monitor.Run(ctx)
	return nil
}
