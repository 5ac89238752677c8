package steering

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	// brokenAt is how many crashes in a row make a copy broken. A crash gives the
	// VIP away, so without a limit a program that crashes everywhere would send
	// it round for ever.
	brokenAt = 2
	// crashMemory is how long a crash counts towards the next, and how long a copy
	// that has gone is remembered. It outlasts Nomad's longest default delay
	// before it replaces a failed allocation.
	crashMemory = 2 * time.Hour

	// mostCopies bounds what a job can make the plugin remember of runs that have gone.
	mostCopies = 64

	// A copy that is not connected counts as it last did, for a time.
	awaitReturn  = 30 * time.Second // after a stop, and after a restart of the plugin
	awaitRestart = 5 * time.Minute  // after a crash
)

// News is something that a `run -steer` has said or done.
type News struct {
	// Task names the job's task, whichever allocation runs it.
	Task, Allocation string
	// Phase is Gone when its connection has closed.
	Phase share.Phase
}

// Gone is the phase of a run that has exited or was killed.
const Gone share.Phase = "gone"

// Copy is what is known of one `run -steer` on this host.
type Copy struct {
	Task       string      `json:"Task"`
	Allocation string      `json:"Allocation"`
	Phase      share.Phase `json:"Phase"`
	// Crashes counts those since it last proved itself or was stopped.
	Crashes   int       `json:"Crashes"`
	CrashedAt time.Time `json:"CrashedAt"`
	// Suspect means that it has replaced a broken copy, and has yet to prove itself.
	Suspect bool `json:"Suspect"`
	// CountsUntil is zero while it is connected.
	CountsUntil time.Time `json:"CountsUntil"`
}

func (c Copy) counts(now time.Time) bool { return c.CountsUntil.IsZero() || now.Before(c.CountsUntil) }

func (c Copy) ready() bool {
	return c.Phase == share.Ready || c.Phase == share.Active || c.Phase == share.Proven
}

// hear returns the copies after one piece of news.
func hear(copies []Copy, news News, now time.Time) []Copy {
	copies = slices.Clone(copies)
	i := slices.IndexFunc(copies, func(c Copy) bool { return c.Task == news.Task && c.Allocation == news.Allocation })
	if i < 0 {
		if news.Phase == share.Starting || news.Phase == share.Stopping || news.Phase == Gone {
			return copies // one that was never ready says nothing about the host
		}
		// It replaces the task's earlier allocations. It may be a mended version, so it has one more try.
		heir := Copy{Task: news.Task, Allocation: news.Allocation}
		copies = slices.DeleteFunc(copies, func(c Copy) bool {
			replaced := c.Task == news.Task && !c.CountsUntil.IsZero()
			if replaced && c.Crashes > 0 {
				heir.Crashes, heir.CrashedAt, heir.Suspect = brokenAt-1, c.CrashedAt, c.Suspect || c.Crashes >= brokenAt
			}
			return replaced
		})
		if oldest := slices.IndexFunc(copies, func(c Copy) bool { return !c.CountsUntil.IsZero() }); len(copies) >= mostCopies && oldest >= 0 {
			copies = slices.Delete(copies, oldest, oldest+1)
		}
		i, copies = len(copies), append(copies, heir)
	}

	c := &copies[i]
	stopping := c.Phase == share.Stopping && c.CountsUntil.IsZero()
	c.CountsUntil = time.Time{}
	switch {
	case stopping && news.Phase == Gone:
		c.CountsUntil = now.Add(awaitReturn)
	case stopping && news.Phase == share.Failing: // how it ends is no crash
	case news.Phase == share.Failing, news.Phase == Gone:
		if c.ready() {
			if c.Crashes < brokenAt && now.Sub(c.CrashedAt) > crashMemory {
				c.Crashes = 0
			}
			c.Crashes, c.CrashedAt = c.Crashes+1, now
		}
		if c.Phase = share.Failing; news.Phase == Gone {
			c.CountsUntil = now.Add(awaitRestart)
		}
	case news.Phase == share.Proven, news.Phase == share.Stopping:
		c.Phase, c.Crashes, c.Suspect = news.Phase, 0, false
	default:
		c.Phase = news.Phase
	}
	return copies
}

// fitness says what the copies make of the host: no opinion, fit, failing or broken.
func fitness(copies []Copy, now time.Time) vip.SteeringState {
	state := vip.SteeringNoOpinion
	for _, c := range copies {
		switch {
		case !c.counts(now):
		case c.Crashes >= brokenAt:
			return vip.SteeringBroken
		case !c.ready():
			state = vip.SteeringFailing
		case state == vip.SteeringNoOpinion:
			state = vip.SteeringFit
		}
	}
	return state
}

// BrokenAllocations returns the IDs of those whose copy is broken.
func (s State) BrokenAllocations() (ids []string) {
	for _, c := range s.Copies {
		if c.Crashes >= brokenAt {
			ids = append(ids, c.Allocation)
		}
	}
	return ids
}
