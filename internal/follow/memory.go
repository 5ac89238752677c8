package follow

import (
	"maps"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// Memory is what was decided and done before. The zero value is ready for use.
type Memory struct {
	verdicts map[string]lastVerdict // by allocation
	attempts map[string]attempt
}

type lastVerdict struct {
	reason verdict.Reason
	since  time.Time
	// The rest is carried over from one verdict to the next.
	lastStart start
	// seenRight means that this watcher has found a gated allocation active or waiting.
	// Until then, another watcher may have restarted it since the servers last heard.
	seenRight bool
}

type attempt struct {
	action         Action
	reason         verdict.Reason
	started, ended time.Time // ended is zero while the call is in flight
	outcome        Outcome
	repeats        int
	// failures is how many such calls in a row had failed before this one.
	failures int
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

func (a attempt) failed() bool { return a.outcome != Done }

func (a attempt) inFlight() bool { return a.action != Leave && a.ended.IsZero() }

func (a attempt) restartSince(t time.Time) bool { return a.action == Restart && a.started.After(t) }

func (a attempt) reevaluated() bool { return a.action == Reevaluate && !a.inFlight() && !a.failed() }

// after returns when to judge again. That is patience after a call that succeeded.
// A failed restart is repeated soon, since a task may be running without its VIP.
// A stop that keeps failing is repeated less and less often.
func (a attempt) after(patience time.Duration) time.Time {
	if a.failed() {
		patience = retryDelay
		if a.action != Restart {
			patience = min(backOff(retryDelay, a.failures), stopPatience)
		}
	}
	return a.ended.Add(patience)
}

const (
	// retryDelay follows a failed call.
	retryDelay = time.Second
	// longestBackOff caps the wait between actions, so that a job is never left for long.
	longestBackOff = 30 * time.Second
	// forgetAfter is how long an action is remembered.
	forgetAfter = 10 * time.Minute
)

// backOff doubles first with each repeat.
func backOff(first time.Duration, repeats int) time.Duration {
	return min(first<<min(repeats, 10), longestBackOff)
}

// Note records a plan, and returns the decisions whose reason is new.
func (m *Memory) Note(decisions []Decision, now time.Time) []Decision {
	var changed []Decision
	verdicts := make(map[string]lastVerdict, len(decisions))
	for _, d := range decisions {
		v := m.verdicts[d.Allocation.ID]
		if v.reason != d.Reason {
			v.reason, v.since = d.Reason, now
			changed = append(changed, d)
		}
		v.lastStart = v.lastStart.update(d.Allocation)
		// What was done has helped, so the next action starts with no back-off.
		if d.Reason.Progress() == verdict.Settled {
			delete(m.attempts, d.Allocation.Previous)
		}
		if d.Reason == verdict.Standby || d.Reason == verdict.Active {
			delete(m.attempts, d.Allocation.ID)
			v.seenRight = true
		}
		verdicts[d.Allocation.ID] = v
	}
	m.verdicts = verdicts
	maps.DeleteFunc(m.attempts, func(_ string, a attempt) bool { return !a.inFlight() && now.Sub(a.ended) > forgetAfter })
	return changed
}

// Began records that the decision's action is under way. Until Ended, Plan
// asks for no other on that allocation.
func (m *Memory) Began(d Decision, now time.Time) {
	if m.attempts == nil {
		m.attempts = map[string]attempt{}
	}
	next := attempt{action: d.Action, reason: d.Reason, started: now, repeats: d.repeats}
	if last := m.attempts[d.Allocation.ID]; last.action == d.Action && last.failed() {
		next.failures = last.failures + 1
	}
	m.attempts[d.Allocation.ID] = next
}

// Ended records the outcome of the action on an allocation.
func (m *Memory) Ended(allocation string, outcome Outcome, now time.Time) {
	if a, found := m.attempts[allocation]; found {
		a.ended, a.outcome = now, outcome
		m.attempts[allocation] = a
	}
}

// since returns when an allocation got a reason, or now if it has another.
func (p planner) since(a model.Allocation, reason verdict.Reason) time.Time {
	if v := p.memory.verdicts[a.ID]; v.reason == reason {
		return v.since
	}
	return p.Now
}
