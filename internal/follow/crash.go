package follow

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// crashLoop reports whether a task that does the group's work has crashed twice in a row.
// The verdict also stands while the task runs between two crashes, or each start would reset an alert.
func crashLoop(a model.Allocation, now time.Time) (d decision.Decision, crashing bool) {
	runs := a.Group.Runs()
	for _, t := range a.Group.Tasks {
		serves := t.Run != nil || !runs && t.Hook == ""
		if state := a.Tasks[t.Name]; serves && state.Crashes >= 2 && state.State != "dead" {
			d.Again = decision.Later(d.Again, state.RetryAt.Add(model.StableAfter))
		}
	}
	d.Reason = verdict.CrashLoop
	return d, now.Before(d.Again)
}
