package plugin

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// base answers what Nomad asks of every plugin, and owns the monitor.
type base struct {
	wire.UnimplementedBasePluginServer
	kind    wire.Identity_Kind
	version string
	log     hclog.Logger
	earlier []vip.VIP // what the previous process watched

	mu       sync.Mutex
	source   *vip.Source
	watching bool
	readings latest.Value[vip.Reading]
}

func (b *base) PluginInfo(context.Context, *wire.Nothing) (*wire.Identity, error) {
	return &wire.Identity{Kind: b.kind, ApiVersions: []string{"v0.1.0"}, Version: b.version, Name: vip.Driver}, nil
}

func (*base) ConfigSchema(context.Context, *wire.Nothing) (*wire.Schema, error) {
	return schemaOf[pluginConfig](), nil
}

// SetConfig refuses only a malformed block, since an error here keeps the whole
// agent from starting.
func (b *base) SetConfig(_ context.Context, req *wire.Settings) (*wire.Nothing, error) {
	config, err := decode[pluginConfig](req.GetCtyMsgpack())
	var source *vip.Source
	if err == nil {
		source, err = vip.NewSource(config.settings())
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.source = source
	return &wire.Nothing{}, nil
}

// watch returns the readings, and starts the monitor on first use: the agent
// launches the binary several times and keeps only the last.
func (b *base) watch() *latest.Value[vip.Reading] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.watching || b.source == nil {
		return &b.readings
	}
	b.watching = true

	// These end with the process.
	ctx := context.Background()
	monitor := &vip.Monitor{Declared: &latest.Value[vip.Declaration]{}, Readings: &b.readings, Log: b.log, Earlier: b.earlier}
	go b.source.Follow(ctx, monitor.Declared, b.earlier, b.log)
	go monitor.Run(ctx)
	go vip.KeepSaved(ctx, b.savedPath(), &b.readings, b.earlier, b.log)
	return &b.readings
}

// savedPath is where the watched VIPs outlast a crash or an upgrade, but not a
// reboot. Agents that share /run differ by their network namespace.
func (b *base) savedPath() string {
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return fmt.Sprintf("/run/nomad-vip/%s-%s.json", strings.ToLower(b.kind.String()), strings.Trim(namespace, "net:[]"))
}

// restore returns the VIPs that the previous process watched.
func (b *base) restore() []vip.VIP {
	vips, err := vip.Restore(b.savedPath())
	if err != nil {
		b.log.Warn("cannot read the previous process's vips", "error", err)
	}
	return vips
}
