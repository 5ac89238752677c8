//go:build e2e

package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestRunRestartsWhileThePluginIsFrozen(t *testing.T) {
	// Nomad adds up to a quarter to the restart delay, and a busy machine some more.
	const restartDelay, twinPort, limit = time.Second, 8001, 3 * time.Second
	const twinProgram lab.Program = `^/bin/busybox httpd -f -p 8001`
	l := start(t, lab.Config{NoConsul: true, Steering: true})
	l.Submit(l.SteeredJob("count = 2"))
	twin := runJob(l, "twin", "raw_exec", true, httpdAfter("web", twinPort)...)
	twin.TaskGroups[0].Tasks[1].RestartPolicy = &nomad.RestartPolicy{Attempts: new(10), Delay: new(restartDelay)}
	l.Submit(twin)
	l.AwaitRunning("steered", l.Clients...)
	l.AwaitRunning("twin", l.Clients...)
	l.SettleOn(l.N1)
	l.AwaitServing(lab.SteeredPort, l.N1)
	l.AwaitServing(twinPort, l.N1)

	l.N1.Signal(lab.Plugin, syscall.SIGSTOP)
	steered, unsteered := outageOfACrash(l, lab.SteeredProgram, lab.SteeredPort), outageOfACrash(l, twinProgram, twinPort)
	t.Logf("outage with -steer: %v, without: %v", steered, unsteered)
	if steered > unsteered+time.Second || unsteered > limit {
		t.Errorf("the outage was %v with -steer and %v without", steered, unsteered)
	}

	// Each run still follows the VIP, and joins the plugin again when that wakes.
	l.MoveVIP(l.N2)
	awaitListener(l, lab.SteeredPort, l.N2)
	awaitListener(l, twinPort, l.N2)
	l.N1.Signal(lab.Plugin, syscall.SIGCONT)
	l.SettleOn(l.N1)
	l.AwaitServing(lab.SteeredPort, l.N1)
}

// outageOfACrash kills a program on n1, and returns how long the VIP's port then gave no answer.
func outageOfACrash(l *lab.Lab, program lab.Program, port int) time.Duration {
	crashed := time.Now()
	l.N1.End(program, syscall.SIGKILL)
	l.Await("an answer after the crash", func() error { return lab.Equal(l.Probe(port, 20*time.Millisecond) != "", true) })
	return time.Since(crashed)
}

// confinedJob is runJob with a shell script that takes something away from run, and
// then starts it as "$0" "$@".
func confinedJob(l *lab.Lab, name string, share bool, port int, script string) *nomad.Job {
	job := runJob(l, name, "raw_exec", share)
	tasks := job.TaskGroups[0].Tasks
	tasks[len(tasks)-1].Config = map[string]any{
		"command": "unshare",
		"args":    append([]string{"--mount", "sh", "-ec", script, lab.Binary, "run"}, httpdAfter("web", port)...),
	}
	return job
}

func TestRunDoesWithoutTheKernelOrTheSocketOrSaysWhyNot(t *testing.T) {
	const (
		hideNet = `mount -t tmpfs none /proc/$$/net; `
		// Without its capabilities, root too obeys the socket's mode.
		denySocket = `chmod 0 $NOMAD_ALLOC_DIR/vip/socket; set -- --bounding-set=-all --inh-caps=-all "$0" "$@"; `
	)
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true})
	l.Submit(confinedJob(l, "blind", true, 8001, hideNet+`exec "$0" "$@"`))
	l.Submit(confinedJob(l, "denied", true, 8002, denySocket+`exec setpriv "$@"`))
	l.Submit(confinedJob(l, "alone", false, 8003, hideNet+`exec "$0" "$@"`))
	l.Submit(confinedJob(l, "cut-off", true, 8004, denySocket+`exec unshare --net setpriv "$@"`))
	for _, holder := range []*lab.Host{l.N1, l.N2, l.N1} {
		l.MoveVIP(holder)
		for _, port := range []int{8001, 8002} {
			l.AwaitServing(port, holder)
			awaitListener(l, port, holder)
		}
	}
	awaitStderr(l, l.N1, "blind", "t", "comes from the plugin", "/proc/self/net/raw")
	awaitStderr(l, l.N1, "denied", "t", "not reporting or steering", "permission denied")
	for job, cause := range map[string]string{"alone": "has no share task to ask", "cut-off": "may not open the share task's socket"} {
		l.N1.AwaitEvent(job, "t", "Exit Code: 1")
		log := awaitStderr(l, l.N1, job, "t", cause)
		l.Must(lab.Equal(strings.Count(log, "\n"), 1))
	}

	// On a noexec mount the share task says why its copy cannot start, and serves the installed binary.
	for _, h := range l.Clients {
		h.Sh("cd /opt/nomad/data && mount --rbind alloc alloc && mount -o remount,bind,noexec alloc")
	}
	l.Submit(runJob(l, "copied", "raw_exec", true, httpdAfter("web", 8005)...))
	l.Submit(confinedJob(l, "installed", true, 8006, `exec "$0" "$@"`))
	l.N1.AwaitEvent("copied", "vip", "mounted noexec")
	l.N1.AwaitEvent("copied", "t", "permission denied")
	l.AwaitServing(8006, l.N1)
	l.RunWatcher("driver=raw_exec") // the exec driver can run nothing there: its chroot is on that mount
	l.N1.AwaitEvent("nomad-vip", "vip", "mounted noexec")
}

func TestRunIsNotReadyWhileAReloadFailsItsVerify(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, Steering: true})
	l.Submit(runJob(l, "verified", "raw_exec", true, append([]string{"-verify", "test ! -e " + lab.Broken}, httpdAfter("-steer web", 8001)...)...))
	l.AwaitRunning("verified", l.Clients...)
	l.SettleOn(l.N1)
	reloadBadly := func() {
		l.N2.Write(lab.Broken, "")
		l.N2.Signal(`^\S*/vip/nomad-vip run `, syscall.SIGUSR2)
		l.N2.AwaitTrackValue("web", "0")
	}
	reloadBadly()
	l.N2.Sh("rm " + lab.Broken)
	l.N2.AwaitTrackValue("web", "1")

	reloadBadly()
	l.N1.PowerOff()
	l.AwaitServing(8001, l.N2)
}
