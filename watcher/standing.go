package watcher

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

var (
	standingDesc = prometheus.NewDesc("nomad_vip_standing",
		"Always 1. The labels say how this host stands as a candidate.", []string{"vip", "keepalived", "steering"}, nil)
	readyDesc = prometheus.NewDesc("nomad_vip_ready",
		"1 if this host could take the VIP and serve, 0 if not. Absent where that cannot be known.", []string{"vip"}, nil)
)

// standings shows what the plugin says of this host as a candidate, in the log and as metrics.
type standings struct {
	views     *latest.Value[share.View]
	snapshots *latest.Value[follow.Snapshot]
	log       hclog.Logger
	// planned counts the departures that an operator has caused, so that an alert can leave them out.
	planned *prometheus.CounterVec
}

// run logs each departure of a VIP with its cause.
func (s standings) run(ctx context.Context) {
	started := time.Now()
	var before map[string]vip.Standing
	for view := range s.views.All(ctx) {
		for name, now := range view.Standings {
			planned := s.planned.WithLabelValues(name)
			if last := before[name]; now.Left.After(started) && (!now.Left.Equal(last.Left) || now.Cause != last.Cause) {
				s.log.Info("vip left this node", "vip", name, "cause", string(now.Cause))
				if now.Cause.Planned() {
					planned.Inc()
				}
			}
		}
		before = view.Standings
	}
}

func (s standings) collect(out chan<- prometheus.Metric) {
	view, _ := s.views.Get()
	if view == nil || view.Reading.Unknown {
		return
	}
	snapshot, _ := s.snapshots.Get()
	for name, standing := range view.Standings {
		out <- prometheus.MustNewConstMetric(standingDesc, prometheus.GaugeValue, 1, name, string(standing.Keepalived), string(standing.Steering))
		if ready, known := follow.ReadyFor(name, standing, &view.Reading, snapshot); known {
			out <- prometheus.MustNewConstMetric(readyDesc, prometheus.GaugeValue, oneIf(ready), name)
		}
	}
}
