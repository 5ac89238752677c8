package decision

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/backoff"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// Attempt is the last action on an allocation. The zero value means none.
type Attempt struct {
	Action         Action
	Reason         verdict.Reason
	Started, Ended time.Time // Ended is zero while the call is in flight
	Outcome        Outcome
	Repeats        int
	// Failures is how many such calls in a row had failed before this one.
	Failures int
}

// Outcome is how an action has ended.
type Outcome int

// The outcomes.
const (
	Done Outcome = iota
	Failed
	// Refused is a restart of an allocation that has ended on its client.
	Refused
)

// Failed reports whether the call has ended in anything but success.
func (a Attempt) Failed() bool { return a.Outcome != Done }

// InFlight reports whether the call has yet to end.
func (a Attempt) InFlight() bool { return a.Action != Leave && a.Ended.IsZero() }

// RestartSince reports whether it is a restart that began after t.
func (a Attempt) RestartSince(t time.Time) bool { return a.Action == Restart && a.Started.After(t) }

// Reevaluated reports whether it has made an evaluation.
func (a Attempt) Reevaluated() bool { return a.Action == Reevaluate && !a.InFlight() && !a.Failed() }

// After returns when to judge again. That is timeout after a call that succeeded.
// A failed restart is repeated soon, since a task may be running without its VIP.
// A stop that keeps failing is repeated less and less often.
func (a Attempt) After(timeout time.Duration) time.Time {
	if a.Failed() {
		timeout = retryDelay
		if a.Action != Restart {
			timeout = backoff.Nth(a.Failures, retryDelay, StopTimeout)
		}
	}
	return a.Ended.Add(timeout)
}

const (
	// retryDelay follows a failed call.
	retryDelay = time.Second
	// LongestBackoff caps the wait between actions, so that a job is never left for long.
	LongestBackoff = 30 * time.Second
	// StopTimeout is how long a stop may leave no mark before it is sent again.
	StopTimeout = 15 * time.Second
)
