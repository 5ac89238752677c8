package decide

import "testing"

func TestRunCopiesAreDescribedAndLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*scene, *Run)
		want Reason
	}{
		"on the holder":          {func(*scene, *Run) {}, Active},
		"on a backup":            {func(s *scene, _ *Run) { s.kernel(false, 0) }, Ready},
		"-backup, on the holder": {func(_ *scene, r *Run) { r.Backup = true }, Ready},
		"-backup, on a backup":   {func(s *scene, r *Run) { s.kernel(false, 0); r.Backup = true }, Active},
		"pending":                {func(s *scene, _ *Run) { s.task("main", "pending", "Driver", 0) }, NotRunning},
		"between two crashes":    {func(s *scene, _ *Run) { s.Tasks["main"] = TaskState{State: "running", Crashes: 2, RetryAt: epoch} }, CrashLoop},
		"a name that has gone":   {func(_ *scene, r *Run) { r.VIP = "db" }, VIPUnwatched},
		"a VIP of its own":       {func(_ *scene, r *Run) { r.VIP, r.DeclaresVIPs = "db", true }, Running},
		"a variable": {func(s *scene, r *Run) {
			r.VIP, s.Kernel.States = "${meta.which}", append(s.Kernel.States, stateOf("db", false, epoch))
		}, Running},
	} {
		run := &Run{VIP: "web"}
		s := newScene(Group{Tasks: []Task{{Name: "main", Run: run}}}, true)
		s.task("main", "running", "Started", longAgo)
		c.edit(s, run)
		step := new(Follower).Step(epoch, s.Kernel, Snapshot{Node: s.Node, Allocations: s.Allocations, Held: s.Kernel.HeldNames()}, nil)
		if len(step.Verdicts) != 1 || step.Verdicts[0].Reason != c.want || len(step.Begin) > 0 {
			t.Errorf("%s: got %+v, want only the verdict %s", name, step, c.want)
		}
	}
}
