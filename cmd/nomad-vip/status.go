package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/printable"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/report"
)

const (
	statusRefresh = time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

func defineStatus(flags *flag.FlagSet) runner {
	nomad, consul := nomadFlag(flags), consulFlags(flags)
	asJSON := flags.Bool("json", false, "print JSON")
	live := flags.Bool("watch", false, "keep the screen current; into a pipe, or with -json, print again on each change")
	return func(ctx context.Context, _ []string, stdout, stderr io.Writer) error {
		client, err := requireNomad(nomad)
		if err != nil {
			return err
		}
		store, err := consul()
		if err != nil {
			return err
		}
		reader := report.NewReader(client, store)
		cluster, err := reader.Cluster(ctx)
		if err != nil {
			return err
		}
		if *live {
			return watchStatus(ctx, reader, cluster, *asJSON, stdout, stderr)
		}
		status := report.Judge(cluster)
		if *asJSON {
			return conclude(stdout, report.JSON(status, "  "), status.OK)
		}
		return conclude(stdout, status.Text(cluster.Now, wantsColour(stdout)), status.OK)
	}
}

// watchStatus runs until it is interrupted, through any outage.
func watchStatus(ctx context.Context, reader *report.Reader, cluster report.Cluster, asJSON bool, stdout, stderr io.Writer) error {
	redraw := isTerminal(stdout) && !asJSON
	var last string
	var readErr error
	for {
		status := report.Judge(cluster)
		heading := time.Now().UTC().Format(time.RFC3339) + "\n\n"
		out, text, state := stdout, heading+status.Text(cluster.Now, wantsColour(stdout))+"\n", report.JSON(status, "")
		if readErr != nil {
			out, text, state = stderr, heading+"nomad-vip: "+printable.Line(readErr.Error())+"\n", "failing"
		}
		switch {
		case redraw:
			out, text = stdout, clearScreen+fitScreen(stdout, text)
		case state == last:
			text = ""
		case asJSON && readErr == nil:
			text = state
		}
		if _, err := io.WriteString(out, text); err != nil {
			return err
		}
		last = state
		remote.Pause(ctx, statusRefresh)
		if cluster, readErr = reader.Cluster(ctx); ctx.Err() != nil {
			return nil
		}
	}
}

// fitScreen keeps the top of a long text, where the VIPs are, from scrolling away.
func fitScreen(terminal io.Writer, text string) string {
	lines := strings.SplitAfter(text, "\n")
	if _, height, _ := term.GetSize(descriptor(terminal)); height > 2 && len(lines) > height {
		return strings.Join(lines[:height-2], "") + "... more than the screen holds\n"
	}
	return text
}

func requireNomad(nomad func() (*nomadapi.Client, error)) (*nomadapi.Client, error) {
	client, err := nomad()
	if client == nil && err == nil {
		err = errors.New("this needs Nomad: give a -nomad-address")
	}
	return client, err
}

// conclude prints a report, and turns its verdict into the exit code.
func conclude(stdout io.Writer, text string, ok bool) error {
	if _, err := io.WriteString(stdout, text); err != nil || ok {
		return err
	}
	return errProblem
}

func descriptor(out io.Writer) int {
	if file, ok := out.(*os.File); ok {
		return int(file.Fd())
	}
	return -1
}

func isTerminal(out io.Writer) bool { return term.IsTerminal(descriptor(out)) }

func wantsColour(out io.Writer) bool { return isTerminal(out) && os.Getenv("NO_COLOR") == "" }
