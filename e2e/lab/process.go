package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Program matches the command lines of one program's processes.
type Program string

// The programs on a host.
const (
	Keepalived  Program = `^keepalived `
	NomadAgent  Program = `^nomad agent `
	ConsulAgent Program = `^consul agent `
	Plugin      Program = `/plugins/nomad-vip$`
	Watcher     Program = `^\S*nomad-vip watch`
)

// PIDs returns the ids, as this process sees them, of a program's processes on the host.
func (h *Host) PIDs(program Program) []int {
	// Every task shares the host's name, whatever else it has of its own.
	own, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/uts", h.pid()))
	if err != nil {
		return nil
	}
	pattern := regexp.MustCompile(string(program))
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	var pids []int
	for _, dir := range dirs {
		if namespace, _ := os.Readlink(dir + "/ns/uts"); namespace != own {
			continue
		}
		line, _ := os.ReadFile(dir + "/cmdline") // empty if it has just ended
		if pattern.MatchString(strings.TrimSpace(strings.ReplaceAll(string(line), "\x00", " "))) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			pids = append(pids, pid)
		}
	}
	return pids
}

// MainPIDs is PIDs without the program's forks, which have its command line for a
// moment: a server's child for one request, or any child before it starts another program.
func (h *Host) MainPIDs(program Program) []int {
	all := h.PIDs(program)
	return slices.DeleteFunc(slices.Clone(all), func(pid int) bool {
		parent, alive := Parent(pid)
		return !alive || slices.Contains(all, parent)
	})
}

// Parent returns the id of a process's parent, unless the process has gone.
func Parent(pid int) (parent int, alive bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // empty if it has gone
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	_, err := fmt.Sscan(rest, &parent)
	return parent, err == nil
}

// PID waits until the program has exactly one process, and returns its id.
func (h *Host) PID(program Program) int {
	h.lab.t.Helper()
	var pids []int
	h.lab.Await(fmt.Sprintf("one %s on %s", program, h.Name), func() error {
		pids = h.PIDs(program)
		return Equal(len(pids), 1)
	})
	return pids[0]
}

// Signal signals all of a program's processes, and returns their ids.
func (h *Host) Signal(program Program, signal syscall.Signal) []int {
	pids := h.PIDs(program)
	h.lab.Note(fmt.Sprintf("%s: signal %q to %s %v", h.Name, signal, program, pids))
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have ended by itself
	}
	return pids
}

// End signals a program's processes and waits until they have gone.
func (h *Host) End(program Program, signal syscall.Signal) {
	h.lab.t.Helper()
	if signal == syscall.SIGKILL {
		h.Signal(program, syscall.SIGSTOP) // so that none sees another die and tidies up
	}
	pids := h.Signal(program, signal)
	h.lab.Await(fmt.Sprintf("%s to end on %s", program, h.Name), func() error {
		for _, pid := range pids {
			// A parent that is frozen does not reap.
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			if err == nil && Contains(string(status), "(zombie)", "Threads:\t1\n") != nil {
				return fmt.Errorf("process %d remains", pid)
			}
		}
		return nil
	})
}
