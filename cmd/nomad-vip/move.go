package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/printable"
	"github.com/nomadvip/nomad-vip/internal/steering/move"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func defineMove(flags *flag.FlagSet) runner {
	connect := nomadFlag(flags)
	clearing := flags.Bool("clear", false, "take only NAME, and stop keeping it on the node of the last move")
	force := flags.Bool("force", false, "promote NODE's copy though it is not in step, which loses the writes that it lacks")
	namespace := flags.String("watcher-namespace", "default", "the `namespace` of the watcher's job")
	return func(ctx context.Context, args []string, stdout, _ io.Writer) error {
		if *clearing && (len(args) != 1 || *force) || !*clearing && len(args) != 2 {
			return errors.New("write nomad-vip move [-force] NAME NODE, or nomad-vip move -clear NAME")
		}
		client, err := connect()
		if err != nil {
			return err
		}
		reports := &nomad.ReportList{Client: client, Namespace: *namespace}
		mover := move.Mover{Cluster: client, Reports: reports.Read, Namespace: *namespace, VIP: vip.CleanName(args[0])}
		var result string
		switch {
		case *clearing:
			result, err = mover.Clear(ctx)
		case *force:
			result, err = mover.Force(ctx, args[1])
		default:
			result, err = mover.To(ctx, args[1])
		}
		if errors.As(err, new(move.Refusal)) {
			fmt.Fprintln(stdout, printable.Line(fmt.Sprintf("%.200s: %s", mover.VIP, err)))
			return errProblem
		}
		if err != nil {
			return client.BlameToken(ctx, err)
		}
		fmt.Fprintln(stdout, printable.Line(result))
		return nil
	}
}
