package setup

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// ownerPriority is that of an address owner, which no weight changes.
	ownerPriority = 255
	// topPriority is the most that a weight gives. It is kept for a move's target.
	topPriority = 254
	// A backup takes over after (256 - priority) / 256 advert intervals, so the
	// fit hosts belong between these two.
	bestFit, slowestFit = 252, 240

	usualWeight = 150
)

// priorities are the configured ones of the hosts that share a VIP.
type priorities struct {
	own int
	all []int // highest first, with own
}

func newPriorities(own int, peers []int) priorities {
	all := append([]int{own}, peers...)
	slices.Sort(all)
	slices.Reverse(all)
	return priorities{own, all}
}

// flaw is what is wrong with a weight. The zero value is no flaw.
type flaw struct {
	problem string
	broken  bool
}

// judge returns the worst flaw of using weight on every host.
func (p priorities) judge(weight int) flaw {
	highest, lowest := p.all[0], p.all[len(p.all)-1]
	switch {
	case highest == ownerPriority:
		return flaw{"a host has priority 255, which makes it the address owner, and that cannot be steered", true}
	case highest+weight >= topPriority:
		return flaw{fmt.Sprintf("priority %d plus weight %d reaches %d, which leaves no room above it for the target of a move", highest, weight, topPriority), true}
	case lowest+weight <= highest:
		return flaw{fmt.Sprintf("with weight %d, a fit host of priority %d does not beat an unfit one of priority %d", weight, lowest, highest), true}
	case len(slices.Compact(slices.Clone(p.all))) < len(p.all):
		return flaw{"hosts have the same priority, so they would take over at the same instant", false}
	case lowest+weight < min(slowestFit, bestFit+1-len(p.all)):
		return flaw{fmt.Sprintf("priority %d plus weight %d is far below %d, so that host takes over only after %.2f advert intervals", lowest, weight, topPriority, float64(256-lowest-weight)/256), false}
	case lowest+2*weight < topPriority:
		return flaw{fmt.Sprintf("priority %d plus twice the weight %d is below %d, so a move to that host is slower than it could be", lowest, weight, topPriority), false}
	}
	return flaw{}
}

// bestWeight returns a weight that suits the priorities as they are, or else
// the one that suits those from suggest. Hosts that do not know each other's
// priorities must still agree, so they all get the usual weight.
func (p priorities) bestWeight() int {
	fitted := bestFit - p.all[0]
	if len(p.all) > 1 && p.judge(usualWeight) != (flaw{}) && p.judge(fitted) == (flaw{}) {
		return fitted
	}
	return usualWeight
}

// highestFit returns the priority of the best fit host, after any that suggest changes.
func (p priorities) highestFit(weight int) int {
	if p.judge(weight) != (flaw{}) {
		return bestFit
	}
	return p.all[0] + weight
}

// suggest returns this host's priority for use with usualWeight, and advice that
// covers the others. The hosts keep their order.
func (p priorities) suggest() (own int, advice string) {
	const highest = bestFit - usualWeight
	if len(p.all) == 1 {
		return highest - 2, fmt.Sprintf("give each host its own priority from %d to %d, in their present order, such as %d, %d and %d",
			slowestFit-usualWeight, highest, highest, highest-2, highest-4)
	}
	step := 2
	if step*(len(p.all)-1) > bestFit-slowestFit {
		step = 1
	}
	var moves []string
	for rank, priority := range p.all {
		moves = append(moves, fmt.Sprintf("%d to %d", priority, highest-step*rank))
	}
	return highest - step*slices.Index(p.all, p.own), "change the hosts' priorities together: " + strings.Join(moves, ", ")
}
