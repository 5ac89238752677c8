package follow

import (
	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// runCopies describes the live allocations that wait inside `nomad-vip run`.
// They start and stop their programs themselves, so no verdict has an action.
// One that also follows or has a gate gets its verdict from Plan instead.
func runCopies(w World) []decision.Decision {
	var verdicts []decision.Decision
	for _, a := range w.Allocations {
		if g := a.Group; a.Live && g.Runs() && !g.Follows() && !g.StandsBy() {
			d := runCopy(w, a)
			d.Allocation = a
			verdicts = append(verdicts, d)
		}
	}
	return verdicts
}

func runCopy(w World, a model.Allocation) decision.Decision {
	if d, crashing := crashLoop(a, w.Now); crashing {
		return d
	}
	reason := verdict.Ready
	for _, t := range a.Group.Tasks {
		if t.Run == nil {
			continue
		}
		state, unknown := decision.FindVIP(w.Kernel, w.Node.Expand(t.Run.VIP))
		switch {
		case a.Tasks[t.Name].State != "running":
			return decision.Decision{Reason: verdict.NotRunning}
		case unknown == verdict.VIPUnwatched && !t.Run.DeclaresVIPs:
			return decision.Decision{Reason: verdict.VIPUnwatched}
		case unknown != "" || t.Run.Promotes:
			reason = verdict.Running // only it knows its VIP, or whether its hooks have succeeded
		case state.Held() != t.Run.Backup && reason == verdict.Ready:
			reason = verdict.Active
		}
	}
	return decision.Decision{Reason: reason}
}
