package follow

import (
	"maps"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/follow/gate"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// forgetAfter is how long an action is remembered.
const forgetAfter = 10 * time.Minute

// Memory is what was decided and done before. The zero value is ready for use.
type Memory struct {
	verdicts map[string]lastVerdict // by allocation
	attempts map[string]decision.Attempt
}

type lastVerdict struct {
	reason verdict.Reason
	since  time.Time
	gate   gate.History
}

// Note records a plan, and returns the decisions whose reason is new.
func (m *Memory) Note(decisions []decision.Decision, now time.Time) []decision.Decision {
	var changed []decision.Decision
	verdicts := make(map[string]lastVerdict, len(decisions))
	for _, d := range decisions {
		v := m.verdicts[d.Allocation.ID]
		if v.reason != d.Reason {
			v.reason, v.since = d.Reason, now
			changed = append(changed, d)
		}
		v.gate.Note(d)
		// What was done has helped, so the next action starts with no back-off.
		if d.Reason.Progress() == verdict.Settled {
			delete(m.attempts, d.Allocation.Previous)
		}
		if d.Reason == verdict.Standby || d.Reason == verdict.Active {
			delete(m.attempts, d.Allocation.ID)
		}
		verdicts[d.Allocation.ID] = v
	}
	m.verdicts = verdicts
	maps.DeleteFunc(m.attempts, func(_ string, a decision.Attempt) bool { return !a.InFlight() && now.Sub(a.Ended) > forgetAfter })
	return changed
}

// Began records that the decision's action is under way. Until Ended, Plan
// asks for no other on that allocation.
func (m *Memory) Began(d decision.Decision, now time.Time) {
	if m.attempts == nil {
		m.attempts = map[string]decision.Attempt{}
	}
	next := decision.Attempt{Action: d.Action, Reason: d.Reason, Started: now, Repeats: d.Repeats}
	if last := m.attempts[d.Allocation.ID]; last.Action == d.Action && last.Failed() {
		next.Failures = last.Failures + 1
	}
	m.attempts[d.Allocation.ID] = next
}

// Ended records the outcome of the action on an allocation.
func (m *Memory) Ended(allocation string, outcome decision.Outcome, now time.Time) {
	if a, found := m.attempts[allocation]; found {
		a.Ended, a.Outcome = now, outcome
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
