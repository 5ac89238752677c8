package plugin

import (
	"context"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
	"github.com/nomadvip/nomad-vip/internal/vip/saved"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// base answers what Nomad asks of every plugin, and owns the monitor.
type base struct {
	wire.UnimplementedBasePluginServer
	kind    wire.Identity_Kind
	version string
	monitor *monitor.Monitor

	mu       sync.Mutex
	watching bool
}

func newBase(kind wire.Identity_Kind, version string, log hclog.Logger) *base {
	stateFile := saved.PluginPath(strings.ToLower(kind.String()))
	return &base{kind: kind, version: version, monitor: monitor.New(monitor.Config{StateFile: stateFile, Log: log})}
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
	config, err := decode[pluginConfig](req.GetCtyMsgpack())
	var vips *source.Source
	if err == nil {
		vips, err = source.New(config.settings())
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.watching {
		b.monitor.Source = vips
	}
	return &wire.Nothing{}, nil
}

// watch returns the monitor, and starts it on first use: the agent launches the
// binary several times and keeps only the last.
func (b *base) watch() *monitor.Monitor {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.watching && b.monitor.Source != nil {
		b.watching = true
		go b.monitor.Run(context.Background()) // it ends with the process
	}
	return b.monitor
}
