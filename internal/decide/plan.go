package decide

import (
	"maps"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Action is what to ask of Nomad.
type Action string

// The actions.
const (
	Leave   Action = ""
	Stop    Action = "stop"
	Restart Action = "restart"
	// Reevaluate stops an allocation that has already stopped. That changes
	// nothing but makes an evaluation, for which the watcher has no other right.
	Reevaluate Action = "reevaluate"
)

// Decision is the verdict on one allocation.
type Decision struct {
	Allocation Allocation
	Reason     Reason
	Action     Action
	// Again is when time alone could change the verdict; zero for never.
	Again time.Time
	// NeedsCluster asks for World.Cluster, which it is or soon will be decided by.
	NeedsCluster bool
	// TasksToVerify are the tasks whose state calls for a restart, where the servers'
	// copy of it may be stale. The client must confirm that of at least one.
	TasksToVerify []string

	repeats int // how many such actions in a row have not helped
}

// Acting reports whether an action is due, is under way, or is waiting to be tried again.
func (d Decision) Acting() bool {
	return d.Action != Leave || d.Reason == Stopping || d.Reason == Restarting || d.Reason == BackingOff || d.Reason == AwaitingPlacement
}

// Plan decides on every allocation that follows or stands by for a VIP.
func Plan(w World, m *Memory) []Decision {
	p := planner{World: w, memory: m, attrs: attribute.Of(w.Kernel), held: map[string]bool{}, newest: map[groupID]uint64{}}
	for _, s := range w.Kernel.States {
		p.held[s.Name] = s.Held()
		p.changed = later(p.changed, s.Since)
	}
	for _, a := range w.Allocations {
		p.newest[a.Group.id()] = max(p.newest[a.Group.id()], a.Created)
	}
	var decisions []Decision
	for _, a := range w.Allocations {
		if d := p.decide(a); d.Reason != "" {
			d.Allocation = a
			decisions = append(decisions, d)
		}
	}
	return decisions
}

// planner is a World with what every decision would otherwise work out again.
type planner struct {
	World
	memory *Memory
	attrs  map[string]string // the VIP attributes by the kernel
	held   map[string]bool
	newest map[groupID]uint64
	// changed is when a VIP last came or went.
	changed time.Time
}

type groupID struct {
	job  JobID
	name string
}

func (g Group) id() groupID { return groupID{g.Job, g.Name} }

// decide returns no Reason for an allocation that is none of nomad-vip's business.
func (p planner) decide(a Allocation) Decision {
	if !a.Live {
		return p.vacancy(a)
	}
	var follow Decision
	if a.Group.Follows() {
		follow = p.follow(a)
	}
	if !a.Group.StandsBy() || follow.Reason == Misplaced || follow.Reason == Stopping {
		return follow
	}
	gate := p.gate(a)
	if follow.Reason != "" && follow.Reason != InPlace && gate.Reason.Progress() == Settled {
		return follow
	}
	gate.NeedsCluster = follow.NeedsCluster
	gate.Again = sooner(gate.Again, follow.Again)
	return gate
}

// Memory is what was decided and done before. The zero value is ready for use.
type Memory struct {
	verdicts map[string]verdict // by allocation
	attempts map[string]attempt
}

type verdict struct {
	reason Reason
	since  time.Time
}

type attempt struct {
	action         Action
	reason         Reason
	started, ended time.Time // ended is zero while the call is in flight
	outcome        Outcome
	repeats        int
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

// after returns when to judge again: patience after a call that succeeded, or
// soon after one that failed.
func (a attempt) after(patience time.Duration) time.Time {
	if a.failed() {
		patience = retryDelay
	}
	return a.ended.Add(patience)
}

const (
	// retryDelay follows a failed call.
	retryDelay = time.Second
	// longestBackOff keeps back-off from stranding a job.
	longestBackOff = 30 * time.Second
	forgetAfter    = 10 * time.Minute
)

// backOff doubles first with each repeat.
func backOff(first time.Duration, repeats int) time.Duration {
	return min(first<<min(repeats, 10), longestBackOff)
}

// Note records a plan, and returns the decisions whose reason is new.
func (m *Memory) Note(decisions []Decision, now time.Time) []Decision {
	var changed []Decision
	verdicts := make(map[string]verdict, len(decisions))
	for _, d := range decisions {
		v := m.verdicts[d.Allocation.ID]
		if v.reason != d.Reason {
			v = verdict{d.Reason, now}
			changed = append(changed, d)
		}
		verdicts[d.Allocation.ID] = v
		// What was done has helped, so the next action starts with no back-off.
		if d.Reason.Progress() == Settled {
			delete(m.attempts, d.Allocation.Previous)
		}
		if d.Reason == Standby || d.Reason == Active {
			delete(m.attempts, d.Allocation.ID)
		}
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
	m.attempts[d.Allocation.ID] = attempt{action: d.Action, reason: d.Reason, started: now, repeats: d.repeats}
}

// Ended records the outcome of the action on an allocation.
func (m *Memory) Ended(allocation string, outcome Outcome, now time.Time) {
	if a, found := m.attempts[allocation]; found {
		a.ended, a.outcome = now, outcome
		m.attempts[allocation] = a
	}
}

// since returns when an allocation got a reason, or now if it has another.
func (p planner) since(a Allocation, reason Reason) time.Time {
	if v := p.memory.verdicts[a.ID]; v.reason == reason {
		return v.since
	}
	return p.Now
}
