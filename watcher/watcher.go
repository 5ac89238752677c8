// Package watcher is the daemon behind `nomad-vip watch`.
//
// A monitor reads the kernel. Three loops act on its readings, and fail and
// retry apart from each other: one publishes to Consul, one makes this node's
// allocations follow, and one writes node meta.
package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/nomadvip/nomad-vip/internal/consulkv"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
)

// Config is the watcher's flags, parsed. It is for cmd/nomad-vip only.
type Config struct {
	// Source is nil to take the VIPs from the node's attributes.
	Source monitor.Source
	// Nomad and Consul are nil when turned off.
	Nomad  *nomadapi.Client
	Consul *consulkv.Store
	// NodeID and NodeName are asked of Nomad when empty.
	NodeID, NodeName string
	// StateFile, if set, keeps the VIPs across a restart.
	StateFile   string
	HTTPAddress string
	NodeMeta    bool
	DryRun      bool
	Version     string
	Log         hclog.Logger
}

// identity is who the keys say holds a VIP.
type identity struct{ id, name string }

type watcher struct {
	Config
	declared *latest.Value[vip.Declaration]
	readings *latest.Value[vip.Reading]
	identity latest.Value[identity]
	metrics  *metrics
	health   *health
}

// Run returns when ctx ends, or at once if it cannot listen. It leaves its keys
// in Consul, for a successor to adopt or to expire with the session.
func Run(ctx context.Context, config Config) error {
	w := &watcher{Config: config}
	view := monitor.New(monitor.Config{
		Source: cmp.Or[monitor.Source](w.Source, learnt{}), StateFile: w.StateFile, ReadOnly: w.DryRun, OnRead: w.noteRead, Log: w.Log,
	})
	w.declared, w.readings = &view.Declared, &view.Readings
	w.metrics = newMetrics(config.Version, w.readings)
	w.health = newHealth(config.Log, w.metrics)

	loops, ctx := errgroup.WithContext(ctx)
	start := func(loop func(context.Context)) {
		loops.Go(func() error { loop(ctx); return nil })
	}
	if w.HTTPAddress != "" {
		listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", w.HTTPAddress)
		if err != nil {
			return fmt.Errorf("%w: give another -http-address, or an empty one", err)
		}
		loops.Go(func() error { return w.serve(ctx, listener) })
	}
	w.Log.Info("watching", "version", w.Version, "nomad", w.Nomad != nil, "consul", w.Consul != nil, "dry_run", w.DryRun)

	start(view.Run)
	start(w.metrics.countTransitions)
	if w.Nomad == nil || w.NodeName != "" {
		w.identify(w.NodeID, "")
	}
	if w.Nomad != nil {
		start(w.follow)
	}
	if w.Consul != nil {
		start(w.publish)
	}
	if w.NodeMeta {
		start(w.writeMeta)
	}
	return loops.Wait()
}

// noteRead is told of each read of the kernel, which also follows each change to
// the declaration. The monitor and the source do their own logging.
func (w *watcher) noteRead(declared vip.Declaration, err error) {
	w.health.beat("monitor")
	w.health.record(targetKernel, "read", err)
	if declared.Problem != "" {
		w.health.record(targetConf, "read", errors.New(declared.Problem))
	} else if declared.FromKeepalived() {
		w.health.record(targetConf, "read", nil)
	}
}

// name is the node's name by the flag, else by Nomad, else as Nomad would choose it.
func (w *watcher) name(byNomad string) string {
	host, _ := os.Hostname()
	return cmp.Or(w.NodeName, byNomad, host)
}

func (w *watcher) identify(id, byNomad string) {
	self := identity{id, w.name(byNomad)}
	if last, _ := w.identity.Get(); last == nil || *last != self {
		w.identity.Set(self)
	}
}

// findNode returns the node's ID, or "" once ctx has ended.
func (w *watcher) findNode(ctx context.Context) string {
	id := w.NodeID
	for retry := remote.Retry(0); id == ""; retry = remote.Retry(retry) {
		var err error
		id, err = w.Nomad.LocalNodeID(ctx, w.name(""))
		w.health.reporter(targetNomad, "find this node")(err)
		if err != nil && !remote.Pause(ctx, retry) {
			break
		}
	}
	return id
}

// learnt is the source of a watcher that learns its VIPs from the node's attributes.
type learnt struct{}

func (learnt) Follow(_ context.Context, earlier vip.Declaration, declared *latest.Value[vip.Declaration], _ hclog.Logger) {
	if last, _ := declared.Get(); last == nil && len(earlier.VIPs) > 0 {
		declared.Set(vip.Declaration{VIPs: earlier.VIPs})
	}
}

// learn takes from the servers' view of the node what no flag has given.
func (w *watcher) learn(node nomadapi.Node) {
	w.identify(node.ID, node.Name)
	if w.Source != nil {
		return
	}
	last, _ := w.declared.Get()
	var err error
	if last == nil && !node.HasDeclared {
		err = errNoVIPs
	}
	w.health.reporter(targetNomad, "learn the vips")(err)
	if !node.HasDeclared || last != nil && reflect.DeepEqual(last.VIPs, node.Declared) {
		return
	}
	w.declared.Set(vip.Declaration{VIPs: node.Declared})
}

var errNoVIPs = errors.New("this node's attributes name no VIP: load the plugin, or give the watcher -vip or -keepalived-conf")
