//go:build e2e

package e2e

import (
	"cmp"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// With rescheduling off, a failed allocation stays as one does whose failure Nomad has overlooked.
func TestCoreEvaluationForAFailedGuardKeepsToTheReschedulePolicy(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	job := l.Example("single-writer")
	job.ID = new("once")
	job.TaskGroups[0].ReschedulePolicy = &nomad.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
	l.Submit(job)
	l.AwaitServing(writerPort, l.N1)
	l.N2.AwaitTask("once", "gate", "running")
	l.MoveVIP(l.N2)
	l.Await("the evaluation that the watcher asks for", func() error {
		evaluations, _, err := l.Nomad.Jobs().Evaluations("once", nil)
		var got string
		for _, e := range evaluations {
			if e.TriggeredBy == "alloc-stop" {
				got += e.Status
			}
		}
		return cmp.Or(err, lab.Equal(got, nomad.EvalStatusComplete))
	})
	l.MustCount("once", 2)
	l.AwaitServing(writerPort, l.N2)

	// With rescheduling on, the same call does not keep an allocation from being replaced.
	l.N1.Sh("nomad job stop -detach once")
	l.Await("the writer to stop", func() error { return lab.Equal(l.N2.Listens(writerPort), false) })
	l.Run("single-writer")
	l.AwaitServing(writerPort, l.N2)
	l.N1.AwaitTask("writer", "gate", "running")
	l.MoveVIP(l.N1)
	l.N2.AwaitTask("writer", "guard", "dead")
	allocations, err := l.Allocations("writer")
	l.Must(err)
	for _, a := range allocations {
		if a.ClientStatus == nomad.AllocClientStatusFailed {
			l.N1.Sh("nomad alloc stop -detach " + a.ID)
		}
	}
	l.N2.AwaitTask("writer", "gate", "running")
}
