package plugin

import (
	"context"
	"os"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nomadvip/nomad-vip/internal/cleanup"
	"github.com/nomadvip/nomad-vip/internal/hostreport/collect"
	"github.com/nomadvip/nomad-vip/internal/steering/control"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
	"github.com/nomadvip/nomad-vip/internal/vip/saved"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// host is the loops that know this host.
type host struct {
	monitor *monitor.Monitor
	// These run only in the driver.
	steering *control.Controller
	reporter *collect.Collector
	cleaner  *cleanup.Cleaner
}

// newHost takes the kind of plugin, and a function that gives the path of each file that it keeps.
func newHost(kind string, path func(name string) string, log hclog.Logger) *host {
	m := monitor.New(monitor.Config{StateFile: path(kind), Log: log})
	steering := control.New(&m.Readings, path("standing"), log)
	return &host{m, steering, collect.New(&steering.Published, path("report"), log), &cleanup.Cleaner{Readings: &m.Readings, Log: log}}
}

// base answers what Nomad asks of every plugin, and owns the host's loops.
type base struct {
	wire.UnimplementedBasePluginServer
	kind    wire.Identity_Kind
	version string
	host    *host
	log     hclog.Logger
	// takeOver is called before the loops start.
	takeOver func()

	mu       sync.Mutex
	watching bool
}

func newBase(kind wire.Identity_Kind, version string, log hclog.Logger) *base {
	name := strings.ToLower(kind.String())
	agent := os.Getppid()
	takeOver := func() {
		if err := endPredecessor(strings.TrimSuffix(saved.PluginPath(name), ".json")+".lock", agent); err != nil {
			log.Warn("cannot look for a plugin that an earlier agent has left behind", "error", err)
		}
	}
	host := newHost(name, saved.PluginPath, log)
	host.steering.DrainedFile = "/var/lib/nomad-vip/drained"
	return &base{kind: kind, version: version, host: host, log: log, takeOver: takeOver}
}

func (b *base) PluginInfo(context.Context, *wire.Nothing) (*wire.Identity, error) {
	return &wire.Identity{Kind: b.kind, ApiVersions: []string{"v0.1.0"}, Version: b.version, Name: attribute.Driver}, nil
}

func (*base) ConfigSchema(context.Context, *wire.Nothing) (*wire.Schema, error) {
	return schemaOf[pluginConfig](), nil
}

// SetConfig refuses only a malformed block, since an error here keeps the whole
// agent from starting.
func (b *base) SetConfig(_ context.Context, req *wire.Settings) (*wire.Nothing, error) {
	config, unknown, err := decode[pluginConfig](req.GetCtyMsgpack())
	var vips *source.Source
	var steering control.Config
	if err == nil {
		vips, err = source.New(config.settings())
	}
	if err == nil {
		steering, err = config.steering()
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if len(unknown) > 0 {
		// This release has replaced a later one. To refuse would end every guarded job.
		b.log.Error("ignoring config keys that this release lacks; delete them before the agent restarts", "keys", strings.Join(unknown, ","))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.watching {
		b.host.monitor.Source, b.host.steering.Config = vips, steering
		b.host.cleaner.KeepConnections = config.ResetConnections != nil && !*config.ResetConnections
	}
	return &wire.Nothing{}, nil
}

// watch returns the host, and starts its loops on first use: the agent launches
// the binary several times and keeps only the last. They end with the process.
func (b *base) watch() *host {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.watching && b.host.monitor.Source != nil {
		b.watching = true
		b.takeOver()
		go b.host.monitor.Run(context.Background())
		if b.kind == wire.Identity_DRIVER {
			go b.host.steering.Run(context.Background())
			go b.host.reporter.Run(context.Background())
			go b.host.cleaner.Run(context.Background())
		}
	}
	return b.host
}
