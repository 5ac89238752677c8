package follow

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// vacated is a system job's allocation that was stopped just as the VIP came back.
func vacated() *scene {
	s := leftBehind()
	s.vipBack()
	s.Group.Type, s.Live, s.Migrating = "system", false, true
	s.task("main", "dead", "Killed", -time.Minute)
	s.called("a", decision.Stop, decision.Done, -time.Minute)
	return s
}

func TestSystemVacancy(t *testing.T) {
	waiting, asking := ruling{reason: verdict.AwaitingPlacement, again: 3 * second}, ruling{reason: verdict.AwaitingPlacement, action: decision.Reevaluate}
	waited := func(s *scene) { s.plan(-3 * second) }
	judge(t, vacated, []row{
		{"Nomad gets its chance", func(*scene) {}, waiting},
		{"still empty", waited, asking},
		{"asking", func(s *scene) { waited(s); s.calling("a", decision.Reevaluate) }, ruling{reason: verdict.AwaitingPlacement}},
		{"asked", func(s *scene) { waited(s); s.called("a", decision.Reevaluate, decision.Done, 0) }, ruling{}},
		{"asking just failed", func(s *scene) { waited(s); s.called("a", decision.Reevaluate, decision.Failed, 0) }, ruling{reason: verdict.AwaitingPlacement, again: second}},
		{"asking failed", func(s *scene) { waited(s); s.called("a", decision.Reevaluate, decision.Failed, -second) }, asking},
		{"stopped by the watcher before", func(s *scene) { s.memory = Memory{}; waited(s) }, asking},
		{"stopped long ago", func(s *scene) { s.memory = Memory{}; s.task("main", "dead", "Killed", longAgo); waited(s) }, asking},
		{"lost with its node", func(s *scene) { s.Migrating, s.Lost = false, true; waited(s) }, asking},
		{"asked before the VIP last came", func(s *scene) {
			s.called("a", decision.Reevaluate, decision.Done, -time.Minute)
			s.kernel(true, -10*second)
			waited(s)
		}, asking},
		{"unknown", func(s *scene) { waited(s); s.Kernel.Unknown = true }, ruling{reason: verdict.ReadingUnknown}},
		{"filled", func(s *scene) {
			s.Allocations = append(s.Allocations, model.Allocation{ID: "next", Created: 3, Group: s.Group, Live: true})
		}, ruling{}},
		{"only another group's is newer", func(s *scene) {
			s.Allocations = append(s.Allocations, model.Allocation{ID: "other", Created: 3, Group: model.Group{Job: s.Group.Job, Name: "other"}})
		}, waiting},
		{"the kernel disagrees", func(s *scene) { s.kernel(false, 0) }, ruling{}},
		{"the servers disagree", func(s *scene) { s.Node = nodeOf("n1", false) }, ruling{}},
		{"the node drains", func(s *scene) { s.Node.Eligible = false }, ruling{}},
		{"the job was stopped", func(s *scene) { s.Migrating = false }, ruling{}},
		{"vip_follow is off", func(s *scene) { s.Group.Follow = "off" }, ruling{}},
		{"a service job", func(s *scene) { s.Group.Type = "service" }, ruling{}},
	})
}

// overlooked is a guarded allocation that has failed, and should have been replaced a minute ago.
func overlooked() *scene {
	s := ousted()
	s.add(guardTask, "dead", "Not Restarting")
	s.Group.Type, s.Live, s.ReplaceBy = "service", false, at(-time.Minute)
	return s
}

func TestOverlookedFailureOfAGuardedAllocation(t *testing.T) {
	asking := ruling{reason: verdict.AwaitingPlacement, action: decision.Reevaluate}
	waited := func(s *scene) { s.plan(-3 * second) }
	judge(t, overlooked, []row{
		{"Nomad gets its chance", func(*scene) {}, ruling{reason: verdict.AwaitingPlacement, again: 3 * second}},
		{"still overlooked", waited, asking},
		{"asked", func(s *scene) { waited(s); s.called("a", decision.Reevaluate, decision.Done, 0) }, ruling{}},
		{"asking failed", func(s *scene) { waited(s); s.called("a", decision.Reevaluate, decision.Failed, -second) }, asking},
		{"an earlier watcher asked", func(s *scene) { s.Migrating = true }, ruling{}},
		{"its delay is not over", func(s *scene) { s.ReplaceBy = at(time.Hour) }, ruling{}},
		{"replaced", func(s *scene) { s.ReplaceBy = time.Time{} }, ruling{}},
		{"it has no guard", func(s *scene) { s.Group.Tasks = ousted().Group.Tasks }, ruling{}},
		{"a batch job", func(s *scene) { s.Group.Type = "batch" }, ruling{}},
		{"a system job, which Nomad never reschedules", func(s *scene) { s.Group.Type = "system" }, ruling{}},
	})
}

func TestTheWatcherWakesWhenAFailedAllocationShouldHaveBeenReplaced(t *testing.T) {
	s := overlooked()
	s.ReplaceBy = at(5 * second)
	step := new(Follower).Step(at(0), s.Kernel, Snapshot{Node: s.Node, Allocations: s.Allocations}, nil)
	if len(step.Verdicts) > 0 || !step.Again.Equal(s.ReplaceBy) {
		t.Errorf("got %+v", step)
	}
}
