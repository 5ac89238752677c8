package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Move is a change of holder.
type Move struct {
	At time.Time `json:"at"`
	// From is empty when no host is known to have held it just before, and To when none is known to have taken it.
	From  string    `json:"from"`
	To    string    `json:"to"`
	Cause vip.Cause `json:"cause"`
}

// PastMove is a row of `nomad-vip history`.
type PastMove struct {
	VIP string `json:"vip"`
	Move
	// NoHolderMS is nil if a host at either end has not told its time.
	NoHolderMS *int64 `json:"no_holder_ms"`
}

// History is the moves that the hosts remember, oldest first.
type History []PastMove

// These causes are worked out here, since no one host can report them.
const (
	causeNodeDown   vip.Cause = "node_down"
	causeSplitBrain           = vip.Cause(SplitBrain)
)

const (
	// election is about the longest that keepalived takes to find a new holder.
	election = 5 * time.Second
	// shortestTerm is how long a host holds the VIP at least before steering moves it on.
	shortestTerm = 300 * time.Millisecond
)

// History returns the moves of the VIP of this name, or of all if that is empty.
func (snap Snapshot) History(name string) (History, error) {
	byVIP := snap.addUpCandidacies()
	names := slices.Sorted(maps.Keys(byVIP))
	if name != "" && byVIP[name] == nil {
		return nil, fmt.Errorf("no node declares VIP %.200q: the declared names are %s", name, cmp.Or(vip.Abridge(names), "none"))
	}
	all := History{}
	for _, each := range where(names, func(each string) bool { return name == "" || each == name }) {
		all = append(all, snap.movesOf(byVIP[each])...)
	}
	slices.SortStableFunc(all, func(a, b PastMove) int { return a.At.Compare(b.At) })
	return all, nil
}

// term is a time for which one host held the VIP. began is zero if the host does
// not remember it, and ended is zero if it has not reported an end.
type term struct {
	host         candidacy
	began, ended time.Time
	cause        vip.Cause
}

// termsOf returns the terms of all hosts, in the order in which they began.
func termsOf(candidacies []candidacy) (terms []term) {
	for _, s := range candidacies {
		arrivals := s.Arrivals
		if s.Held && !s.saidHeld && s.Reported { // its claim is ahead of its report
			arrivals = append(slices.Clone(arrivals), s.Since)
		}
		for _, d := range s.Departures {
			t := term{host: s, ended: d.At, cause: d.Cause}
			for len(arrivals) > 0 && !arrivals[0].After(d.At) {
				t.began, arrivals = arrivals[0], arrivals[1:]
			}
			terms = append(terms, t)
		}
		if s.Held || s.saidHeld {
			t := term{host: s, cause: vip.CauseUnknown}
			if len(arrivals) > 0 {
				t.began = arrivals[len(arrivals)-1]
			}
			if s.stale {
				t.cause = causeNodeDown
			}
			terms = append(terms, t)
		}
	}
	slices.SortStableFunc(terms, func(a, b term) int { return a.order().Compare(b.order()) })
	return terms
}

// displacedAt returns when a host that has lost a split brain lost its clients: the time
// since which hosts that got the VIP after it have had it too, and have announced it.
func displacedAt(loser candidacy, terms []term) (at time.Time, ok bool) {
	if loser.Held || len(loser.Arrivals) == 0 {
		return at, false
	}
	at, arrived := loser.Since, loser.Arrivals[len(loser.Arrivals)-1]
	for _, t := range slices.Backward(terms) {
		lasted := t.ended.IsZero() && t.host.Held || t.ended.Add(election).After(at)
		if lasted && t.began.After(arrived) && t.began.Before(at) && t.host.Overlaps(loser.VIP) {
			at, ok = t.began, true
		}
	}
	return at, ok
}

// order returns when the term began, or else the latest time at which it can have.
func (t term) order() time.Time {
	if !t.ended.IsZero() && t.ended.Before(t.host.Recorded) {
		return cmp.Or(t.began, t.ended)
	}
	return cmp.Or(t.began, t.host.Recorded)
}

// movesOf joins each term to the one before it.
func (snap *Snapshot) movesOf(candidacies []candidacy) (moves History) {
	add := func(at time.Time, from, to string, cause vip.Cause, gap *int64) {
		moves = append(moves, PastMove{candidacies[0].Name, Move{at.UTC(), from, to, cause}, gap})
	}
	left := func(t term, to string) {
		if !t.ended.IsZero() {
			add(t.ended, t.host.node.Name, to, t.cause, nil)
		}
	}
	var last term
	for _, next := range termsOf(candidacies) {
		from, to, gap := last.host.node.Name, next.host.node.Name, next.began.Sub(last.ended)
		switch {
		case next.began.IsZero():
			left(last, "")
		case from == "":
			add(next.began, "", to, vip.CauseUnknown, nil)
		case last.ended.IsZero() && !last.host.Held: // it has not said when it lost the VIP
			add(next.began, from, to, last.cause, nil)
		case last.ended.IsZero() || gap < -election: // a split brain
			cause := causeSplitBrain
			if last.ended.IsZero() && snap.recent(next.began) { // or the old holder's report is late
				cause = vip.CauseUnknown
			}
			add(next.began, "", to, cause, nil)
			if !next.ended.IsZero() && (last.ended.IsZero() || last.ended.After(next.ended)) {
				left(next, from)
				continue
			}
			left(last, to)
		case !snap.mayHaveHeldBetween(candidacies, last, next):
			add(next.began, from, to, last.cause, new(max(gap, 0).Milliseconds()))
		default:
			left(last, "")
			add(next.began, "", to, vip.CauseUnknown, nil)
		}
		last = next
	}
	left(last, "")
	slices.SortStableFunc(moves, func(a, b PastMove) int { return a.At.Compare(b.At) })
	return moves
}

// mayHaveHeldBetween reports whether a host may have had a term between two, and not tell of it.
// It may have rebooted, have forgotten its older moves, or be down.
func (snap *Snapshot) mayHaveHeldBetween(candidacies []candidacy, last, next term) bool {
	gap := next.began.Sub(last.ended)
	return gap >= shortestTerm && slices.ContainsFunc(candidacies, func(s candidacy) bool {
		forgot := s.Recorded.After(last.ended)
		if gap <= election {
			return forgot && s.node.ID != next.host.node.ID
		}
		return forgot || !s.Reported || snap.unreachable(s.node)
	})
}

// LateReports says which hosts' word may be 10 s old, and why. It returns "" if none is.
func (snap Snapshot) LateReports() string {
	late := where(snap.candidates(), func(n nomad.Node) bool { return n.ReportLags })
	if len(late) == 0 {
		return ""
	}
	why := cmp.Or(snap.ReportsErr, errors.New("no watcher writes its report to a Nomad variable, or the token may not read that"))
	return "what is known of " + nodeNames(late) + " may be 10 s old, and older just after an outage of the servers: " + why.Error()
}

// Text returns the history for people.
func (h History) Text() string {
	if len(h) == 0 {
		return "no host remembers a move\n"
	}
	var rows []page.Row
	for _, m := range h {
		var gap string
		if m.NoHolderMS != nil {
			gap = (time.Duration(*m.NoHolderMS) * time.Millisecond).String()
		}
		rows = append(rows, page.Row{Cells: []string{m.At.Format("2006-01-02T15:04:05.000Z07:00"), m.VIP, m.From, m.To, string(m.Cause), gap}})
	}
	p := &page.Page{}
	p.Table([]string{"WHEN", "VIP", "FROM", "TO", "CAUSE", "NO HOLDER FOR"}, "", rows)
	return p.String()
}
