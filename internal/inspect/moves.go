package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Move is a change of holder.
type Move struct {
	At time.Time `json:"at"`
	// From is empty when no host is known to have held it just before, and To when none holds it now.
	From  string    `json:"from"`
	To    string    `json:"to"`
	Cause vip.Cause `json:"cause"`
}

// causeNodeDown is worked out here, since a host that is down cannot report it.
const causeNodeDown vip.Cause = "node_down"

// lastMove pairs the newest arrival with the departure that goes with it.
func lastMove(candidacies []candidacy) *Move {
	var move Move
	var left candidacy
	var held bool
	for _, s := range candidacies {
		if s.Left.After(left.Left) {
			left = s
		}
		arrived := s.LastArrival()
		if !s.saidHeld && s.Reported {
			arrived = s.Since // its claim is ahead of its report
		}
		if held = held || s.Held; s.Held && arrived.After(move.At) {
			move.At, move.To = arrived, s.node.Name
		}
	}
	if !held {
		move.At = left.Left
	}
	if move.At.IsZero() {
		return nil
	}
	move.Cause = vip.CauseUnknown
	if move.At.Sub(left.Left).Abs() < attribute.Lag {
		move.From, move.Cause = left.node.Name, cmp.Or(left.Cause, vip.CauseUnknown)
	}
	// A former holder that still claims to hold the VIP in Nomad has not said when or why it lost it.
	for _, s := range candidacies {
		switch {
		case !s.saidHeld || s.Held:
		case !held && s.LastArrival().After(move.At.Add(-attribute.Lag)):
			return nil // it took the VIP over and went down with it, at a time that nobody has told
		case held && move.From == "":
			if move.From = s.node.Name; s.stale {
				move.Cause = causeNodeDown
			}
		}
	}
	if move.From == move.To {
		move.From = "" // it came back, with no other holder that is known in between
	}
	move.At = move.At.UTC().Truncate(time.Second)
	return &move
}

// A VIP flaps when it has left one host flapDepartures times within flapWindow, and
// has moved within flapQuiet. Only moves that nobody has planned count.
const (
	flapDepartures = 4
	flapWindow     = 10 * time.Minute
	flapQuiet      = 3 * time.Minute
)

func flapping(exam *examination, v VIP) {
	type departure struct {
		vip.Departure
		nodeID string
	}
	var all []departure
	for _, c := range exam.byVIP[v.Name] {
		for _, d := range c.Departures {
			all = append(all, departure{d, c.node.ID})
		}
	}
	slices.SortFunc(all, func(a, b departure) int { return a.At.Compare(b.At) })
	var total, most int
	var last departure
	byNode := map[string]int{}
	for i, d := range all {
		// After a planned move, a host that preempts takes the VIP back, for no cause that the other can see.
		returned := i > 0 && all[i-1].Cause.Planned() && d.Cause == vip.CauseUnknown
		if !d.Cause.Planned() && !returned && exam.Now.Sub(d.At) < flapWindow {
			byNode[d.nodeID]++
			total, most, last = total+1, max(most, byNode[d.nodeID]), d
		}
	}
	if most >= flapDepartures && exam.Now.Sub(last.At) < flapQuiet {
		exam.problem("flapping", fmt.Sprintf("VIP %s: it has moved at least %d times in %.0f minutes, last with the cause %s: see keepalived's log and its jobs' logs",
			v.Name, total, flapWindow.Minutes(), last.Cause))
	}
}
