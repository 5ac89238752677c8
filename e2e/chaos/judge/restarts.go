package judge

import (
	"slices"
	"strings"
	"time"
)

const (
	// longestChange is how long a gated allocation may be between waiting and running before it counts as jammed.
	longestChange = 2 * time.Second
	// restartDeadline is how long the watcher waits for a restart of the examples: the deadline
	// of one call, and Nomad's default kill_timeout.
	restartDeadline = reaction + 5*time.Second
	// checkFailures is how long the watcher's job takes to restart it for failed checks.
	checkFailures = 25 * time.Second
)

// delayingCalls can hold up a call of the host's own watcher.
var delayingCalls = []State{WatcherFrozen, NomadFrozen, LinkDown, NoCarrier}

// Call is the end of a stop or a restart, by the log of the watcher that asked for it.
type Call struct {
	At         time.Time
	Allocation string
	Restart    bool
	// Error is "" if it succeeded.
	Error string
}

// restart fails on a restart of a task that did not need one.
func (t *trial) restart(e TaskEvent, a allocation) {
	if strings.HasPrefix(e.Message, "healthcheck:") {
		if e.Task != watcherTask || !t.when(e.Host, WatcherFrozen).touches(before(e.At, checkFailures)) {
			t.fail(Crashes, "%s failed its check, and was not frozen", e)
		}
		return
	}
	wrong := t.wrongState(e.Host, a)
	if wrong.touches(t.window(e.Host, e.At, delayingCalls...)) {
		if e.Task == gateTask {
			t.Acts["restarts by a watcher"]++
		}
	} else if asked, late := t.timedOutRestart(e, a); late && wrong.touches(t.window(e.Host, asked, delayingCalls...)) {
		t.excuse(LateRestart, "%s was asked for at %s", e, Clock(asked))
	} else {
		t.fail(Harms, "%s was restarted in the right state", e)
	}
}

// wrongState returns when an allocation called for a restart: it was past its gate without
// the VIP, or for too long it had been neither running with the VIP nor waiting without it.
func (t *trial) wrongState(host string, a allocation) periods {
	if !a.has(gateTask) {
		return nil
	}
	var some periods
	all := periods{{time.Time{}, forever}}
	for i, e := range a {
		if e.Task != gateTask && !a[:i].has(e.Task) {
			running := t.running(a, e.Task)
			some, all = some.or(running), all.and(running)
		}
	}
	var lacking periods
	for _, p := range t.held(host).not() {
		lacking = lacking.or(periods{p.widened(Recording, 0)})
	}
	jammed := t.held(host).without(all).lasted(longestChange).or(lacking.without(t.running(a, gateTask)).lasted(longestChange))
	return lacking.and(some.or(a.gateOpen())).or(jammed)
}

// timedOutRestart returns when the watcher asked for a restart, if it gave the call up and
// Nomad has not restarted that allocation since. Nomad first deregisters the services, which
// can take half a minute after an outage of its servers, and no caller can take a call back.
func (t *trial) timedOutRestart(restart TaskEvent, a allocation) (asked time.Time, found bool) {
	for _, call := range t.Calls {
		if call.Allocation == restart.Allocation && call.Restart && strings.Contains(call.Error, "deadline exceeded") &&
			moment(call.At).overlaps(before(restart.At, Convergence)) {
			asked, found = call.At.Add(-restartDeadline), true
		}
	}
	hindered := t.serverWasLost(nomadAbsent...) || t.struck(restart.Host, PluginFrozen)
	return asked, found && hindered && !slices.ContainsFunc(a, func(e TaskEvent) bool {
		return e.Task == restart.Task && e.Kind == restartSignaled && e.At.After(asked) && e.At.Before(restart.At)
	})
}
