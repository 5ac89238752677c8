// Package gate decides when to restart an allocation that waits behind a gate.
// It works on plain values, does no I/O and reads no clock.
package gate

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/backoff"
	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	// syncDelay is how long the servers take to show all of a restart. The client
	// sends them its task states every 200 ms.
	syncDelay = 500 * time.Millisecond
	// eventTimeout ends the wait for those states, in case the clock has stepped.
	// A client whose report has failed sends the next in 5 to 10 s.
	eventTimeout = 15 * time.Second
	// startTimeout is how long a task gets to finish starting, or a guard to end
	// the allocation, before the watcher restarts it.
	startTimeout = 1500 * time.Millisecond
	// jamTimeout is how long a task may stay pending with no event to explain it.
	jamTimeout = 3 * time.Second
	// slowStartTimeout replaces jamTimeout after one restart. One restart fixes a
	// stuck task. If it is still pending, it is probably starting slowly.
	slowStartTimeout = 30 * time.Second
	// triesBeforeAskingGates is how often a repeated restart may come to nothing before the gates
	// are asked too. Each question that a gate answers pushes out one of the ten events that Nomad keeps.
	triesBeforeAskingGates = 5
)

// Planner is what a decision on one allocation depends on.
type Planner struct {
	Now    time.Time
	Kernel *vip.Reading
	// Node is the servers' view of the node.
	Node    model.Node
	Last    decision.Attempt
	History History
}

// History is what earlier decisions on one allocation have shown. The zero value is ready for use.
type History struct {
	lastStart start
	// seenRight means that this watcher has found the allocation active or waiting.
	// Until then, another watcher may have restarted it since the servers last heard.
	seenRight bool
}

// Note records a decision.
func (h *History) Note(d decision.Decision) {
	h.lastStart = h.lastStart.update(d.Allocation)
	h.seenRight = h.seenRight || d.Reason == verdict.Standby || d.Reason == verdict.Active
}

// gateRule is a row of the table in Decide.
type gateRule struct {
	applies bool
	// verdict is the answer. If restart is set, it lasts only until due, and the
	// allocation is then restarted for that reason.
	verdict verdict.Reason
	due     time.Time
	restart verdict.Reason
}

// Decide decides on a live allocation with a gate. It compares states rather
// than reacting to a change, because a restart can itself go wrong in two
// ways: it misses a task that is still starting, which then runs without the
// VIP, or it leaves tasks pending that no gate will ever release.
func (p Planner) Decide(a model.Allocation) decision.Decision {
	held, changed, unknown := p.gatesHeld(a)
	tasks, last := p.survey(a), p.Last
	if d, found := p.cannotJudge(a, unknown, tasks, last); found {
		return d
	}
	running, jammed := len(tasks.running) > 0, len(tasks.jammed) > 0 && !tasks.waiting
	missed := p.missedMove(a)

	// The first rule that applies is taken.
	rules := []gateRule{
		// It runs without the VIP. A guard gets a moment to end it; otherwise restart it now.
		{applies: !held && running && tasks.guarded, verdict: verdict.GuardEnding, due: changed.Add(startTimeout), restart: verdict.GateOpen},
		{applies: !held && running, restart: verdict.GateOpen},
		// It has passed its gate and is starting. A restart now would miss the task.
		{applies: !held && tasks.passed, verdict: verdict.Starting, due: a.LastEvent().Add(startTimeout), restart: verdict.GateOpen},
		// The servers' copy is from before the VIP's last move, so the rules below cannot trust it.
		{applies: !missed.IsZero(), verdict: verdict.ReportLost, due: missed.Add(eventTimeout), restart: verdict.ReportLost},
		{applies: !held && tasks.waiting, verdict: verdict.Standby},
		// No gate holds it back, yet it is pending. Count from the VIP's last move if that
		// is later than its events, which may be from before the host booted.
		{applies: jammed, verdict: verdict.Starting, due: decision.Later(tasks.startDue, changed).Add(p.jamTimeout(last)), restart: verdict.GateJammed},
		{applies: running, verdict: verdict.Active},
		{applies: true, verdict: verdict.Starting},
	}
	rule := rules[slices.IndexFunc(rules, func(r gateRule) bool { return r.applies })]
	if rule.restart == "" {
		return decision.Decision{Reason: rule.verdict}
	}
	d := p.restart(rule, last, changed)
	switch {
	case d.Action == decision.Restart && d.Reason == verdict.ReportLost:
		d.UnlessRunning = taskNames(a.Group)
	case d.Action == decision.Restart:
		// A call that failed counts too, since Nomad may have carried it out.
		untouched := p.History.seenRight && !last.RestartSince(changed)
		d.TasksToVerify, d.UnlessRunning = tasks.toVerify(d.Reason, last, untouched)
	}
	return d
}

// cannotJudge returns the verdict on an allocation that is ending, or whose task
// states cannot yet be compared with the VIP.
func (p Planner) cannotJudge(a model.Allocation, unknown verdict.Reason, tasks taskSurvey, last decision.Attempt) (d decision.Decision, found bool) {
	// shown is when the servers will show what the last restart has done.
	shown := last.After(syncDelay)
	if tasks.ending || !a.LastEvent().After(last.Started) {
		shown = last.After(eventTimeout)
	}
	forgotten := forgottenAt(a)
	switch {
	case unknown != "":
		d.Reason = unknown
	case a.Migrating:
		d.Reason = verdict.Stopping
	case tasks.failed:
		d.Reason = verdict.GuardEnding
	case tasks.finished:
		d.Reason = verdict.Stopping // a restart would kill its poststop tasks
	case p.Kernel.Unknown:
		d.Reason = verdict.ReadingUnknown
	case last.Outcome == decision.Refused && !p.noticedSince(a, last.Started), last.Reason == verdict.EndUnreported:
		d = p.unreported(last, last.Ended)
	case !forgotten.IsZero():
		d = p.unreported(last, forgotten)
	case last.InFlight():
		d.Reason = verdict.Restarting
	case last.Action == decision.Restart && p.Now.Before(shown):
		d.Reason, d.Again = verdict.Restarting, shown
	case tasks.ending && last.Repeats > 0 && !last.Failed() && a.LastEvent().After(last.Started):
		// Nomad answers a restart only when the tasks have ended, so it has lost sight of this one.
		d = p.unreported(last, last.Ended)
	}
	return d, d.Reason != ""
}

// jamTimeout returns how long this allocation's tasks may stay pending.
func (p Planner) jamTimeout(last decision.Attempt) time.Duration {
	timeout := jamTimeout
	if last.Reason == verdict.GateJammed && !last.Failed() {
		timeout = slowStartTimeout
	}
	return max(timeout, 2*p.History.lastStart.took)
}

// restart carries out a rule that calls for one. It backs off while restarts
// since the VIP last moved have not helped.
func (p Planner) restart(rule gateRule, last decision.Attempt, vipMoved time.Time) decision.Decision {
	d := decision.Decision{Reason: rule.restart, Action: decision.Restart}
	if last.RestartSince(vipMoved) {
		d.Repeats = last.Repeats
		if !last.Failed() {
			d.Repeats++
		}
		if notBefore := last.Ended.Add(backoff.Nth(d.Repeats, syncDelay/4, decision.LongestBackoff)); notBefore.After(rule.due) {
			rule.due, rule.verdict = notBefore, verdict.BackingOff
		}
	}
	if p.Now.Before(rule.due) {
		return decision.Decision{Reason: rule.verdict, Again: rule.due}
	}
	return d
}

// toVerify returns the tasks and gates to ask the client about before a restart.
// A client's reports can hang on a server that has just died. A task that serves or a
// gate that waits then looks jammed, and a restart that has worked looks as if it missed.
func (s taskSurvey) toVerify(reason verdict.Reason, last decision.Attempt, untouched bool) (tasks, gates []string) {
	switch {
	case reason == verdict.GateJammed && len(s.shouldWait) > 0:
		return s.shouldWait, nil
	case reason == verdict.GateJammed:
		return s.jammed, nil
	case untouched:
		return nil, nil // nothing has restarted it yet, so lose no time
	case len(s.running) == 0:
		return s.shouldWait, nil
	case last.Failed() && last.Failures+1 >= triesBeforeAskingGates:
		return s.running, s.shouldWait
	}
	return s.running, nil
}

// gatesHeld reports whether every VIP that the group waits for is held, and when
// one last came or went. A reason means that neither is known, or that the gate is useless.
func (p Planner) gatesHeld(a model.Allocation) (held bool, changed time.Time, reason verdict.Reason) {
	held = true
	for _, t := range a.Group.Tasks {
		if t.WaitFor == "" {
			continue
		}
		state, unknown := decision.FindVIP(p.Kernel, t.WaitFor)
		switch {
		case t.Hook != "prestart" || t.Sidecar:
			return false, changed, verdict.GateNotPrestart // it holds nothing back, so a restart cannot help
		case unknown == verdict.VIPAmbiguous && a.Tasks[t.Name].State != "running" && a.Tasks[t.Name].State != "dead":
			return false, changed, verdict.Starting // the plugin names the VIP as it starts the gate
		case unknown != "":
			return false, changed, unknown
		}
		held = held && state.Held()
		changed = decision.Later(changed, state.Since)
	}
	return held, changed, ""
}
