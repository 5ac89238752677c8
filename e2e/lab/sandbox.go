package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Inside the sandbox every file is on one tmpfs, which ends with the run.
const (
	scratch = "/dev/shm"
	// Repo is where the checkout is, on every host too.
	Repo = scratch + "/repo"
	// tools has nomad and consul.
	tools = scratch + "/tools"
)

const (
	stageVariable = "NOMAD_VIP_LAB_STAGE"
	// nomadVariable names a Nomad binary to use instead of .tools/bin/nomad.
	nomadVariable = "NOMAD_VIP_LAB_NOMAD"
)

// Main runs run in a sandbox and exits with its result. The sandbox is this
// program again, in new PID, mount, network and cgroup namespaces,
// so the kernel ends all that it has started when it dies, however it dies.
func Main(run func() int) { sandbox(run, false) }

// PacedMain is Main for scenarios that run side by side. Start then waits until the machine has room.
func PacedMain(run func() int) {
	paced = true
	sandbox(run, false)
}

// UrgentMain is Main for labs that get four times the usual share of the CPU.
func UrgentMain(run func() int) { sandbox(run, true) }

func sandbox(run func() int, urgent bool) {
	var err error
	switch os.Getenv(stageVariable) {
	case "":
		err = launch(urgent)
	case "enter":
		err = enter()
	default:
		if err = furnish(); err == nil {
			os.Exit(run())
		}
	}
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func launch(urgent bool) error {
	if os.Geteuid() != 0 {
		return errors.New("making namespaces needs root: use make, which calls sudo")
	}
	groups, sweep, err := makeCgroups(urgent)
	if err != nil {
		return err
	}
	defer sweep()

	runtime.LockOSThread() // the death signal is tied to this thread
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"=enter", cgroupsVariable+"="+groups)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET,
		Pdeathsig:  unix.SIGKILL,
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, unix.SIGTERM)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		<-interrupted
		_ = cmd.Process.Kill()
	}()
	return cmd.Wait()
}

// enter moves into the run's cgroups and starts over, since a cgroup namespace
// is rooted where its maker stands and a Go program cannot move all its threads
// into one. Process 1 becomes a shell, which reaps orphans: a host cannot halt
// while a command whose nsenter was killed remains a zombie.
func enter() error {
	runtime.LockOSThread()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return errors.Join(
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
		unix.Mount("proc", "/proc", "proc", 0, ""),
		enterCgroups(),
		os.Setenv(stageVariable, "inside"),
		syscall.Exec("/bin/sh", append([]string{"sh", "-c", `"$0" "$@"; exit`, self}, os.Args[1:]...), os.Environ()),
	)
}

// furnish puts the checkout and the tools where no host's own mounts hide them.
func furnish() error {
	checkout, err := findCheckout()
	if err != nil {
		return err
	}
	nomad := os.Getenv(nomadVariable)
	if nomad == "" {
		nomad = filepath.Join(checkout, ".tools/bin/nomad")
	}
	err = errors.Join(
		unix.Mount("tmpfs", scratch, "tmpfs", 0, "mode=755,size=90%"),
		os.Mkdir(Repo, 0o755),
		unix.Mount(checkout, Repo, "", unix.MS_BIND, ""),
		os.Mkdir(tools, 0o755),
		copyProgram(nomad, tools+"/nomad"),
		copyProgram(filepath.Join(checkout, ".tools/bin/consul"), tools+"/consul"),
	)
	if err != nil {
		return errors.New(err.Error() + "\n`make e2e` gets the tools") // not wrapped, or Main would take it for the run's own exit
	}
	// The user's own clusters and proxies are none of the lab's business.
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "NOMAD_") || strings.HasPrefix(name, "CONSUL_") || strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	return errors.Join(err, os.Setenv("PATH", tools+":/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:"+os.Getenv("PATH")))
}

// copyProgram uses cp to keep the file's descriptor out of this process, whose
// forks would otherwise hold it open for writing while it is executed.
func copyProgram(from, to string) error {
	if out, err := exec.Command("cp", from, to).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func findCheckout() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this inside the nomad-vip checkout")
}
