package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nomadvip/nomad-vip/internal/supervise"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const runArguments = "NAME -- COMMAND [ARG...]"

func defineRun(flags *flag.FlagSet) runner {
	settings := vipFlags(flags)
	config := supervise.Config{KillSignal: syscall.SIGTERM}
	flags.BoolVar(&config.Backup, "backup", false, "run COMMAND while this host does not hold the VIP")
	commandFlag(flags, &config.Verify, "verify", "run `CMD` once at the start, on every host, and exit 1 if it fails")
	commandFlag(flags, &config.Check, "check", "run `CMD` every 2s while COMMAND runs; three failures in a row count as a crash")
	commandFlag(flags, &config.Promote, "promote", "always run COMMAND, and run `CMD` until it succeeds when this host holds the VIP; needs -demote")
	commandFlag(flags, &config.Demote, "demote", "run `CMD` until it succeeds when this host does not hold the VIP; needs -promote")
	flags.Func("kill-signal", "the `signal` that stops COMMAND when the VIP leaves (default SIGTERM)", func(name string) (err error) {
		config.KillSignal, err = parseKillSignal(name)
		return err
	})
	flags.DurationVar(&config.KillTimeout, "kill-timeout", 5*time.Second, "how long after -kill-signal all that COMMAND started is killed")
	steer := flags.Bool("steer", false, "have keepalived keep the VIP on a host where COMMAND can run; needs a share task")

	return func(ctx context.Context, args []string, _, stderr io.Writer) (err error) {
		if config.Name, config.Command, err = splitRunArguments(args); err != nil {
			return fmt.Errorf("%w: write nomad-vip run [flags] %s", err, runArguments)
		}
		switch {
		case config.Backup && (config.Promote != nil || config.Demote != nil):
			return errors.New("-backup contradicts -promote and -demote, with which COMMAND always runs")
		case config.Backup && *steer:
			return errors.New("-backup contradicts -steer, which brings the VIP to where COMMAND can run")
		case (config.Promote == nil) != (config.Demote == nil):
			return errors.New("-promote and -demote go together: if one has nothing to do, give it the command true")
		case config.KillTimeout < 0:
			return fmt.Errorf("-kill-timeout %s is negative", config.KillTimeout)
		}
		config.Log = stderr
		if err := connectView(ctx, &config, *settings, *steer); err != nil {
			return err
		}
		status, err := supervise.Run(config)
		if err != nil {
			return err
		}
		return exitStatus(status)
	}
}

// splitRunArguments takes apart what follows the flags.
func splitRunArguments(args []string) (name string, command []string, err error) {
	switch dashes := slices.Index(args, "--"); {
	case len(args) == 0:
		return "", nil, errors.New("NAME and COMMAND are missing")
	case dashes < 0:
		// The flag package drops a "--" that comes before any argument.
		return "", nil, errors.New(`NAME or the "--" after it is missing`)
	case dashes == 0 || args[0] == "":
		return "", nil, errors.New("NAME is missing")
	case dashes > 1:
		return "", nil, fmt.Errorf("unexpected argument %.200q after NAME", args[1])
	case len(args) == 2 || args[2] == "":
		return "", nil, errors.New("COMMAND is missing")
	}
	return vip.CleanName(args[0]), args[2:], nil
}

// commandFlag defines a flag whose value is a program and its arguments.
func commandFlag(flags *flag.FlagSet, words *[]string, name, usage string) {
	flags.Func(name, usage, func(line string) (err error) {
		if *words != nil {
			return errors.New("the flag is given twice, and only one would run")
		}
		*words, err = splitWords(line)
		return err
	})
}

func parseKillSignal(name string) (syscall.Signal, error) {
	switch signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); signal {
	case 0:
		return 0, errors.New("it is not the name of a signal, such as SIGTERM")
	case syscall.SIGSTOP, syscall.SIGCONT:
		return 0, errors.New("that signal does not end a program")
	default:
		return signal, nil
	}
}
