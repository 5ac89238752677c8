package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
)

const (
	// topPriority is the most that a weight gives. It is kept for a move's target.
	topPriority = 254
	// A backup takes over after (256 - priority) / 256 advert intervals, so the
	// fit hosts belong between these two.
	bestFit, slowestFit = 252, 240

	usualWeight = 150
)

// Host is what one host that shares a VIP has reported.
type Host struct {
	Name string
	// Priority is the configured one.
	Priority int
	// Untracked means that keepalived there is known not to track the file yet.
	Untracked bool
}

// priorities are the hosts that share a VIP, in an order on which they all
// agree: by falling priority, and then by name.
type priorities []Host

func newPriorities(self Host, peers []Host) priorities {
	all := append([]Host{self}, peers...)
	slices.SortStableFunc(all, func(a, b Host) int { return cmp.Or(b.Priority-a.Priority, cmp.Compare(a.Name, b.Name)) })
	return all
}

// lowestFit is slowestFit, or less if there are too many hosts for that.
func (p priorities) lowestFit() int { return min(slowestFit, bestFit+1-len(p)) }

// suits reports whether weight puts a host in the range for fit hosts.
func (p priorities) suits(h Host, weight int) bool {
	return h.Priority+weight >= p.lowestFit() && h.Priority+weight < topPriority
}

// flaw is what is wrong with a weight. The zero value is no flaw.
type flaw struct {
	problem string
	broken  bool
}

// judge returns the worst flaw of using weight on every host.
func (p priorities) judge(weight int) flaw {
	highest, lowest := p[0].Priority, p[len(p)-1].Priority
	switch {
	case highest == keepalived.OwnerPriority:
		return flaw{"a host has priority 255, which makes it the address owner, and that cannot be steered", true}
	case highest+weight >= topPriority:
		return flaw{fmt.Sprintf("priority %d plus weight %d reaches %d, which leaves no room above it for the target of a move", highest, weight, topPriority), true}
	case lowest+weight <= highest:
		return flaw{fmt.Sprintf("with weight %d, a fit host of priority %d does not beat an unfit one of priority %d", weight, lowest, highest), true}
	case len(slices.CompactFunc(slices.Clone(p), func(a, b Host) bool { return a.Priority == b.Priority })) < len(p):
		return flaw{"hosts have the same priority, so they would take over at the same instant", false}
	case lowest+weight < p.lowestFit():
		return flaw{fmt.Sprintf("priority %d plus weight %d is far below %d, so that host takes over only after %.2f advert intervals", lowest, weight, topPriority, float64(256-lowest-weight)/256), false}
	case lowest+2*weight < topPriority:
		return flaw{fmt.Sprintf("priority %d plus twice the weight %d is below %d, so a move to that host is slower than it could be", lowest, weight, topPriority), false}
	}
	return flaw{}
}

// bestWeight returns a weight that suits the priorities as they are, or else the
// usual one. So that the hosts agree, it is also the usual one if no peer is known,
// or if any host may have been given a priority for it already.
func (p priorities) bestWeight() int {
	fitted := bestFit - p[0].Priority
	begun := slices.ContainsFunc(p, func(h Host) bool { return p.suits(h, usualWeight) })
	if len(p) > 1 && !begun && p.judge(fitted) == (flaw{}) {
		return fitted
	}
	return usualWeight
}

// plan returns the priority that each host should have with weight, in the order of p.
//
// A host that already tracks the file keeps a priority that suits. The others take
// the free ones in their present order. So the plan stays the same while the
// hosts carry it out one at a time, in any order.
func (p priorities) plan(weight int) []int {
	planned := make([]int, len(p))
	flawless := p.judge(weight) == flaw{}
	for i, h := range p {
		if flawless || !h.Untracked && p.suits(h, weight) && !slices.Contains(planned, h.Priority) {
			planned[i] = h.Priority
		}
	}
	next, step := bestFit-weight, 2
	switch {
	case len(p) == 1: // leave room above for a peer that has not reported
		next -= step
	case step*(len(p)-1) > bestFit-slowestFit:
		step = 1
	}
	for i := range planned {
		for ; planned[i] == 0; next -= step {
			if !slices.Contains(planned, next) {
				planned[i] = next
			}
		}
	}
	return planned
}

// describe puts the plan in words.
func (p priorities) describe(weight int) string {
	if highest := bestFit - weight; len(p) == 1 {
		return fmt.Sprintf("give each host its own priority from %d to %d, in their present order, such as %d, %d and %d",
			slowestFit-weight, highest, highest, highest-2, highest-4)
	}
	var moves []string
	for i, priority := range p.plan(weight) {
		if priority != p[i].Priority {
			moves = append(moves, fmt.Sprintf("%s from %d to %d", p[i].Name, p[i].Priority, priority))
		}
	}
	return fmt.Sprintf("with weight %d on every host, change the priority of %s", weight, strings.Join(moves, ", "))
}
