package main

import (
	"context"
	"flag"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/posener/complete"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// The options that put a line for completion into the shells' start-up files, and take it out.
const (
	installCompletion   = "-autocomplete-install"
	uninstallCompletion = "-autocomplete-uninstall"
)

// completionTimeout is how long a Tab may wait for Nomad.
const completionTimeout = time.Second

var plainWord = regexp.MustCompile(`^\w[\w.-]*$`)

// completeLine prints the words that could end the line in COMP_LINE, which a shell sets.
func completeLine(out io.Writer) {
	root := complete.Command{Sub: complete.Commands{}, Flags: complete.Flags{"-help": nil, installCompletion: nil, uninstallCompletion: nil}}
	for _, c := range commands {
		sub := complete.Command{Flags: complete.Flags{"-help": nil}}
		flags, _ := c.flags()
		flags.VisitAll(func(f *flag.Flag) {
			if sub.Flags["-"+f.Name] = complete.PredictAnything; !takesValue(f) {
				sub.Flags["-"+f.Name] = complete.PredictNothing
			}
		})
		sub.Args = complete.PredictFunc(func(typed complete.Args) []string {
			if flags.Parse(typed.Completed) != nil || flags.NArg() >= c.maxArgs || c.name == "run" || flags.NArg() > 0 && slices.Contains(typed.Completed, "-clear") {
				return nil
			}
			return nextArguments(flags)
		})
		root.Sub[c.name] = sub
	}
	completer := complete.New("nomad-vip", root)
	completer.Out = out
	completer.Complete()
}

func takesValue(f *flag.Flag) bool {
	name, _ := flag.UnquoteUsage(f)
	return name != ""
}

// nextArguments returns the names of the cluster's VIPs or, after one of those, of its candidates.
func nextArguments(flags *flag.FlagSet) (words []string) {
	client, err := nomad.New(flags.Lookup("nomad-address").Value.String())
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), completionTimeout)
	defer cancel()
	nodes, _, _ := client.Nodes(ctx, remote.Block{}) // a shell has nowhere to show an error
	for _, n := range nodes {
		for _, v := range n.Declared {
			// A shell inserts a word as it is, so a node whose name would need quotes goes by its ID.
			switch {
			case flags.NArg() == 0:
				words = append(words, vip.CleanName(v.Name))
			case v.Name != flags.Arg(0):
			case plainWord.MatchString(n.Name):
				words = append(words, n.Name)
			default:
				words = append(words, n.ID)
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}
