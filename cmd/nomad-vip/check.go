package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/printable"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// eligibleTimeout is below keepalived's shortest script timeout. A script that
// timed out would count as failed, and a hung Nomad would take the VIP from every host.
const eligibleTimeout = 800 * time.Millisecond

func defineCheck(flags *flag.FlagSet) runner {
	settings, nomad, nodeID := vipFlags(flags), nomadFlag(flags), nodeIDFlag(flags)
	eligible := flags.Bool("eligible", false, "instead exit 2 if this node is draining or ineligible; 0 otherwise, also when Nomad does not answer")
	return func(ctx context.Context, args []string, stdout, stderr io.Writer) error {
		switch {
		case !*eligible:
			return checkHeld(*settings, args, stdout, stderr)
		case len(args) > 0:
			return errors.New("-eligible is about the node, and takes no VIP name")
		}
		node, err := localNode(ctx, nomad, *nodeID)
		switch {
		case err != nil:
			fmt.Fprintln(stderr, "nomad-vip: counted as eligible, since Nomad did not say:", printable.Line(err.Error()))
		case !node.Eligible:
			fmt.Fprintln(stdout, "this node is draining or ineligible")
			return errProblem
		default:
			fmt.Fprintln(stdout, "this node is eligible")
		}
		return nil
	}
}

func checkHeld(settings source.Settings, args []string, stdout, stderr io.Writer) error {
	reading, err := readLocal(settings, stderr)
	if err != nil {
		return err
	}
	states := reading.States
	if len(args) > 0 {
		state, ok := reading.Find(vip.CleanName(args[0]))
		if !ok {
			return reading.Undeclared(args[0])
		}
		states = []vip.State{state}
	}
	if len(states) == 0 {
		fmt.Fprintln(stdout, reading.Declared())
	}
	for _, s := range states {
		fmt.Fprintf(stdout, "%s: %s\n", s.Name, s.Reason)
	}
	if !slices.ContainsFunc(states, vip.State.Held) {
		return errProblem
	}
	return nil
}

func localNode(ctx context.Context, nomad func() (*nomad.Client, error), id string) (node nomad.Node, err error) {
	client, err := nomad()
	if err != nil {
		return node, err
	}
	ctx, cancel := context.WithTimeout(ctx, eligibleTimeout)
	defer cancel()
	if id == "" {
		host, _ := os.Hostname()
		if id, err = client.LocalNodeID(ctx, host); err != nil {
			return node, err
		}
	}
	node, _, err = client.Node(ctx, id, remote.Block{})
	return node, err
}
