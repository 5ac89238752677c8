// Package watcher is the daemon behind `nomad-vip watch`.
//
// Data runs one way. A source says which VIPs to watch, and a monitor reads them
// from the kernel. One loop reads this node and its allocations from Nomad. The
// other loops use what those two write, and fail and retry apart from each other:
// one makes allocations follow, one reports the jobs that then run nowhere, one
// publishes to Consul, one writes node meta, one advises the plugin's steering, and
// two pass on the host's report.
package watcher

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/follow/loop"
	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/hostreport/relay"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering/advise"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
)

// Config is the watcher's flags, parsed. It is for cmd/nomad-vip only.
type Config struct {
	// Source is nil to take the VIPs from the node's attributes.
	Source monitor.Source
	// Plugin is nil unless the allocation has a share task.
	Plugin *share.Client
	// Namespace is the watcher's own.
	Namespace string
	// Nomad and Consul are nil when turned off.
	Nomad  *nomad.Client
	Consul *holderkey.Store
	// NodeID and NodeName are asked of Nomad when empty.
	NodeID, NodeName string
	// StateFile, if set, keeps the VIPs across a restart.
	StateFile string
	// HTTPAddress and CheckAddress serve the same routes. Each may be empty.
	HTTPAddress, CheckAddress string
	NodeMeta                  bool
	DryRun                    bool
	Version                   string
	Log                       hclog.Logger
}

// watcher wires the loops together. Each value has one writer, and no loop sees this struct.
type watcher struct {
	Config
	nodeID    latest.Value[string]
	node      latest.Value[nomad.Node]
	readings  *latest.Value[vip.Reading]
	snapshots latest.Value[follow.Snapshot]
	identity  latest.Value[holderkey.Identity]
	// verdicts are on the allocations here, and unplaced on the groups that have left and run nowhere.
	verdicts, unplaced latest.Value[[]decision.Decision]
	metrics            *metrics
	health             *health
}

// Run returns when ctx ends, or at once if it cannot listen. It leaves its keys
// in Consul, for a successor to adopt.
func Run(ctx context.Context, config Config) error {
	view := monitor.New(monitor.Config{Source: config.Source, StateFile: config.StateFile, ReadOnly: config.DryRun, Log: config.Log})
	w := newWatcher(config, &view.Readings)
	view.OnRead = w.health.noteRead
	if view.Source == nil {
		view.Source = attributeSource{nodes: &w.node, health: w.health}
	}

	loops, ctx := errgroup.WithContext(ctx)
	start := func(run func(context.Context)) {
		loops.Go(func() error { run(ctx); return nil })
	}
	for flag, address := range map[string]string{"-http-address": w.HTTPAddress, "-check-address": w.CheckAddress} {
		if address == "" {
			continue
		}
		listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
		if err != nil {
			return fmt.Errorf("%w: give another %s, or an empty one", err, flag)
		}
		loops.Go(func() error { return serve(ctx, listener, routes(w.readings, w.health, w.metrics)) })
	}
	w.Log.Info("watching", "version", w.Version, "nomad", w.Nomad != nil, "consul", w.Consul != nil, "dry_run", w.DryRun)

	start(view.Run)
	start(w.metrics.countTransitions)
	if w.Nomad != nil {
		start(w.findNode)
		start(w.withNodeID(w.nodeReader().Run))
		start(w.follower().Run)
		start(w.unplacedTracker().Run)
	}
	if w.Plugin != nil {
		shown := standings{views: &w.Plugin.Views, snapshots: &w.snapshots, log: w.Log}
		shown.planned = prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "nomad_vip_planned_departures_total", Help: "Times that the VIP left this host for a move, a drain or an update.",
		}, []string{"vip"})
		w.metrics.registry.MustRegister(prometheus.CollectorFunc(shown.collect), shown.planned)
		start(shown.run)
	}
	if w.Plugin != nil && w.Nomad != nil && !w.DryRun {
		p, health := w.Plugin, w.health.of(targetNomad)
		adviser := &advise.Adviser{Nomad: w.Nomad, Namespace: w.Namespace, Views: &p.Views, Tell: p.Tell, Health: health, Log: w.Log}
		reports := &relay.Relay{
			Nomad: w.Nomad, Namespace: w.Namespace, Views: &p.Views, Tell: p.Tell, Health: health, Log: w.Log,
			Snapshots: &w.snapshots, Verdicts: &w.verdicts,
		}
		start(w.withNodeID(adviser.Run))
		start(reports.TellVerdicts)
		start(w.withNodeID(reports.WriteVariable))
	}
	if w.Consul != nil {
		start(w.publisher().Run)
	}
	if w.NodeMeta {
		start(w.metaWriter().run)
	}
	return loops.Wait()
}

func newWatcher(config Config, readings *latest.Value[vip.Reading]) *watcher {
	w := &watcher{Config: config, readings: readings}
	w.metrics = newMetrics(config.Version, readings, &w.verdicts, &w.unplaced)
	if config.Plugin != nil {
		w.metrics.views = &config.Plugin.Views
	}
	w.health = newHealth(config.Log, w.metrics)
	return w
}

// findNode asks the agent which node it is, unless a flag says.
func (w *watcher) findNode(ctx context.Context) {
	id, report := w.NodeID, w.health.reporter(targetNomad, "find this node")
	for retry := time.Duration(0); id == "" && remote.Pause(ctx, retry); retry = remote.Retry(retry) {
		var err error
		id, err = w.Nomad.LocalNodeID(ctx, orHostName(w.NodeName))
		report(err)
	}
	if id != "" {
		w.nodeID.Set(id)
	}
}

// withNodeID holds a loop back until the node's ID is known.
func (w *watcher) withNodeID(run func(ctx context.Context, nodeID string)) func(context.Context) {
	return func(ctx context.Context) {
		if id, err := w.nodeID.Wait(ctx); err == nil {
			run(ctx, *id)
		}
	}
}

func (w *watcher) identify(id, name string) {
	self := holderkey.Identity{ID: id, Name: name}
	if last, _ := w.identity.Get(); last == nil || *last != self {
		w.identity.Set(self)
	}
}

// orHostName returns name, or else the one that Nomad would give the node.
func orHostName(name string) string {
	host, _ := os.Hostname()
	return cmp.Or(name, host)
}

func (w *watcher) nodeReader() *loop.NodeReader {
	return &loop.NodeReader{
		Nomad: w.Nomad, Name: w.NodeName, Readings: w.readings, Health: w.health.of(targetNomad), Log: w.Log,
		Nodes: &w.node, Snapshots: &w.snapshots, Identify: w.identify,
	}
}

func (w *watcher) follower() *loop.Follower {
	return &loop.Follower{
		Nomad: w.Nomad, Readings: w.readings, Snapshots: &w.snapshots, Health: w.health.of(targetNomad), Log: w.Log, DryRun: w.DryRun,
		Verdicts: &w.verdicts, OnAction: w.metrics.countMove, OnSkip: w.metrics.countSkip,
	}
}

func (w *watcher) unplacedTracker() *loop.UnplacedTracker {
	return &loop.UnplacedTracker{Nomad: w.Nomad, Snapshots: &w.snapshots, Health: w.health.of(targetNomad), Log: w.Log, Verdicts: &w.unplaced}
}

func (w *watcher) publisher() *holderkey.Publisher {
	return &holderkey.Publisher{
		Consul: w.Consul, Readings: w.readings, Identity: &w.identity, Health: w.health.of(targetConsul), Log: w.Log, DryRun: w.DryRun,
		ByFlags: holderkey.Identity{ID: w.NodeID, Name: orHostName(w.NodeName)}, AwaitsName: w.Nomad != nil && w.NodeName == "",
		OnRecords: w.metrics.setClaims, OnGain: w.metrics.timeGain,
	}
}

func (w *watcher) metaWriter() *metaWriter {
	return &metaWriter{nomad: w.Nomad, readings: w.readings, health: w.health, log: w.Log, dryRun: w.DryRun}
}
