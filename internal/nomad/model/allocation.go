package model

import (
	"slices"
	"time"
)

// Allocation is an allocation as the servers see it.
type Allocation struct {
	ID, Previous, NodeID string
	Created              uint64 // the Raft index
	Group                Group
	// JobIndex is the Raft index of its job's version.
	JobIndex uint64
	// Deploying means that it was made for an update of its job, and its deployment has yet to call it healthy or not.
	Deploying bool
	// Live means that it should run and has not ended.
	Live bool
	// Migrating means that a stop or a drain has marked it.
	Migrating bool
	// Lost means that it ended because its node was down.
	Lost bool
	// ReplaceBy is when the reschedule block's delay is sure to be over, for an allocation
	// that has failed and has not been replaced. It is zero for any other.
	ReplaceBy time.Time
	// StoppingAt is when the servers last changed their record of an allocation that
	// they have told to stop, and that has not ended. It is zero for any other.
	StoppingAt time.Time
	Tasks      map[string]TaskState
}

// TaskState is the servers' copy of a task's state, some 200 ms old.
type TaskState struct {
	State  string // pending, running or dead
	Failed bool
	// Started is when it last started, or zero.
	Started time.Time
	// Event is the type of its newest event, which happened At on the node's clock.
	Event string
	At    time.Time
	// Delay is how long after a Restarting event Nomad means to start the task.
	Delay time.Duration
	// Crashes is how many times in a row its restart block has started it again,
	// each time within StableAfter of the last. RetryAt is when the last was due.
	Crashes int
	RetryAt time.Time
	// ReceivedAgain is when a client that had lost its record of the task took it from
	// the servers anew. It is zero if that has not happened, or the task has started since.
	ReceivedAgain time.Time
}

// LastEvent returns the time of the newest event of any task.
func (a Allocation) LastEvent() (newest time.Time) {
	for _, t := range a.Tasks {
		if t.At.After(newest) {
			newest = t.At
		}
	}
	return newest
}

// StableAfter is how long a task must run for its earlier crashes to be forgotten.
const StableAfter = time.Minute

// MainTasksRun reports whether a task that does the group's work runs, and no other has yet to.
func (a Allocation) MainTasksRun() (running bool) {
	for _, t := range a.Group.Tasks {
		switch state := a.Tasks[t.Name]; {
		case t.Run == nil && (t.Hook != "" || t.Share || t.WaitFor+t.ExitWithout != ""):
		case state.State == "running":
			running = true
		case state.State != "dead" || state.Failed:
			return false
		}
	}
	return running || !slices.ContainsFunc(a.Group.Tasks, func(t Task) bool { return t.Hook == "" && t.ExitWithout == "" })
}
