package control

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/atomicfile"
	"github.com/nomadvip/nomad-vip/internal/steering"
)

// order is what a track file is to hold.
type order struct {
	value int
	// fault puts the instance in FAULT for now. The file gets value afterwards.
	fault bool
}

// trackFiles writes the files that keepalived tracks.
type trackFiles struct {
	// written has the value of each file that is ours.
	written map[string]int
	// watchdog is the process that ends a FAULT if this one cannot.
	// While a FAULT is meant to last, it is replaced before its time is up.
	watchdog  *exec.Cmd
	startedAt time.Time
	// writeErr is why the last write failed, if it did.
	writeErr error
	trackDirectory
}

// unwritten stands for the value of a file that an earlier process wrote.
const unwritten = -1 << 31

// check has the next apply restore each file that no longer holds its value, as after keepalived's `init_file … overwrite`.
func (t *trackFiles) check(dir, sockets string) {
	for path, want := range t.written {
		if got, err := readTrackFile(path); err != nil || got != want {
			t.written[path] = unwritten
		}
	}
	if dir != "" {
		t.look(dir, sockets)
	}
}

// problem says why keepalived cannot be told anything, or is empty.
func (t *trackFiles) problem() string {
	if t.writeErr == nil {
		return t.trouble
	}
	first, _, _ := strings.Cut(t.writeErr.Error(), "\n")
	return cmp.Or(t.trouble, "a track file cannot be written: "+first)
}

// apply makes the files hold their orders. One that is no longer wanted gets "no
// opinion", which keepalived is sure to notice whatever its version.
func (t *trackFiles) apply(orders map[string]order) (err error) {
	defer func() { t.repaired, t.writeErr = t.repaired || t.writeErr != nil && err == nil, err }()
	var faults []string
	unguarded := time.Since(t.startedAt) > steering.FaultLimit/2
	for path, o := range orders {
		if o.fault {
			faults, unguarded = append(faults, path, strconv.Itoa(o.value)), unguarded || t.written[path] != steering.ValueFault
		}
	}
	if faults != nil && unguarded {
		err = t.startWatchdog(faults)
	}
	guarded := err == nil
	for path, o := range orders {
		if o.fault && guarded {
			o.value = steering.ValueFault
		}
		if last, ours := t.written[path]; !ours || last != o.value {
			err = errors.Join(err, t.write(path, o.value))
		}
	}
	for path := range t.written {
		if _, wanted := orders[path]; !wanted {
			if failed := t.write(path, steering.ValueNoOpinion); failed == nil {
				delete(t.written, path)
			} else {
				err = errors.Join(err, failed)
			}
		}
	}
	if faults == nil && err == nil {
		t.stopWatchdog()
	}
	return err
}

func (t *trackFiles) write(path string, value int) error {
	t.written[path] = unwritten
	if err := atomicfile.Write(path, fmt.Appendln(nil, value)); err != nil {
		return err
	}
	t.written[path] = value
	return nil
}

// WatchdogCommand is the first argument of this program when it runs as a watchdog.
const WatchdogCommand = "end-fault"

// startWatchdog starts a process that outlives this one. Without it, a plugin that
// died or froze in the middle of a handover would leave the host in FAULT.
func (t *trackFiles) startWatchdog(pathsAndValues []string) error {
	watchdog := exec.Command("/proc/self/exe", append([]string{WatchdogCommand}, pathsAndValues...)...)
	if err := watchdog.Start(); err != nil {
		return fmt.Errorf("starting the process that guards a handover: %w", err)
	}
	t.stopWatchdog()
	t.watchdog, t.startedAt = watchdog, time.Now()
	return nil
}

func (t *trackFiles) stopWatchdog() {
	if watchdog := t.watchdog; watchdog != nil {
		_ = watchdog.Process.Kill() // it may have ended by itself
		go func() { _ = watchdog.Wait() }()
	}
	t.watchdog = nil
}

// Watchdog is the whole of a watchdog's process. It takes each file's path and the
// value that it is to have after the handover.
func Watchdog(pathsAndValues []string) {
	time.Sleep(2 * steering.FaultLimit)
	for rest := pathsAndValues; len(rest) >= 2; rest = rest[2:] {
		if now, _ := os.ReadFile(rest[0]); strings.TrimSpace(string(now)) == strconv.Itoa(steering.ValueFault) {
			_ = atomicfile.Write(rest[0], []byte(rest[1]+"\n")) // nobody is left to tell
		}
	}
}
