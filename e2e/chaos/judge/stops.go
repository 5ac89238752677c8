package judge

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Allocation is one that has ended, by Nomad's servers.
type Allocation struct {
	ID, Job, Host string
	// Stopped means that it was marked to migrate. Only a drain or a watcher's stop does that.
	Stopped bool
	// Description is the scheduler's reason for ending it, if it did.
	Description string
	// Bad means that its job was a version that cannot serve. Its process may have been too brief to be seen.
	Bad bool
}

func (a Allocation) String() string { return fmt.Sprintf("%s %.8s on %s", a.Job, a.ID, a.Host) }

// lost reports whether the scheduler ended it because it took the node for down.
func (a Allocation) lost() bool {
	return strings.Contains(a.Description, "node is down") || strings.Contains(a.Description, "node is tainted")
}

func (t *trial) endedAllocations() {
	for _, a := range t.round.Ended {
		events := t.allocation(a.ID)
		switch {
		case slices.ContainsFunc(events, TaskEvent.tripped): // judged by that event, and rightly stopped if its end went unreported
		case t.wasDrained(a):
			t.Acts["allocations drained"]++
		case slices.Contains(SteeredJobs, a.Job) && !a.Stopped && t.struck(Everyone, Deployed.Of(a.Job), BadDeployed.Of(a.Job), JobStopped.Of(a.Job)):
			t.Acts["allocations ended by an update or a job's stop"]++
		case a.Stopped:
			t.stop(a, events)
		default:
			t.replacement(a, events)
		}
	}
}

// wasDrained reports whether a drain of its node, and no watcher, ended an allocation.
// A watcher that the drain stops too may lose its log, but what it stops would have gone anyway.
func (t *trial) wasDrained(a Allocation) bool {
	_, logged := t.stopTime(a.ID)
	return t.struck(a.Host, Draining) && !logged && (a.Stopped || a.lost())
}

// stop fails on a stop of an allocation that was where it belonged.
func (t *trial) stop(a Allocation, events allocation) {
	unseen := !follows(a.Job) && events.outlivedRestart() && t.struck(a.Host, agentEnded...)
	misplaced := func(p Period) bool {
		return follows(a.Job) && t.was(a.Host, !wantsVIP[a.Job], p) || unseen && t.was(a.Host, false, p)
	}
	at, logged := t.stopTime(a.ID)
	switch {
	case logged && misplaced(t.window(a.Host, at, delayingCalls...)):
	case logged:
		t.fail(Harms, "%s was stopped at %s, where it belonged", a, Clock(at))
		return
	case slices.ContainsFunc(t.when(a.Host, WatcherKilled, WatcherFrozen, PoweredOff), func(struck Period) bool {
		return struck.overlaps(t.round.Period) && misplaced(before(struck.From, reaction))
	}):
		t.excuse(UnloggedStop, "%s", a)
	default:
		t.fail(Harms, "%s was stopped, and no watcher has logged that", a)
		return
	}
	if t.Acts["stops by a watcher"]++; unseen {
		t.excuse(UnseenEnd, "%s was stopped", a)
	}
}

// stopTime returns the end of the first stop that succeeded, or else of the last that failed, which Nomad may yet have carried out.
func (t *trial) stopTime(id string) (at time.Time, logged bool) {
	for _, call := range t.Calls {
		if call.Allocation == id && !call.Restart {
			if at, logged = call.At, true; call.Error == "" {
				break
			}
		}
	}
	return at, logged
}

// outlivedRestart reports whether, by Nomad's own account, a task had been told to restart and
// still ran when it was stopped. Only a stop then gets a gated allocation off a backup.
func (a allocation) outlivedRestart() bool {
	told := map[string]bool{}
	for _, e := range a {
		switch {
		case e.Task == gateTask:
		case e.Kind == killing:
			return len(told) > 0
		case e.Kind == restartSignaled:
			told[e.Task] = true
		case e.Kind == started || e.Kind == terminated:
			delete(told, e.Task)
		}
	}
	return len(told) > 0
}

// replacement fails on an allocation that Nomad ended, unless it had lost that node or a server.
// The ends of its tasks are judged apart, so this excuses no crash.
func (t *trial) replacement(a Allocation, events allocation) {
	unregistered := slices.ContainsFunc(events, func(e TaskEvent) bool { return e.Kind == hookFailed && t.inRound(e.At) })
	switch {
	case a.lost() && t.struck(a.Host, nomadAbsent...), t.struck(a.Host, agentEnded...):
		t.Acts["allocations lost with their node or agent"]++
	case (a.lost() || unregistered) && t.serverWasLost(nomadAbsent...):
		t.excuse(LostServer, "%s: %s", a, a.Description)
	default:
		t.fail(Harms, "%s has ended with no fault to account for it: %q", a, a.Description)
	}
}
