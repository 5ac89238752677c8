package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// lastMove returns the last row of a VIP's history, if that ends where the VIP is now.
func (snap *Snapshot) lastMove(candidacies []candidacy, holders []string) *Move {
	moves := snap.movesOf(candidacies)
	if len(moves) == 0 {
		return nil
	}
	move := moves[len(moves)-1].Move
	if !slices.Contains(holders, move.To) && (move.To != "" || len(holders) > 0) {
		return nil
	}
	if move.From == move.To {
		move.From = ""
	}
	move.At = move.At.Truncate(time.Second)
	return &move
}

// steeringNotes tells of a pause, and of VIPs that keepalived.conf spreads over hosts and that have gathered on one.
func steeringNotes(exam *examination, v VIP) {
	if deaf := where(exam.byVIP[v.Name], func(c candidacy) bool { return c.Paused && c.node.Ready && !c.node.Report.Advised }); len(deaf) > 0 {
		exam.note(fmt.Sprintf("VIP %s: steering is paused on %s, which cannot be resumed now: %s", v.Name, deaf[0].node.Name, vip.UnheardRequest))
	} else if v.Paused {
		exam.note(fmt.Sprintf("VIP %s: steering is paused, so no crash, update or drain moves it until `nomad-vip resume %[1]s`", v.Name))
	}
	home := v.preferred()
	if len(v.Holders) != 1 || v.Paused || v.Pinned != "" || home.Readiness != Prepared || !home.Steering.Works() {
		return
	}
	if i := slices.IndexFunc(exam.vips, func(other VIP) bool {
		return slices.Equal(other.Holders, v.Holders) && other.preferred().Node != "" && other.preferred().Node != home.Node
	}); i >= 0 {
		exam.note(fmt.Sprintf("%s holds both %s and %s, which keepalived.conf spreads over hosts: run `nomad-vip move %[2]s %[4]s`",
			v.Holders[0], v.Name, exam.vips[i].Name, home.Node))
	}
}

// preferred returns the candidate with the highest priority in keepalived.conf, or the zero value if several have that.
func (v VIP) preferred() Candidate {
	first := slices.MaxFunc(v.Candidates, func(a, b Candidate) int { return cmp.Compare(a.Priority, b.Priority) })
	if len(where(v.Candidates, func(c Candidate) bool { return c.Priority == first.Priority })) > 1 {
		return Candidate{}
	}
	return first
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
