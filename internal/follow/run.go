package follow

import (
	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// runCopy describes a live allocation that waits inside `nomad-vip run`. It starts
// and stops its program itself, so no verdict has an action.
func (p planner) runCopy(a model.Allocation) decision.Decision {
	reason := verdict.Ready
	for _, t := range a.Group.Tasks {
		if t.Run == nil {
			continue
		}
		state, unknown := decision.FindVIP(p.Kernel, p.Node.Expand(t.Run.VIP))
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
