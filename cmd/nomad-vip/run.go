package main

import (
	"context"
	"flag"
	"io"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/run"
	"github.com/nomadvip/nomad-vip/internal/run/cmdline"
)

func defineRun(flags *flag.FlagSet) runner {
	options := cmdline.Define(flags)
	return func(ctx context.Context, args []string, _, stderr io.Writer) error {
		if err := options.Complete(args); err != nil {
			return err
		}
		config := run.Config{Options: *options, Log: stderr}
		config.OpenLease = func(namespace, path string) (run.Store, error) { return nomad.OwnLease(namespace, path) }
		if err := config.Connect(ctx); err != nil {
			return err
		}
		status, err := run.Run(config)
		if err != nil {
			return err
		}
		return exitStatus(status)
	}
}
