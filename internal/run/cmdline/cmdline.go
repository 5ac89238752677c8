// Package cmdline is the command line of `nomad-vip run`. The command parses its own
// with it, and the watcher and `doctor` parse the one in a job.
package cmdline

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/lease"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
	"golang.org/x/sys/unix"
)

// Arguments is what follows the flags.
const Arguments = "NAME -- COMMAND [ARG...]"

// Options say what to run, and for which VIP.
type Options struct {
	// Name is the VIP's name, as Reading.Find takes it.
	Name string
	// VIPs is empty unless the flags declare VIPs, or say how to read them.
	VIPs source.Settings
	// Command is a program and its arguments, and so are the others here,
	// which may be nil. Promote and Demote are given together, and never with Backup.
	Command, Verify, Check, Ready, Promote, Demote, Release []string
	// Lease is 0 for none. StateDir is empty for the default.
	Lease      time.Duration
	leaseGiven bool
	StateDir   string
	// Backup runs Command while the host does not hold the VIP.
	Backup bool
	Steer  bool
	// KillSignal asks Command to end when it must not run any longer. After
	// KillTimeout all that it started is killed.
	KillSignal  syscall.Signal
	KillTimeout time.Duration
	// StopSignal is one more that StopsOn is true of, or 0.
	StopSignal syscall.Signal
}

// StopsOn reports whether a signal asks `run` to stop.
func (o *Options) StopsOn(signal syscall.Signal) bool {
	return signal != 0 && slices.Contains([]syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, o.StopSignal}, signal)
}

// Define defines the flags, and returns the Options that parsing them fills in.
func Define(flags *flag.FlagSet) *Options {
	o := &Options{KillSignal: syscall.SIGTERM}
	o.VIPs.DefineFlags(flags)
	flags.BoolVar(&o.Backup, "backup", false, "run COMMAND while this host does not hold the VIP")
	commandFlag(flags, &o.Verify, "verify", "run `CMD` once at the start, on every host, and exit 1 if it fails")
	commandFlag(flags, &o.Check, "check", "run `CMD` every 2s while COMMAND runs; three failures in a row count as a crash")
	commandFlag(flags, &o.Promote, "promote", "always run COMMAND, and run `CMD` until it succeeds when this host holds the VIP; needs -demote")
	commandFlag(flags, &o.Demote, "demote", "run `CMD` until it succeeds when this host does not hold the VIP; needs -promote")
	commandFlag(flags, &o.Ready, "ready", "run `CMD` every 2s on a copy that is not active, which is not ready while it fails; with -promote it tests that the copy is in step")
	commandFlag(flags, &o.Release, "release", "run `CMD` on the primary before a planned handover, to stop writes and wait for the standbys; needs -promote")
	flags.Func("lease", "be active only while holding the job's lease, which lasts this `duration`; 0 for none (default 15s with -promote, else 0)", func(text string) (err error) {
		o.Lease, err = time.ParseDuration(text)
		o.leaseGiven = true
		return err
	})
	flags.StringVar(&o.StateDir, "state-dir", "", "the `directory` in which to note how far this copy's data is in step; it must live and die with that data (default $NOMAD_ALLOC_DIR/data)")
	flags.Func("kill-signal", "the `signal` that stops COMMAND when the VIP leaves (default SIGTERM)", func(name string) (err error) {
		o.KillSignal, err = parseKillSignal(name)
		return err
	})
	flags.Func("stop-signal", "one more `signal` that asks for a stop, as SIGINT, SIGTERM and SIGQUIT do", func(name string) (err error) {
		o.StopSignal, err = parseStopSignal(name)
		return err
	})
	flags.DurationVar(&o.KillTimeout, "kill-timeout", 5*time.Second, "how long after -kill-signal all that COMMAND started is killed")
	flags.BoolVar(&o.Steer, "steer", false, "have keepalived keep the VIP on a host where COMMAND can run; needs a share task")
	return o
}

// Complete takes the arguments that follow the flags, and checks the whole.
func (o *Options) Complete(args []string) (err error) {
	if o.Name, o.Command, err = splitArguments(args); err != nil {
		return fmt.Errorf("%w: write nomad-vip run [flags] %s", err, Arguments)
	}
	o.defaultLease()
	switch {
	case o.Backup && (o.Promote != nil || o.Demote != nil):
		return errors.New("-backup contradicts -promote and -demote, with which COMMAND always runs")
	case o.Backup && o.Steer:
		return errors.New("-backup contradicts -steer, which brings the VIP to where COMMAND can run")
	case (o.Promote == nil) != (o.Demote == nil):
		return errors.New("-promote and -demote go together: if one has nothing to do, give it the command true")
	case o.KillTimeout < 0:
		return fmt.Errorf("-kill-timeout %s is negative", o.KillTimeout)
	case o.Lease != 0 && o.Lease < lease.Shortest:
		return fmt.Errorf("-lease %s is too short to renew: give %s or more, or 0 for none", o.Lease, lease.Shortest)
	case o.Lease != 0 && o.Backup:
		return errors.New("-backup contradicts -lease, which only the VIP's holder can take")
	case o.GuardsData() && o.Ready == nil:
		return errors.New("-promote needs -ready, a command that tests whether this copy is in step with the primary; if the hooks guard no data, give -lease=0")
	case o.Release != nil && o.Promote == nil:
		return errors.New("-release needs -promote, which undoes it if no handover follows")
	case o.StateDir != "" && !o.GuardsData():
		return errors.New("-state-dir is of use only with -promote and a lease")
	}
	return nil
}

func (o *Options) defaultLease() {
	if !o.leaseGiven && o.Promote != nil {
		o.Lease = lease.Default
	}
}

// GuardsData reports whether only a copy that is in step may be promoted.
func (o *Options) GuardsData() bool { return o.Lease != 0 && o.Promote != nil }

// InJob parses the words after "run" as a job has them. Name is left as written, since it
// may have one of Nomad's variables. So may a flag's value, and such a flag is skipped.
func InJob(words []string) *Options {
	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o := Define(flags)
	for flags.Parse(words) != nil && flags.NArg() < len(words) {
		words = flags.Args()
	}
	// The value of a flag from a later release may come before the name.
	o.Name = flags.Arg(max(slices.Index(flags.Args(), "--")-1, 0))
	o.defaultLease()
	return o
}

// splitArguments takes apart what follows the flags.
func splitArguments(args []string) (name string, command []string, err error) {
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

// SignalNamed takes a name in any case, with or without SIG. It returns 0 for one that is no signal's.
func SignalNamed(name string) syscall.Signal {
	return unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
}

func parseKillSignal(name string) (syscall.Signal, error) {
	switch signal := SignalNamed(name); signal {
	case 0:
		return 0, errors.New("it is not the name of a signal, such as SIGTERM")
	case syscall.SIGSTOP, syscall.SIGCONT:
		return 0, errors.New("that signal does not end a program")
	default:
		return signal, nil
	}
}

func parseStopSignal(name string) (syscall.Signal, error) {
	signal, err := parseKillSignal(name)
	// The first cannot be caught, and the process gets the others unasked.
	if slices.Contains([]syscall.Signal{syscall.SIGKILL, syscall.SIGCHLD, syscall.SIGPIPE, syscall.SIGURG, syscall.SIGPROF}, signal) {
		return 0, errors.New("that signal cannot ask for a stop")
	}
	return signal, err
}
