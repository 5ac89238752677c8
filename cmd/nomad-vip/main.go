// Command nomad-vip makes Nomad workloads run where keepalived has put a
// virtual IP. Launched by Nomad it is a plugin; run by hand it has commands.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/posener/complete/cmd/install"

	"github.com/nomadvip/nomad-vip/internal/printable"
	"github.com/nomadvip/nomad-vip/internal/run/cmdline"
	"github.com/nomadvip/nomad-vip/plugin"
)

// The exit codes.
const (
	exitFine    = 0
	exitFailed  = 1 // could not run
	exitProblem = 2 // ran, and found a problem
)

// errProblem is returned by a command that has printed the problem it found.
const errProblem = exitStatus(exitProblem)

// exitStatus is returned by a command that has no more to say, such as one that exits as another program did.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// runner runs a command whose flags have been parsed.
type runner func(ctx context.Context, args []string, stdout, stderr io.Writer) error

type command struct {
	name, arguments, summary string
	maxArgs                  int
	define                   func(*flag.FlagSet) runner
}

var commands = []command{
	{"watch", "", "publish the holder to Consul and make this node's jobs follow", 0, defineWatch},
	{"list", "", "show this host's VIPs, and why each is or is not held", 0, defineList},
	{"check", "[NAME]", "exit 0 if this host holds the VIP, or without a name any VIP; 2 if not", 1, defineCheck},
	{"status", "", "show each VIP's holder and the jobs that follow it; exit 2 on a problem", 0, defineStatus},
	{"doctor", "", "say what is wrong with this host's set-up, and the fix; exit 2 if it is broken", 0, defineDoctor},
	{"run", cmdline.Arguments, "run COMMAND exactly while this host holds the VIP", math.MaxInt, defineRun},
	{"move", "NAME [NODE]", "move the VIP to NODE, or to the best other host, and pin it there; exit 2 if it cannot go", 2, defineMove},
	{"pause", "NAME", "stop steering the VIP; keepalived still fails over", 1, definePause},
	{"resume", "NAME", "steer the VIP again", 1, defineResume},
	{"history", "[NAME]", "list the recent moves, with their causes and how long the VIP had no holder", 1, defineHistory},
	{"version", "", "print the version", 0, defineVersion},
}

// gcPercent trades a little CPU in a failover for a smaller process.
const gcPercent = 50

func main() {
	debug.SetGCPercent(gcPercent)
	// The work is waiting. A second thread would only be woken to find nothing to do.
	runtime.GOMAXPROCS(1)
	if plugin.Launched() {
		plugin.Serve(version())
		return
	}
	if os.Getenv("COMP_LINE") != "" {
		completeLine(os.Stdout)
		return
	}
	os.Exit(execute(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		usage(stderr)
		return exitFailed
	}
	var status exitStatus
	switch err := dispatch(ctx, args[0], args[1:], stdout, stderr); {
	case err == nil:
		return exitFine
	case errors.As(err, &status):
		return int(status)
	default:
		fmt.Fprintln(stderr, "nomad-vip:", printable.Line(err.Error()))
		return exitFailed
	}
}

func dispatch(ctx context.Context, name string, args []string, stdout, stderr io.Writer) error {
	if name == "help" && len(args) > 0 {
		name, args = args[0], []string{"-help"}
	}
	switch name {
	case "help", "-h", "-help", "--help":
		usage(stdout)
		return nil
	case "-version", "--version":
		name = "version"
	case installCompletion:
		return install.Install("nomad-vip")
	case uninstallCompletion:
		return install.Uninstall("nomad-vip")
	}
	var names []string
	for _, c := range commands {
		if c.name == name {
			return c.run(ctx, args, stdout, stderr)
		}
		names = append(names, c.name)
	}
	return fmt.Errorf("%q is not a command: use one of %s", name, strings.Join(names, ", "))
}

func (c command) flags() (*flag.FlagSet, runner) {
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags, c.define(flags)
}

// misplacedFlag returns the first flag among a command's arguments, or "". What follows "--" is another program's.
func misplacedFlag(args []string) string {
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }); i > 0 && args[i] != "--" {
		return args[i]
	}
	return ""
}

func (c command) run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	flags, run := c.flags()
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(stdout, "Usage: nomad-vip %s [flags] %s\n\n  %s\n\n", c.name, c.arguments, c.summary)
		flags.SetOutput(stdout)
		flags.PrintDefaults()
		return nil
	case err != nil:
		return fmt.Errorf("%w: see nomad-vip %s -help", err, c.name)
	case misplacedFlag(flags.Args()) != "":
		return fmt.Errorf("unexpected argument %.200q: flags come first, as in nomad-vip %s [flags] %s", misplacedFlag(flags.Args()), c.name, c.arguments)
	case flags.NArg() > c.maxArgs:
		return fmt.Errorf("unexpected argument %.200q: see nomad-vip %s -help", flags.Arg(c.maxArgs), c.name)
	}
	// The supervisor handles signals itself, and would miss one that was caught here.
	if c.name != "run" {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
	}
	return run(ctx, flags.Args(), stdout, stderr)
}

const epilogue = `Flags come before arguments, and nomad-vip COMMAND -help lists them.
nomad-vip ` + installCompletion + ` turns on completion for bash, zsh and fish, and ` + uninstallCompletion + ` turns it off.
In Nomad's plugin_dir this file is the plugin.
`

func usage(out io.Writer) {
	fmt.Fprint(out, "Usage: nomad-vip COMMAND [flags] [arguments]\n\n")
	for _, c := range commands {
		fmt.Fprintf(out, "  %-9s%s\n", c.name, c.summary)
	}
	fmt.Fprint(out, "\n", epilogue)
}
