package follow

import (
	"testing"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestAPendingGateMakesANodeUnreadyUnlessItsTaskRuns(t *testing.T) {
	for states, want := range map[[2]string]bool{
		{"running", "pending"}: true, {"dead", "running"}: true, {"pending", "running"}: true, {"pending", "pending"}: false,
	} {
		s := serving()
		s.task("gate", states[0], "", longAgo)
		s.task("main", states[1], "", longAgo)
		ready, known := ReadyFor("web", vip.Standing{Keepalived: vip.KeepalivedRunning}, s.Kernel, &Snapshot{Node: s.Node, Allocations: s.Allocations})
		if ready != want || !known {
			t.Errorf("with its gate %s and its task %s: ready is %t, and known %t", states[0], states[1], ready, known)
		}
	}
}

func TestThePluginsOwnTasksDoNotCountAsServing(t *testing.T) {
	for _, own := range []model.Task{guardTask, {Name: "share", Share: true}} {
		s := serving()
		s.task("gate", "pending", "", longAgo)
		s.task("main", "pending", "", longAgo)
		s.add(own, "running", "Started")
		ready, known := ReadyFor("web", vip.Standing{Keepalived: vip.KeepalivedRunning}, s.Kernel, &Snapshot{Node: s.Node, Allocations: s.Allocations})
		if ready || !known {
			t.Errorf("with only its %s task running: ready is %t, and known %t", own.Name, ready, known)
		}
	}
}
