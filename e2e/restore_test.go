//go:build e2e

package e2e

import (
	"slices"
	"syscall"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// An agent that dies between a task's end and its next start recovers the task from its old
// handle. It then marks the task as running, but tells neither the servers nor the other tasks.
func TestCoreTasksThatWereAboutToRestartAreRestored(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true})
	const program lab.Program = `^/bin/busybox sleep 3600$`
	jobs := map[string]string{"gated": vipTask(`wait_for = "web"`, false), "shared": shareTask}
	for name, task := range jobs {
		job := l.Idler(name, "", lab.Constraint("${node.unique.name}", "=", "n1")+task, `kill_timeout = "30s"`)
		job.TaskGroups[0].Tasks[1].KillSignal = "SIGCONT" // so that it ends only when the test says
		l.Submit(job)
	}
	for name := range jobs {
		l.N1.AwaitTask(name, "t", "running")
		allocations, err := l.Allocations(name)
		l.Must(err)
		l.N1.Sh("setsid -f nomad alloc restart -all-tasks " + allocations[0].ID + " >/dev/null 2>&1")
		l.N1.AwaitTask(name, "vip", "pending")
	}
	l.N1.Signal(lab.Plugin, syscall.SIGSTOP) // so that its tasks do not start again
	l.N1.End(program, syscall.SIGKILL)
	for name := range jobs {
		l.N1.AwaitTask(name, "t", "pending")
	}
	l.N1.End(lab.NomadAgent, syscall.SIGKILL)
	l.N1.End(lab.Plugin, syscall.SIGKILL)
	l.MoveVIP(l.N2)
	l.N1.StartNomad()

	l.N1.AwaitTask("shared", "t", "running")
	l.N1.AwaitTask("gated", "vip", "running")
	l.MoveVIP(l.N1)
	l.N1.AwaitTask("gated", "t", "running")
	for name := range jobs {
		l.MustCount(name, 1)
	}
}

// Two plugins on one host would both write the track files.
func TestCorePluginThatTheNextAgentCannotReachIsEnded(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, NoConsul: true, NoWatcher: true})
	l.N1.AwaitAttribute("vip.held", "true")
	frozen := l.N1.Signal(lab.Plugin, syscall.SIGSTOP)
	l.N1.End(lab.NomadAgent, syscall.SIGKILL)
	l.N1.StartNomad()
	l.N1.End(lab.Keepalived, syscall.SIGTERM)
	l.N1.AwaitAttribute("vip.held", "false")
	l.Must(lab.Equal(slices.Contains(frozen, l.N1.PID(lab.Plugin)), false))
}
