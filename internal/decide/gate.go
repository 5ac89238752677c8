package decide

import (
	"time"
)

const (
	// syncDelay is how long the servers' copy of task states takes to show all
	// of a restart. The client sends it every 200 ms.
	syncDelay = 500 * time.Millisecond
	// eventPatience ends the wait for such a copy, in case the clock has stepped.
	// A client whose report has failed sends the next in 5 to 10 s.
	eventPatience = 15 * time.Second
	// startPatience is how long a start or a guard gets before it is overruled.
	startPatience = 1500 * time.Millisecond
	// jamPatience is how long a task may stay pending with no event to explain it.
	jamPatience = 3 * time.Second
	// slowStartPatience replaces it after a restart for a jam. One heals a jam, so
	// what is left is a slow start, which the next might kill as it ends.
	slowStartPatience = 30 * time.Second
	// reportPatience is how long a client gets to report that an allocation has ended.
	reportPatience = 5 * time.Second
)

// gate decides on a live allocation with a gate. It compares states rather
// than reacting to a change, because a restart can itself go wrong in two
// ways: it misses a task that is still starting, which then runs without the
// VIP, or it leaves tasks pending that no gate will ever release.
func (p planner) gate(a Allocation) Decision {
	held, changed, reason := p.gatesHeld(a)
	tasks := p.survey(a)
	last := p.memory.attempts[a.ID]
	switch {
	case reason != "":
		return Decision{Reason: reason}
	case a.Migrating:
		return Decision{Reason: Stopping}
	case tasks.failed:
		return Decision{Reason: GuardEnding}
	case tasks.finished:
		return Decision{Reason: Stopping} // a restart would kill its poststop tasks
	case p.Kernel.Unknown:
		return Decision{Reason: ReadingUnknown}
	case last.outcome == Refused, last.reason == EndUnreported:
		return p.unreported(last)
	case last.inFlight():
		return Decision{Reason: Restarting}
	case last.action == Restart:
		again := last.after(syncDelay)
		if tasks.ending || !a.LastEvent().After(last.started) {
			again = last.after(eventPatience)
		}
		if p.Now.Before(again) {
			return Decision{Reason: Restarting, Again: again}
		}
	}

	// due is when a restart is called for; until then the verdict is meanwhile.
	var due time.Time
	d, meanwhile := Decision{Reason: GateOpen}, Starting
	switch running := len(tasks.running) > 0; {
	case !held && running && tasks.guarded:
		due, meanwhile = changed.Add(startPatience), GuardEnding
	case !held && running:
	case !held && tasks.passed:
		// A restart now would miss the task that is starting.
		due = a.LastEvent().Add(startPatience)
	case tasks.waiting && !held:
		return Decision{Reason: Standby}
	case len(tasks.jammed) > 0 && !tasks.waiting:
		patience := jamPatience
		if last.reason == GateJammed && !last.failed() {
			patience = slowStartPatience
		}
		patience = max(patience, 2*p.memory.verdicts[a.ID].lastStart.took)
		// Events from before the VIP came, or the host booted, say nothing of this start.
		due, d.Reason = later(tasks.startDue, changed).Add(patience), GateJammed
	case running:
		return Decision{Reason: Active}
	default:
		return Decision{Reason: Starting}
	}

	if last.action == Restart && last.started.After(changed) {
		d.repeats = last.repeats
		if !last.failed() {
			d.repeats++ // the last one did not help
		}
		if notBefore := last.ended.Add(backOff(syncDelay/4, d.repeats)); notBefore.After(due) {
			due, meanwhile = notBefore, BackingOff
		}
	}
	if p.Now.Before(due) {
		return Decision{Reason: meanwhile, Again: due}
	}
	// A client's reports can hang on a server that has just died. A task that
	// serves then looks jammed, and a restart that has worked looks as if it missed.
	if d.Reason == GateJammed {
		d.TasksToVerify = tasks.jammed
	} else if d.repeats > 0 {
		d.TasksToVerify = tasks.running
	}
	d.Action = Restart
	return d
}

// unreported decides on an allocation that has ended on its client alone. An
// agent that stops just as a guard trips never tells the servers, which then
// place no other.
func (p planner) unreported(last attempt) Decision {
	due := last.ended.Add(reportPatience)
	if last.action == Stop {
		due = last.after(stopPatience)
	}
	switch {
	case last.inFlight():
		return Decision{Reason: Stopping}
	case p.Now.Before(due):
		return Decision{Reason: Stopping, Again: due}
	}
	return Decision{Reason: EndUnreported, Action: Stop}
}

// gatesHeld reports whether every VIP that the group waits for is held and when
// one last changed, or else why that cannot be acted on.
func (p planner) gatesHeld(a Allocation) (held bool, changed time.Time, reason Reason) {
	held = true
	for _, t := range a.Group.Tasks {
		if t.WaitFor == "" {
			continue
		}
		state, unknown := find(p.Kernel, t.WaitFor)
		switch {
		case t.Hook != "prestart" || t.Sidecar:
			return false, changed, GateNotPrestart // it holds nothing back, so a restart cannot help
		case unknown == VIPAmbiguous && a.Tasks[t.Name].State != "running" && a.Tasks[t.Name].State != "dead":
			return false, changed, Starting // the plugin names the VIP as it starts the gate
		case unknown != "":
			return false, changed, unknown
		}
		held = held && state.Held()
		changed = later(changed, state.Since)
	}
	return held, changed, ""
}

// taskSurvey sums up the task states of an allocation.
type taskSurvey struct {
	// running are those that run of the tasks that the gate holds back.
	running  []string
	ending   bool // the copy shows such a task half way through a restart
	waiting  bool // a gate runs
	passed   bool // a gate whose VIP is not held has ended
	guarded  bool // a guard whose VIP is not held has started
	failed   bool // the allocation is about to end
	finished bool // every such task has ended
	// jammed are the main tasks that have been pending since a restart, with nothing ahead of them.
	jammed []string
	// startDue is when the last such task should have started.
	startDue time.Time
}

func (p planner) survey(a Allocation) taskSurvey {
	s := taskSurvey{finished: true}
	var preparing bool
	for _, t := range a.Group.Tasks {
		ts := a.Tasks[t.Name]
		running, pending, dead := ts.State == "running", ts.State == "pending", ts.State == "dead"
		restarted := ts.Event == "Restarting" || ts.Event == "Restart Signaled"
		s.failed = s.failed || ts.Failed
		s.startDue = later(s.startDue, ts.At.Add(ts.Delay))
		switch {
		case t.WaitFor != "":
			state, _ := find(p.Kernel, t.WaitFor)
			s.waiting = s.waiting || running
			s.passed = s.passed || dead && !state.Held()
		case t.Hook == "prestart":
			preparing = preparing || running && !t.Sidecar || pending && !restarted
		case t.Hook != "poststop":
			if running {
				s.running = append(s.running, t.Name)
			} else if pending && restarted && t.Hook == "" {
				s.jammed = append(s.jammed, t.Name)
			}
			s.ending = s.ending || running && (ts.Event == "Restart Signaled" || ts.Event == "Terminated")
			s.finished = s.finished && dead
		}
		if t.ExitWithout != "" && !pending {
			state, unknown := find(p.Kernel, t.ExitWithout)
			s.guarded = s.guarded || unknown == "" && !state.Held()
		}
	}
	if preparing {
		s.jammed = nil
	}
	return s
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
