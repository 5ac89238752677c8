// Package judge decides whether a round of the chaos run broke an invariant. It does
// no I/O and reads no clock, and it imports nothing of nomad-vip.
//
// What should have happened is worked out from the faults that the run laid and from
// the kernel. What nomad-vip did comes from Nomad's and Consul's records and from a client
// of the VIP. The watcher's log only dates its calls.
//
// An act may rest on a state that is up to 3 s old. Anything later or worse needs an
// [Allowance], which has a cause, excuses only what that cause explains, and has a ceiling.
package judge

import (
	"fmt"
	"slices"
	"time"
)

// Record is all that a run has seen so far. Each list is in the order of time for each host.
type Record struct {
	Hosts    []string
	Steering bool

	Spans      []Span
	Elections  []Election
	TaskEvents []TaskEvent
	Calls      []Call
	KeyChanges []KeyChange
	StatusRuns []StatusRun
	Repairs    []Repair
	Rounds     []Round
}

// Round is a time from one agreement of the whole cluster to the next.
type Round struct {
	Period
	Faults int
	Waits  []Wait
	// Ended are the allocations that have ended in it.
	Ended []Allocation
	// NewPlugins are the hosts whose plugin is another process than it was before.
	NewPlugins []string
	// FailedPlugins are the hosts whose agent has seen its plugin exit with an error.
	FailedPlugins []string
}

// Invariant names a promise of docs/failure-modes.md by its breach.
type Invariant string

// The invariants that are judged here.
const (
	Diverges     Invariant = "does not converge"
	Harms        Invariant = "does harm"
	Crashes      Invariant = "crashes"
	Lies         Invariant = "lies or fights"
	Vacates      Invariant = "leaves the VIP vacant"
	FailsClients Invariant = "leaves clients unanswered"
	MovesVIP     Invariant = "moves the VIP needlessly"
	SaysOK       Invariant = "says ok in an outage"
	OverCeiling  Invariant = "needs too many excuses"
)

// Finding is one breach of an invariant.
type Finding struct {
	Invariant Invariant
	Text      string
}

func (f Finding) String() string { return fmt.Sprintf("%s: %s", f.Invariant, f.Text) }

// Excuse is one use of an allowance.
type Excuse struct {
	Allowance Allowance
	Text      string
}

func (e Excuse) String() string { return fmt.Sprintf("%s: %s", e.Allowance, e.Text) }

// Verdict is the result of a round, which has passed if there are no findings.
type Verdict struct {
	Findings []Finding
	Excuses  []Excuse
	// Acts counts what was judged and found right, to show that the run has put it to the test.
	Acts map[string]int
}

// trial is the judging of one round.
type trial struct {
	Record
	Verdict
	round Round
}

// Judge returns the verdict on one of the record's rounds. [Tally] adds the ceilings of a whole run.
func Judge(r Record, round Round) Verdict {
	// No rule looks further back, and a long run has tens of thousands of spans.
	recent := Period{round.From.Add(-2 * longestDelay), forever}
	r.Spans = slices.DeleteFunc(slices.Clone(r.Spans), func(s Span) bool { return !s.period().overlaps(recent) })

	t := &trial{Record: r, round: round, Verdict: Verdict{Acts: map[string]int{}}}
	t.waits()
	t.keys()
	t.vacancies()
	t.waitingClients()
	for _, job := range SteeredJobs {
		t.outages(job)
	}
	t.moves()
	t.statusRuns()
	t.tasks()
	t.plugins()
	t.endedAllocations()
	t.repairs()
	return t.Verdict
}

func (v *Verdict) fail(invariant Invariant, format string, args ...any) {
	v.Findings = append(v.Findings, Finding{invariant, fmt.Sprintf(format, args...)})
}

func (v *Verdict) excuse(allowance Allowance, format string, args ...any) {
	v.Excuses = append(v.Excuses, Excuse{allowance, fmt.Sprintf(format, args...)})
}

// inRound reports whether a moment belongs to this round, and so to no other.
func (t *trial) inRound(at time.Time) bool { return at.After(t.round.From) && !at.After(t.round.To) }

// Clock formats a time as the agents' logs do.
func Clock(at time.Time) string { return at.UTC().Format("15:04:05.000") }
