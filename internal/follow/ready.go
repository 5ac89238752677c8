package follow

import (
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// ReadyFor says whether a node could take a VIP and serve, as far as the node
// itself can tell. It cannot see that a job has no copy on it. snapshot may be nil.
func ReadyFor(name string, standing vip.Standing, kernel *vip.Reading, snapshot *Snapshot) (ready, known bool) {
	unfit := slices.Contains([]vip.SteeringState{vip.SteeringFailing, vip.SteeringBroken, vip.SteeringAvoided}, standing.Steering)
	switch {
	case unfit || standing.Problem != "" || !standing.Keepalived.CanTakeOver():
		return false, true
	case snapshot == nil || snapshot.Lost:
		return false, false
	case !snapshot.Node.Eligible || slices.ContainsFunc(snapshot.Allocations, func(a model.Allocation) bool { return a.Live && !waitsWell(a, name, kernel) }):
		return false, true
	}
	known = standing.Keepalived == vip.KeepalivedRunning
	return known, known
}

// waitsWell is false if the allocation has a gate or a run for the VIP that would not let its program start.
func waitsWell(a model.Allocation, name string, kernel *vip.Reading) bool {
	means := func(written string) bool {
		state, found := kernel.Find(vip.CleanName(written))
		return found && state.Name == name
	}
	// A restart that misses a starting task leaves the gate pending for as long as that task serves.
	serves := slices.ContainsFunc(a.Group.Tasks, func(t model.Task) bool {
		return t.Hook == "" && t.ExitWithout == "" && !t.Share && a.Tasks[t.Name].State == "running"
	})
	return !slices.ContainsFunc(a.Group.Tasks, func(t model.Task) bool {
		state := a.Tasks[t.Name]
		return t.Run != nil && !t.Run.Backup && means(t.Run.VIP) && state.State != "running" ||
			t.WaitFor != "" && means(t.WaitFor) && (state.Failed || state.State == "pending" && !serves)
	})
}
