package decide

import "time"

// reportPatience is how long a client gets to report that an allocation has ended.
const reportPatience = 5 * time.Second

// unreported decides on an allocation that has ended on its client, though the
// servers show it running. That happens when the agent stops just as a guard
// trips, or restores a task whose gate is pending. The servers place no
// replacement until the allocation is stopped.
func (p planner) unreported(last attempt, noticed time.Time) Decision {
	due := noticed.Add(reportPatience)
	if last.action == Stop {
		due = last.after(stopPatience)
	}
	switch {
	case last.inFlight():
		return Decision{Reason: Stopping}
	case p.Now.Before(due):
		return Decision{Reason: Stopping, Again: due}
	}
	return Decision{Reason: EndUnreported, Action: Stop}
}

// forgottenAt returns when a client took an allocation from the servers anew, if its
// gate had opened and nothing has started since. Otherwise it returns zero.
//
// That happens when a client collects an allocation whose end it could not report, and
// then restarts. It copies the servers' task states and starts no task, also after a restart.
func forgottenAt(a Allocation) (received time.Time) {
	for _, t := range a.Group.Tasks {
		state := a.Tasks[t.Name]
		if state.ReceivedAgain.IsZero() || t.WaitFor != "" && state.State == "running" {
			return time.Time{}
		}
		received = later(received, state.ReceivedAgain)
	}
	return received
}
