// Package plugin is what Nomad launches: the "vip" driver, which publishes the
// node attributes and runs gate, guard and share tasks, or the same VIPs as devices.
//
// It is a driver because Nomad has no fingerprint plugin type, and only a
// driver's fingerprint becomes node attributes under names of its own choice.
package plugin

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/nomadvip/nomad-vip/internal/steering/control"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

var handshake = goplugin.HandshakeConfig{
	ProtocolVersion:  2,
	MagicCookieKey:   "NOMAD_PLUGIN_MAGIC_COOKIE",
	MagicCookieValue: "e4327c2e01eabfd75a8a67adb114fb34a757d57eee7728d857a8cec6e91a7255",
}

// Launched reports whether Nomad started this process as a plugin.
func Launched() bool {
	return os.Getenv(handshake.MagicCookieKey) != ""
}

// Serve talks to Nomad until it is told to stop. It is the device plugin if the
// program's file name ends in "-device", and otherwise the driver. The version
// must parse as a semantic version, or the agent refuses to start.
func Serve(version string) {
	if len(os.Args) > 1 && os.Args[1] == control.WatchdogCommand { // the plugin's own child
		control.Watchdog(os.Args[2:])
		return
	}
	// After an unclean exit the agent reattaches to this process, whose stderr
	// is by then a broken pipe.
	signal.Ignore(syscall.SIGPIPE)
	log := hclog.New(&hclog.LoggerOptions{JSONFormat: true, Level: hclog.Debug, Output: os.Stderr})

	kind := wire.Identity_DRIVER
	if strings.HasSuffix(filepath.Base(os.Args[0]), "-device") {
		kind = wire.Identity_DEVICE
	}
	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         goplugin.PluginSet{"base": services{base: newBase(kind, version, log)}},
		GRPCServer:      goplugin.DefaultGRPCServer,
		Logger:          log,
	})
}

// services registers the gRPC servers with go-plugin.
type services struct {
	goplugin.NetRPCUnsupportedPlugin
	// Only the client half of this interface is left to the nil value, and a
	// plugin never calls it.
	goplugin.GRPCPlugin
	base *base
}

func (s services) GRPCServer(_ *goplugin.GRPCBroker, server *grpc.Server) error {
	wire.RegisterBasePluginServer(server, s.base)
	if s.base.kind == wire.Identity_DEVICE {
		wire.RegisterDevicePluginServer(server, &device{watch: s.base.watch})
	} else {
		wire.RegisterDriverServer(server, newDriver(s.base.version, s.base.host.monitor.Earlier.VIPs, s.base.watch))
	}
	go func() {
		if s.base.abandoned(syscall.Stderr) {
			server.Stop()
		}
	}()
	return nil
}

// hold keeps a stream open. Nomad reopens one that ends, with no pause.
func hold(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
