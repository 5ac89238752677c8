package gate

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// reportTimeout is how long a client gets to report that an allocation has ended.
const reportTimeout = 5 * time.Second

// unreported decides on an allocation that has ended on its client, though the
// servers show it running. That happens when the agent stops just as a guard
// trips, or restores a task whose gate is pending. The servers place no
// replacement until the allocation is stopped.
func (p Planner) unreported(last decision.Attempt, noticed time.Time) decision.Decision {
	due := noticed.Add(reportTimeout)
	if last.Action == decision.Stop {
		due = last.After(decision.StopTimeout)
	}
	switch {
	case last.InFlight():
		return decision.Decision{Reason: verdict.Stopping}
	case p.Now.Before(due):
		return decision.Decision{Reason: verdict.Stopping, Again: due}
	}
	return decision.Decision{Reason: verdict.EndUnreported, Action: decision.Stop}
}

// noticedSince reports whether the client has recorded anything of its own about a task.
// A driver says that a task has ended a moment before the client hears of it, so one
// such answer does not show that the client has lost sight of the task.
func (p Planner) noticedSince(a model.Allocation, asked time.Time) bool {
	for _, t := range a.Tasks {
		// Signaling is the watcher's own question. An event in the future is from before a step of the clock.
		if t.Event != "Signaling" && t.At.After(asked) && !t.At.After(p.Now) {
			return true
		}
	}
	return false
}

// forgottenAt returns when a client took an allocation from the servers anew, if its
// gate had opened and nothing has started since. Otherwise it returns zero.
//
// That happens when a client collects an allocation whose end it could not report, and
// then restarts. It copies the servers' task states and starts no task, also after a restart.
func forgottenAt(a model.Allocation) (received time.Time) {
	for _, t := range a.Group.Tasks {
		state := a.Tasks[t.Name]
		if state.ReceivedAgain.IsZero() || t.WaitFor != "" && state.State == "running" {
			return time.Time{}
		}
		received = decision.Later(received, state.ReceivedAgain)
	}
	return received
}

// missedMove returns when the plugin saw a move that ends a gate or a guard, if the servers
// show that task running and have had no news of it since. Otherwise it returns zero.
//
// That happens when an agent is stopped while a report is on its way. It takes the
// report for delivered, and sends another only when one of the tasks has a new event.
func (p Planner) missedMove(a model.Allocation) (moved time.Time) {
	for _, t := range a.Group.Tasks {
		name, endedBy := t.WaitFor, vip.Standing.LastArrival
		if t.ExitWithout != "" {
			name, endedBy = t.ExitWithout, func(s vip.Standing) time.Time { return s.Left }
		}
		if shown := a.Tasks[t.Name]; name != "" && shown.State == "running" {
			state, _ := decision.FindVIP(p.Kernel, name)
			standing, _ := attribute.Standing(p.Node.Attributes, state.Name)
			if at := endedBy(standing); at.After(shown.At) {
				moved = decision.Later(moved, at)
			}
		}
	}
	return moved
}

// taskNames lists gates and guards first, so that a user's task is asked whether it runs only if those do not.
func taskNames(g model.Group) []string {
	var ours, users []string
	for _, t := range g.Tasks {
		if t.WaitFor+t.ExitWithout != "" {
			ours = append(ours, t.Name)
		} else {
			users = append(users, t.Name)
		}
	}
	return slices.Concat(ours, users)
}
