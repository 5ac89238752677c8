package run

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/run/cmdline"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	setupVariable = "SUPERVISE_TEST_SETUP"
	timeout       = 30 * time.Second
	// idle is the end of a shell script that waits, and still runs its traps.
	idle = "; while :; do sleep 0.01; done"
)

// setup is a Config as a test passes it to the supervisor's process. The
// commands are shell scripts.
type setup struct {
	Command, Verify, Check, Promote, Demote string
	Steer                                   bool
	KillTimeout                             time.Duration
}

// Run takes over its process, so each test starts this binary again to call it.
func TestMain(m *testing.M) {
	if text := os.Getenv(setupVariable); text != "" {
		os.Exit(superviseAsTold(text))
	}
	os.Exit(m.Run())
}

// superviseAsTold prints each phase, and takes orders from descriptor 3.
func superviseAsTold(text string) int {
	s := setup{}
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		panic(err)
	}
	script := func(text string) []string {
		if text == "" {
			return nil
		}
		return []string{"sh", "-c", text}
	}
	config := Config{
		Options: cmdline.Options{
			Name: "web", KillSignal: syscall.SIGTERM, KillTimeout: s.KillTimeout,
			Command: script(s.Command), Verify: script(s.Verify), Check: script(s.Check), Promote: script(s.Promote), Demote: script(s.Demote),
		},
		Readings: &latest.Value[vip.Reading]{}, Log: os.Stderr, events: make(chan event),
		Report: func(s Status) { fmt.Println("phase", s.Phase) },
	}
	handedOver := make(chan struct{})
	if s.Steer {
		config.HandOver = func() { fmt.Println("handing over"); <-handedOver }
	}
	syscall.CloseOnExec(3)
	go func() {
		for orders := bufio.NewScanner(os.NewFile(3, "orders")); orders.Scan(); {
			if orders.Text() == "give up" {
				close(handedOver)
			} else {
				config.Readings.Set(readingOf("web", vip.Reason(orders.Text())))
			}
		}
	}()
	status, err := Run(config)
	if err != nil {
		fmt.Println("error:", err)
	}
	return status
}

// rig is a supervisor in a process of its own, and all that it and its children print.
type rig struct {
	*testing.T
	cmd            *exec.Cmd
	orders, output *os.File
	lines          *bufio.Scanner
	seen           []string
}

// launch starts a supervisor. Unless the setup says otherwise it never
// resorts to SIGKILL after a signal, so that a lost signal fails the test.
func launch(t *testing.T, s setup, adjust ...func(*exec.Cmd)) *rig {
	t.Helper()
	if s.KillTimeout == 0 {
		s.KillTimeout = time.Hour
	}
	r := &rig{T: t}
	text, err := json.Marshal(s)
	r.check(err)
	self, err := os.Executable()
	r.check(err)
	theirOrders, orders, err := os.Pipe()
	r.check(err)
	output, theirOutput, err := os.Pipe()
	r.check(err)
	r.cmd, r.orders, r.output, r.lines = exec.Command(self), orders, output, bufio.NewScanner(output)
	r.cmd.Env = append(os.Environ(), setupVariable+"="+string(text), "VIP_NAME=stale", "GORACE=atexit_sleep_ms=0")
	r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr, r.cmd.ExtraFiles = t.TempDir(), theirOutput, theirOutput, []*os.File{theirOrders}
	for _, f := range adjust {
		f(r.cmd)
	}
	r.check(r.cmd.Start())
	theirOrders.Close()
	theirOutput.Close()
	t.Cleanup(func() {
		_ = r.cmd.Process.Kill()
		_ = r.cmd.Wait()
		orders.Close()
		output.Close()
	})
	r.await("phase starting")
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v, after %q", err, r.seen)
	}
}

func (r *rig) order(text vip.Reason) {
	r.Helper()
	_, err := fmt.Fprintln(r.orders, text)
	r.check(err)
}

func (r *rig) signal(signal syscall.Signal) {
	r.Helper()
	r.check(r.cmd.Process.Signal(signal))
}

// scan reads a line, and returns false once no process has the output open.
func (r *rig) scan() bool {
	r.Helper()
	r.check(r.output.SetReadDeadline(time.Now().Add(timeout)))
	more := r.lines.Scan()
	r.check(r.lines.Err())
	r.seen = append(r.seen, r.lines.Text())
	return more
}

// await returns the rest of the next line that starts with prefix.
func (r *rig) await(prefix string) string {
	r.Helper()
	for r.scan() {
		if rest, ok := strings.CutPrefix(r.lines.Text(), prefix); ok {
			return rest
		}
	}
	r.Fatalf("no line starts with %q, after %q", prefix, r.seen)
	return ""
}

// awaitPID reads a line that is a word and a process's ID.
func (r *rig) awaitPID(word string) int {
	r.Helper()
	pid, err := strconv.Atoi(r.await(word + " "))
	r.check(err)
	return pid
}

// awaitSilence waits for the supervisor and every descendant, since each has
// the output open.
func (r *rig) awaitSilence() {
	r.Helper()
	for more := true; more; {
		more = r.scan()
	}
}

func (r *rig) awaitExit(want int) {
	r.Helper()
	r.awaitSilence()
	_ = r.cmd.Wait()
	if got := r.cmd.ProcessState.ExitCode(); got != want {
		r.Fatalf("exit status %d, want %d, after %q", got, want, r.seen)
	}
}

// printed fails unless exactly these lines, of those with the prefix, were read.
func (r *rig) printed(prefix string, want ...string) {
	r.Helper()
	var got []string
	for _, line := range r.seen {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			got = append(got, rest)
		}
	}
	if !slices.Equal(got, want) {
		r.Errorf("after %q: got %q, want %q", prefix, got, want)
	}
}
