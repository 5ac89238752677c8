package follow

import (
	"testing"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

func TestRunCopiesAreDescribedAndLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*scene, *model.Run)
		want verdict.Reason
	}{
		"on the holder":          {func(*scene, *model.Run) {}, verdict.Active},
		"on a backup":            {func(s *scene, _ *model.Run) { s.kernel(false, 0) }, verdict.Ready},
		"-backup, on the holder": {func(_ *scene, r *model.Run) { r.Backup = true }, verdict.Ready},
		"-backup, on a backup":   {func(s *scene, r *model.Run) { s.kernel(false, 0); r.Backup = true }, verdict.Active},
		"pending":                {func(s *scene, _ *model.Run) { s.task("main", "pending", "Driver", 0) }, verdict.NotRunning},
		"between two crashes": {func(s *scene, _ *model.Run) {
			s.Tasks["main"] = model.TaskState{State: "running", Crashes: 2, RetryAt: epoch}
		}, verdict.CrashLoop},
		"a name that has gone": {func(_ *scene, r *model.Run) { r.VIP = "db" }, verdict.VIPUnwatched},
		"a VIP of its own":     {func(_ *scene, r *model.Run) { r.VIP, r.DeclaresVIPs = "db", true }, verdict.Running},
		"a variable": {func(s *scene, r *model.Run) {
			r.VIP, s.Kernel.States = "${meta.which}", append(s.Kernel.States, stateOf("db", false, epoch))
		}, verdict.Running},
	} {
		run := &model.Run{VIP: "web"}
		s := newScene(model.Group{Tasks: []model.Task{{Name: "main", Run: run}}}, true)
		s.task("main", "running", "Started", longAgo)
		c.edit(s, run)
		step := new(Follower).Step(epoch, s.Kernel, Snapshot{Node: s.Node, Allocations: s.Allocations, Held: s.Kernel.HeldNames()}, nil)
		if len(step.Verdicts) != 1 || step.Verdicts[0].Reason != c.want || len(step.Begin) > 0 {
			t.Errorf("%s: got %+v, want only the verdict %s", name, step, c.want)
		}
	}
}
