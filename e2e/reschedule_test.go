//go:build e2e

package e2e

import (
	"cmp"
	"slices"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// With rescheduling off, a failed allocation stays as one does whose failure Nomad has overlooked.
func TestCoreEvaluationForAFailedGuardKeepsToTheReschedulePolicy(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	job := l.Example("standby-guard")
	job.TaskGroups[0].ReschedulePolicy = &nomad.ReschedulePolicy{Attempts: new(0), Unlimited: new(false), Delay: new(5 * time.Second)}
	l.Submit(job)
	l.AwaitServing(writerPort, l.N1)
	l.N2.AwaitTask("writer", "gate", "running")
	l.MoveVIP(l.N2)
	l.Await("the evaluation that the watcher asks for", func() error {
		evaluations, _, err := l.Nomad.Jobs().Evaluations("writer", nil)
		var got string
		for _, e := range evaluations {
			if e.TriggeredBy == "alloc-stop" {
				got += e.Status
			}
		}
		return cmp.Or(err, lab.Equal(got, nomad.EvalStatusComplete))
	})
	l.MustCount("writer", 2)
	l.AwaitServing(writerPort, l.N2)
}

// Nomad can give a failed allocation the id of a later evaluation that it never makes.
// Deleting that evaluation leaves the same records.
func TestCoreFailedGuardIsReplacedThoughItsEvaluationIsLost(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	job := l.Example("standby-guard")
	job.TaskGroups[0].ReschedulePolicy.Delay = new(10 * time.Second)
	l.Submit(job)
	l.AwaitServing(writerPort, l.N1)
	l.N2.AwaitTask("writer", "gate", "running")
	l.MoveVIP(l.N2)
	l.Await("a time to be set for the replacement", func() error {
		allocations, err := l.Allocations("writer")
		planned := slices.ContainsFunc(allocations, func(a *nomad.AllocationListStub) bool { return a.FollowupEvalID != "" })
		return cmp.Or(err, lab.Equal(planned, true))
	})

	l.N1.Sh("nomad operator scheduler set-config -pause-eval-broker=true")
	lab.AwaitCaughtUp(l.Clients...) // the news of the move makes evaluations too
	l.N1.Sh(`nomad eval delete -yes -filter 'JobID == "writer" and Status == "pending" and TriggeredBy != "alloc-stop"'`)
	l.N1.Sh("nomad operator scheduler set-config -pause-eval-broker=false")

	l.N1.AwaitTask("writer", "gate", "running")
	l.MustCount("writer", 3)
}
