package main

import (
	"context"
	"flag"
	"fmt"
	"io"

	"github.com/nomadvip/nomad-vip/internal/inspect"
	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/printable"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func defineHistory(flags *flag.FlagSet) runner {
	connect := nomadFlag(flags)
	asJSON := flags.Bool("json", false, "print JSON")
	return func(ctx context.Context, args []string, stdout, stderr io.Writer) error {
		client, err := connect()
		if err != nil {
			return err
		}
		cluster := inspect.NewReader(client, nil).Cluster(ctx)
		if cluster.NomadErr != nil {
			return cluster.NomadErr
		}
		var name string
		if len(args) > 0 {
			name = vip.CleanName(args[0])
		}
		history, err := cluster.History(name)
		if err != nil {
			return err
		}
		if late := cluster.LateReports(); late != "" {
			fmt.Fprintln(stderr, "nomad-vip: warning:", printable.Line(late))
		}
		if *asJSON {
			return conclude(stdout, page.JSON(history, "  "), true)
		}
		return conclude(stdout, history.Text(), true)
	}
}
