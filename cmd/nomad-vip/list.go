package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/printable"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

func defineList(flags *flag.FlagSet) runner {
	settings := vipFlags(flags)
	asJSON := flags.Bool("json", false, "print JSON")
	return func(_ context.Context, _ []string, stdout, stderr io.Writer) error {
		reading, err := readLocal(*settings, stderr)
		if err != nil {
			return err
		}
		if *asJSON {
			summaries := make([]vip.Summary, len(reading.States))
			for i, s := range reading.States {
				summaries[i] = s.Summary()
			}
			return conclude(stdout, page.JSON(summaries, "  "), true)
		}
		if len(reading.States) == 0 {
			fmt.Fprintln(stderr, "nomad-vip: no vrrp_instance with an address was found")
			return nil
		}
		table := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "NAME\tHELD\tREASON\tINTERFACE\tADDRESSES")
		for _, s := range reading.States {
			fmt.Fprintf(table, "%s\t%t\t%s\t%s\t%s\n", s.Name, s.Held(), s.Reason, cmp.Or(printable.Line(s.Link), "-"), vip.JoinAddresses(s.Addresses))
		}
		err = table.Flush()
		for _, s := range reading.States {
			if len(s.OtherPrefixes) > 0 {
				fmt.Fprintf(stderr, "nomad-vip: warning: this host has %s, which does not count for VIP %s: keepalived adds %s\n",
					vip.JoinAddresses(s.OtherPrefixes), s.Name, vip.JoinAddresses(s.Prefixes))
			}
		}
		return err
	}
}

// readLocal reads the declared VIPs and the kernel once.
func readLocal(settings source.Settings, stderr io.Writer) (*vip.Reading, error) {
	declared, err := source.New(settings)
	if err != nil {
		return nil, err
	}
	vips, warnings, err := declared.Load()
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		fmt.Fprintln(stderr, "nomad-vip: warning:", printable.Line(warning))
	}
	return monitor.ReadOnce(vips)
}
