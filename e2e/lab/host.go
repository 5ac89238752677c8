package lab

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Host is one machine.
type Host struct {
	Name, IP string

	lab    *Lab
	number int
	dir    string // its disk
	boots  int
	init   atomic.Pointer[exec.Cmd] // nil while it is off
}

// ownDirs are the directories that are on a host's own disk.
var ownDirs = []string{"/etc/keepalived", "/opt", "/usr/local/bin"}

func (l *Lab) newHost(name string, number int) *Host {
	h := &Host{Name: name, IP: fmt.Sprint("192.0.2.", number), lab: l, number: number, dir: filepath.Join(l.dir, name)}
	for _, dir := range ownDirs {
		l.Must(os.MkdirAll(h.dir+dir, 0o755))
	}
	l.hosts = append(l.hosts, h)
	return h
}

// boot makes the host's namespaces, with a process 1 that only reaps.
func (h *Host) boot() {
	h.lab.t.Helper()
	script := []string{
		"set -e", "mount -t proc proc /proc", "hostname " + h.Name, "ip link set lo up",
		"mount -t tmpfs -o mode=755 tmpfs /run", "mount -t tmpfs tmpfs /tmp", "mount -t tmpfs -o mode=755 tmpfs /var/lib",
		"mkdir -p " + TrackDir, // as the packages have systemd do
		// Nomad signals the process ids that it stored before a reboot.
		fmt.Sprintf("echo %d > /proc/sys/kernel/ns_last_pid", 1+h.boots%6*5000),
	}
	for _, dir := range ownDirs {
		script = append(script, fmt.Sprintf("mount --bind %s%s %[2]s", h.dir, dir))
	}
	script = append(script, "echo up", "exec env --ignore-signal=CHLD sleep infinity")
	cmd := exec.Command("sh", "-c", strings.Join(script, "\n"))
	cmd.Dir, cmd.Stderr = "/", os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS}
	out, err := cmd.StdoutPipe()
	h.lab.Must(err)
	h.lab.Must(cmd.Start())
	h.init.Store(cmd)
	h.boots++
	_, err = bufio.NewReader(out).ReadString('\n')
	h.lab.Must(err)
}

// MAC returns the hardware address of the host's eth0.
func (h *Host) MAC() string { return fmt.Sprintf("02:00:00:00:00:%02x", h.number) }

// plugIn joins the host's eth0 to the switch, where its port has its name.
func (h *Host) plugIn() {
	bridge := "br0"
	if h.delayed() {
		bridge = "br-" + h.Name
	}
	// Process ids mean nothing in the switch's PID namespace, so only its network is entered.
	out, err := exec.Command("nsenter", "-n", "-t", strconv.Itoa(h.lab.Switch.pid()), "sh", "-c", fmt.Sprintf(
		"ip link add %s type veth peer name eth0 address %s netns %d && ip link set %[1]s master %[4]s up",
		h.Name, h.MAC(), h.pid(), bridge)).CombinedOutput()
	if err != nil {
		h.lab.t.Fatal(err, string(out))
	}
	h.Sh(fmt.Sprintf("echo 1 > /proc/sys/net/ipv6/conf/eth0/keep_addr_on_down && ip link set eth0 up && "+
		"ip addr add %s/24 dev eth0 && ip addr add 2001:db8::%d/64 dev eth0 nodad", h.IP, h.number))
}

// halt kills every process of the host at once.
func (h *Host) halt() {
	if cmd := h.init.Swap(nil); cmd != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}
}

// On reports whether the host has power.
func (h *Host) On() bool { return h.init.Load() != nil }

func (h *Host) pid() int {
	if cmd := h.init.Load(); cmd != nil {
		return cmd.Process.Pid
	}
	return -1
}

// Path returns where this process finds a file of the running host.
func (h *Host) Path(path string) string { return fmt.Sprintf("/proc/%d/root%s", h.pid(), path) }

// Write replaces a file of the running host.
func (h *Host) Write(path, text string) {
	h.lab.t.Helper()
	h.lab.Must(os.MkdirAll(filepath.Dir(h.Path(path)), 0o755))
	h.lab.Must(os.WriteFile(h.Path(path), []byte(text), 0o644))
}

// environment is all that a program on a host gets from the caller. A variable such as
// PREFIX would send an installation out of the directories that are the host's own.
func environment() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=/tmp", "GOGC=" + os.Getenv("GOGC")}
}

// Command returns a command to run on the host, with the environment of an
// operator who has full rights in Nomad and Consul.
func (h *Host) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"-t", strconv.Itoa(h.pid()), "-m", "-n", "-u", "-p", "--"}, args...)...)
	cmd.Env = append(environment(), h.OperatorEnv()...)
	cmd.WaitDelay = time.Second
	return cmd
}

// Result is what a command printed, and its exit code.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Try runs a shell script on the host.
func (h *Host) Try(script string) Result {
	h.lab.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), h.lab.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := h.Command(ctx, "sh", "-c", script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err, exit := cmd.Run(), (*exec.ExitError)(nil); !errors.As(err, &exit) {
		h.lab.Must(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Sh runs a shell script that must succeed, and returns its output.
func (h *Host) Sh(script string) string {
	h.lab.t.Helper()
	r := h.Try(script)
	if r.Code != 0 {
		h.lab.t.Fatal(fmt.Sprintf("on %s, `%s` exited with %d: %s%s", h.Name, script, r.Code, r.Stdout, r.Stderr))
	}
	return r.Stdout
}

// Spawn starts a program on the host, without the operator's rights. Log(name) has its output.
func (h *Host) Spawn(name string, args ...string) {
	h.lab.t.Helper()
	log, err := os.OpenFile(filepath.Join(h.dir, name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	h.lab.Must(err)
	defer log.Close()
	// It is left to the host's process 1, as a daemon is.
	cmd := h.Command(context.Background(), append([]string{"setsid", "-f"}, args...)...)
	cmd.Env = environment()
	cmd.Stdout, cmd.Stderr = log, log
	h.lab.Must(cmd.Run())
}
