package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"

	"github.com/nomadvip/nomad-vip/internal/inspect"
	"github.com/nomadvip/nomad-vip/internal/inspect/page"
)

func defineDoctor(flags *flag.FlagSet) runner {
	settings, nomad, nodeID := vipFlags(flags), nomadFlag(flags), nodeIDFlag(flags)
	watcher := flags.String("watcher-address", "", "this host's watcher, as `HOST:PORT`; by default where its job has it listen, or "+inspect.DefaultWatcherAddress)
	asJSON := flags.Bool("json", false, "print JSON")
	return func(ctx context.Context, _ []string, stdout, _ io.Writer) error {
		if _, _, err := net.SplitHostPort(*watcher); *watcher != "" && err != nil {
			return fmt.Errorf("%q is not an address for the watcher: write it as %s", *watcher, inspect.DefaultWatcherAddress)
		}
		client, err := nomad()
		if err != nil {
			return err
		}
		host, err := inspect.NewReader(client, nil).Host(ctx, inspect.HostOptions{NodeID: *nodeID, WatcherAddress: *watcher, Settings: *settings})
		if err != nil {
			return err
		}
		diagnosis := host.Diagnosis()
		if *asJSON {
			return conclude(stdout, page.JSON(diagnosis, "  "), diagnosis.OK)
		}
		return conclude(stdout, diagnosis.Text(wantsColour(stdout)), diagnosis.OK)
	}
}
