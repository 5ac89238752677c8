package decide

import "time"

// StableAfter is how long a task must run for its earlier crashes to be forgotten.
const StableAfter = time.Minute

// crashLoop reports whether a task has crashed twice in a row. The verdict also
// stands while the task runs between two crashes, or each start would reset an alert.
func crashLoop(a Allocation, now time.Time) (d Decision, crashing bool) {
	for _, t := range a.Tasks {
		if t.Crashes >= 2 && t.State != "dead" {
			d.Again = later(d.Again, t.RetryAt.Add(StableAfter))
		}
	}
	d.Reason = CrashLoop
	return d, now.Before(d.Again)
}
