package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
	"github.com/nomadvip/nomad-vip/watcher"
)

func defineWatch(flags *flag.FlagSet) runner {
	settings, nomad, consul, nodeID := vipFlags(flags), nomadFlag(flags), consulFlags(flags), nodeIDFlag(flags)
	flags.Lookup("nomad-address").Usage += "; empty turns following off"
	config := watcher.Config{Version: version()}
	flags.StringVar(&config.NodeName, "node-name", "", "the `name` to publish; by default the Nomad node's, or else the host's")
	flags.StringVar(&config.HTTPAddress, "http-address", "127.0.0.1:9476", "the `address` for health and metrics; empty turns them off")
	flags.StringVar(&config.CheckAddress, "check-address", "", "a second `address` for the same routes, for Nomad's health check")
	flags.BoolVar(&config.NodeMeta, "node-meta", false, "also write the vip.* keys as dynamic node meta")
	flags.BoolVar(&config.DryRun, "dry-run", false, "log what would be done, and change nothing in Nomad or Consul")
	userName := flags.String("user", "", "when started as root, become this `user` first")
	level := flags.String("log-level", "info", "`level`: debug, info, warn or error")
	logJSON := flags.Bool("log-json", false, "log in JSON")

	return func(ctx context.Context, _ []string, _, stderr io.Writer) (err error) {
		if hclog.LevelFromString(*level) == hclog.NoLevel {
			return fmt.Errorf("%q is not a log level: use debug, info, warn or error", *level)
		}
		if *userName != "" {
			if err := become(*userName); err != nil {
				return fmt.Errorf("-user=%q: %w", *userName, err)
			}
		}
		config.Log = hclog.New(&hclog.LoggerOptions{Level: hclog.LevelFromString(*level), JSONFormat: *logJSON, Output: stderr})
		config.NodeID = *nodeID
		if dir := os.Getenv("NOMAD_ALLOC_DIR"); dir != "" {
			config.StateFile = filepath.Join(dir, "data", "nomad-vip.json")
		}
		if config.Nomad, err = nomad(); err != nil && !errors.Is(err, errNoNomad) {
			return err
		}
		if config.Consul, err = consul(); err != nil {
			return err
		}
		plugin := share.Find(os.Getenv("NOMAD_ALLOC_DIR"))
		if plugin != nil {
			config.Plugin, config.Namespace = plugin, os.Getenv("NOMAD_NAMESPACE")
			go plugin.Run(ctx)
		}
		switch {
		case config.NodeMeta && config.Nomad == nil:
			return errors.New("-node-meta needs Nomad: give a -nomad-address")
		case settings.Declares() || config.Nomad == nil:
			if config.Source, err = source.New(*settings); err != nil {
				return err
			}
		case settings.Qualifies():
			return errors.New("the VIPs and their rules come from the plugin unless -vip or -keepalived-conf is given: add one, or set this in the plugin block")
		case plugin != nil:
			config.Source = plugin
		}
		return watcher.Run(ctx, config)
	}
}

// become gives up root for good, and keeps the working directory.
func become(name string) error {
	account, err := user.Lookup(name)
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	return cmp.Or(syscall.Setgroups(nil), syscall.Setgid(gid), syscall.Setuid(uid))
}
