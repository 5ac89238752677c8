package decide

import "time"

// StableAfter is how long a task must run for its earlier crashes to be forgotten.
const StableAfter = time.Minute

// crashLoop reports whether a task that does the group's work has crashed twice in a row.
// The verdict also stands while the task runs between two crashes, or each start would reset an alert.
func crashLoop(a Allocation, now time.Time) (d Decision, crashing bool) {
	runs := a.Group.Runs()
	for _, t := range a.Group.Tasks {
		serves := t.Run != nil || !runs && t.Hook == ""
		if state := a.Tasks[t.Name]; serves && state.Crashes >= 2 && state.State != "dead" {
			d.Again = later(d.Again, state.RetryAt.Add(StableAfter))
		}
	}
	d.Reason = CrashLoop
	return d, now.Before(d.Again)
}
