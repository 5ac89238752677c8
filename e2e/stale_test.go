//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// The watcher takes the client's word for whether a task runs from this answer.
func TestCoreClientSaysWhetherATaskRuns(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	l.Run("standby")
	awaitActive(l, l.N1)
	l.MoveVIP(l.N2)
	awaitActive(l, l.N2)
	started := taskStarts(l.N2.AwaitTask("ingress", "haproxy", "running"))
	allocations, err := l.Allocations("ingress")
	l.Must(err)
	for _, a := range allocations {
		err := l.Nomad.Allocations().Signal(&nomad.Allocation{ID: a.ID}, nil, "haproxy", "SIGCONT")
		l.Must(lab.Equal(err == nil, a.NodeName == l.N2.Name))
		l.Must(lab.Equal(err == nil || strings.Contains(err.Error(), "Task not running"), true))
		// A gate takes no signals, and Nomad finds that out only if the gate runs.
		err = l.Nomad.Allocations().Signal(&nomad.Allocation{ID: a.ID}, nil, "gate", "SIGCONT")
		l.Must(lab.Contains(fmt.Sprint(err), map[string]string{l.N1.Name: "SignalTask", l.N2.Name: "Task not running"}[a.NodeName]))
	}
	l.N1.AwaitEvent("ingress", "gate", "signal")
	l.N1.AwaitTask("ingress", "gate", "running")
	l.N2.AwaitEvent("ingress", "haproxy", "signal")
	l.Must(lab.Equal(taskStarts(l.N2.AwaitTask("ingress", "haproxy", "running")), started))
}

func TestGuardedJobStandsByAgainAfterItsAgentDiedUnheard(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	tripGuardUnheard(l)
	l.N1.End(lab.NomadAgent, syscall.SIGKILL)
	l.N1.StartNomad()
	l.N1.AwaitTask("writer", "gate", "running")
	l.MustCount("writer", 3)
}

func TestGuardedJobServesAgainAfterItsAgentForgotItUnheard(t *testing.T) {
	collectAtOnce := "log_level = \"debug\"\nclient {\ngc_max_allocs = 1\ngc_interval = \"1s\"\n}\n"
	l := start(t, lab.Config{NoConsul: true, Client: pluginBlock("") + collectAtOnce})
	tripGuardUnheard(l)
	l.Await("the agent to collect the allocation", func() error { return lab.Contains(l.N1.Log("nomad"), "alloc garbage collected") })
	l.N1.End(lab.NomadAgent, syscall.SIGKILL)
	l.MoveVIP(l.N1)
	l.N1.StartNomad()
	l.AwaitServing(writerPort, l.N1)
}

// An agent that is stopped while a report is on its way takes that report for delivered.
func TestGuardedJobServesAgainThoughItsVIPWasBackBeforeItsAgent(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	tripGuardUnheard(l)
	l.Await("the report, which is far larger than a heartbeat, to be on its way", func() error {
		return lab.Equal(l.N1.Sh(`ss -Htn 'dport = :4647' | awk '$3 > 3000'`) != "", true)
	})
	l.N1.End(lab.NomadAgent, syscall.SIGINT)
	l.MoveVIP(l.N1)
	l.N1.StartNomad()
	l.AwaitServing(writerPort, l.N1)
}

// tripGuardUnheard moves the VIP away from a writer on N1, whose end the servers do not hear of.
func tripGuardUnheard(l *lab.Lab) {
	l.Run("standby-guard")
	l.AwaitServing(writerPort, l.N1)
	l.N1.AwaitTask("writer", "guard", "running")
	l.N1.AwaitReason("writer", "active")

	// What the agent sends from now on is lost, but the next agent's connections work.
	ports := l.N1.Sh(`ss -Htn 'dport = :4647' | awk '{ sub(".*:", "", $4); print $4 }' | paste -sd,`)
	l.N1.Drop("tcp sport { " + strings.TrimSpace(ports) + " }")
	l.MoveVIP(l.N2)
	l.Await("the guard to stop the writer", func() error { return lab.Equal(l.N1.Listens(writerPort), false) })
}
