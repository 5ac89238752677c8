package main

import (
	"cmp"
	"context"
	"flag"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nomadvip/nomad-vip/internal/inspect"
	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/printable"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

const (
	statusRefresh = time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

func defineStatus(flags *flag.FlagSet) runner {
	nomad, consul := nomadFlag(flags), consulFlags(flags)
	asJSON := flags.Bool("json", false, "print JSON")
	live := flags.Bool("watch", false, "keep the screen current; into a pipe, or with -json, print again on each change")
	external := flags.Bool("external-watchers", false, "the watchers run outside Nomad, so a node without the watcher job is no problem")
	return func(ctx context.Context, _ []string, stdout, stderr io.Writer) error {
		client, err := nomad()
		if err != nil {
			return err
		}
		store, err := consul()
		if err != nil {
			return err
		}
		reader := inspect.NewReader(client, store)
		read := func() inspect.Snapshot {
			cluster := reader.Cluster(ctx)
			cluster.ExternalWatchers = *external
			return cluster
		}
		cluster := read()
		judged := cluster.Status()
		switch {
		case nothingToShow(cluster, judged):
			return cluster.NomadErr
		case *live:
			return watchStatus(ctx, read, cluster, *asJSON, stdout, stderr)
		}
		text := judged.Text(cluster.Now, wantsColour(stdout))
		if *asJSON {
			text = page.JSON(judged, "  ")
		}
		return cmp.Or(cluster.NomadErr, conclude(stdout, text, judged.OK))
	}
}

// nothingToShow reports whether Nomad has failed, and Consul names no holder either.
func nothingToShow(cluster inspect.Snapshot, judged inspect.Status) bool {
	return cluster.NomadErr != nil && len(judged.VIPs) == 0
}

// watchStatus runs until it is interrupted, through any outage.
func watchStatus(ctx context.Context, read func() inspect.Snapshot, cluster inspect.Snapshot, asJSON bool, stdout, stderr io.Writer) error {
	redraw := isTerminal(stdout) && !asJSON
	var last string
	for {
		judged := cluster.Status()
		heading := time.Now().UTC().Format(time.RFC3339) + "\n\n"
		out, text, state := stdout, heading+judged.Text(cluster.Now, wantsColour(stdout))+"\n", page.JSON(judged, "")
		failed := nothingToShow(cluster, judged)
		if failed {
			out, text, state = stderr, heading+"nomad-vip: "+printable.Line(cluster.NomadErr.Error())+"\n", "failing"
		}
		switch {
		case redraw:
			out, text = stdout, clearScreen+fitScreen(stdout, text)
		case state == last:
			text = ""
		case asJSON && !failed:
			text = state
		}
		if _, err := io.WriteString(out, text); err != nil {
			return err
		}
		last = state
		remote.Pause(ctx, statusRefresh)
		if cluster = read(); ctx.Err() != nil {
			return nil
		}
	}
}

// fitScreen keeps the top of a long text, where the VIPs are, from scrolling away.
func fitScreen(terminal io.Writer, text string) string {
	lines := strings.SplitAfter(text, "\n")
	if height, _ := screenHeight(terminal); height > 2 && len(lines) > height {
		return strings.Join(lines[:height-2], "") + "... more than the screen holds\n"
	}
	return text
}

// conclude prints a report, and turns its verdict into the exit code.
func conclude(stdout io.Writer, text string, ok bool) error {
	if _, err := io.WriteString(stdout, text); err != nil || ok {
		return err
	}
	return errProblem
}

// screenHeight returns false if out is not a terminal.
func screenHeight(out io.Writer) (int, bool) {
	if file, ok := out.(*os.File); ok {
		if size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ); err == nil {
			return int(size.Row), true
		}
	}
	return 0, false
}

func isTerminal(out io.Writer) bool {
	_, ok := screenHeight(out)
	return ok
}

func wantsColour(out io.Writer) bool { return isTerminal(out) && os.Getenv("NO_COLOR") == "" }
