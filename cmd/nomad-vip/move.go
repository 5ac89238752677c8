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
	clearing := flags.Bool("clear", false, "end the pin that the last move made; give no NODE")
	force := flags.Bool("force", false, "promote NODE's copy though it is not in step, which loses the writes that it lacks")
	return steeringCommand(flags, func(ctx context.Context, mover move.Mover, node []string) (string, error) {
		switch named := len(node) > 0; {
		case *clearing && (named || *force), *force && !named:
			return "", errors.New("write nomad-vip move NAME [NODE], nomad-vip move -force NAME NODE, or nomad-vip move -clear NAME")
		case *clearing:
			return mover.Clear(ctx)
		case *force:
			return mover.Force(ctx, node[0])
		case named:
			return mover.To(ctx, node[0])
		}
		return mover.Away(ctx)
	})
}

func definePause(flags *flag.FlagSet) runner {
	return steeringCommand(flags, func(ctx context.Context, mover move.Mover, _ []string) (string, error) { return mover.Pause(ctx) })
}

func defineResume(flags *flag.FlagSet) runner {
	return steeringCommand(flags, func(ctx context.Context, mover move.Mover, _ []string) (string, error) { return mover.Resume(ctx) })
}

// steeringCommand makes a command whose first argument is a VIP's name. ask gets the other arguments.
func steeringCommand(flags *flag.FlagSet, ask func(context.Context, move.Mover, []string) (string, error)) runner {
	connect := nomadFlag(flags)
	namespace := flags.String("watcher-namespace", "default", "the `namespace` of the watcher's job")
	return func(ctx context.Context, args []string, stdout, _ io.Writer) error {
		if len(args) == 0 {
			return fmt.Errorf("NAME is missing: see nomad-vip %s -help", flags.Name())
		}
		client, err := connect()
		if err != nil {
			return err
		}
		reports := &nomad.ReportList{Client: client, Namespace: *namespace}
		mover := move.Mover{Cluster: client, Reports: reports.Read, Namespace: *namespace, VIP: vip.CleanName(args[0])}
		result, err := ask(ctx, mover, args[1:])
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
