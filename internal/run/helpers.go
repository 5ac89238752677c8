package run

import (
	"fmt"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/backoff"
)

const (
	// helperLimit is how long -verify, -promote or -demote may run.
	helperLimit = 30 * time.Second

	// verifyRetry is the pause after -verify has failed on a copy that was waiting.
	verifyRetry = 5 * time.Second

	// A hook that fails is tried again after hookRetryFirst, doubling up to
	// hookRetryMost. The first tries often come before the command listens.
	hookRetryFirst = 10 * time.Millisecond
	hookRetryMost  = 2 * time.Second

	// Together these catch a hung command within ten seconds: one interval,
	// three checks that reach their limit, and two retries between them.
	checkInterval = 2 * time.Second
	checkRetry    = time.Second
	checkLimit    = 2 * time.Second
	checkFailures = 3
	// checkGrace is how long a new command may take to pass its first check.
	checkGrace = 30 * time.Second
)

// helper is a run of -verify, -check, -promote or -demote.
type helper struct {
	running bool
	// deadline is cleared when the helper is killed.
	deadline time.Time
}

// verification is what -verify has found.
type verification struct {
	// passedOnce lets the command start. No later failure takes that back.
	passedOnce bool
	// outdated is set until -verify first starts, and again by each reload signal.
	outdated bool
	failing  bool
	retryAt  time.Time
}

// checks is what -check has found about the present copy of the command.
type checks struct {
	nextAt, graceEnds time.Time
	passed            bool
	failures          int
}

// hook is the progress of the hook for the VIP's present state. Each change of
// that state resets it.
type hook struct {
	// tried is false while the hook that runs, if any, is for an earlier state.
	tried, applied bool
	// hung means that a hook has been killed at its time limit.
	hung       bool
	retryAt    time.Time
	retryDelay time.Duration
}

func (r role) limit() time.Duration {
	if r == check {
		return checkLimit
	}
	return helperLimit
}

func (t *turn) beginChecks() {
	if t.check {
		t.checks = checks{nextAt: t.now.Add(checkRetry), graceEnds: t.now.Add(checkGrace)}
	}
}

// attended reports whether checks and hooks are of any use.
func (t *turn) attended() bool { return t.stage == running && !t.closing() }

func (t *turn) noteHelperEnded(r role, how outcome) {
	result := how.String()
	if t.helpers[r].deadline.IsZero() {
		result = fmt.Sprintf("did not end within %s", r.limit())
	}
	t.helpers[r] = helper{}
	switch {
	case r == verify && !t.closing():
		t.noteVerify(how.ok(), result)
	case !t.attended():
	case r == check:
		t.noteCheck(how.ok(), result)
	case t.hook.tried:
		t.noteHook(r, how.ok(), result)
	}
}

func (t *turn) noteVerify(ok bool, result string) {
	v := &t.verification
	switch {
	case t.stage != absent: // it was killed to make way for the command
		v.outdated = true
	case ok:
		v.passedOnce, v.failing = true, false
	case !v.passedOnce:
		t.fail(fmt.Errorf("-verify %s", result))
	default:
		if !v.failing {
			t.sayf("-verify %s after a reload: not ready until it passes", result)
		}
		v.failing, v.retryAt = true, t.now.Add(verifyRetry)
	}
}

func (t *turn) noteCheck(ok bool, result string) {
	if ok {
		t.checks = checks{nextAt: t.now.Add(checkInterval), passed: true}
		return
	}
	t.checks.nextAt = t.now.Add(checkRetry)
	t.checks.failures++
	if t.checks.failures >= checkFailures && !t.now.Before(t.checks.graceEnds) {
		t.fail(fmt.Errorf("-check failed %d times in a row, and the last time it %s", t.checks.failures, result))
	}
}

func (t *turn) noteHook(r role, ok bool, result string) {
	if ok {
		t.hook = hook{tried: true, applied: true}
		t.sayf("%s: %s: %s succeeded", t.name, t.reason, r)
		return
	}
	if t.hook.retryDelay == 0 {
		t.sayf("%s: %s: %s %s: trying again until it succeeds", t.name, t.reason, r, result)
	}
	t.hook.retryDelay = backoff.Next(t.hook.retryDelay, hookRetryFirst, hookRetryMost)
	t.hook.retryAt = t.now.Add(t.hook.retryDelay)
}

// settleHelpers kills the helpers that are late or of no more use, and starts
// those that are due.
func (t *turn) settleHelpers() {
	for r := verify; r < roles; r++ {
		h := &t.helpers[r]
		useless := t.stage == ending || t.stage == leftovers || r == verify && t.stage == running
		if !h.deadline.IsZero() && (useless || t.due(&h.deadline)) {
			h.deadline = time.Time{}
			t.hook.hung = t.hook.hung || r == promote || r == demote
			t.do(askToEnd{r, syscall.SIGKILL})
		}
	}
	t.settleVerify()
	if !t.attended() {
		t.checks.nextAt, t.hook.retryAt = time.Time{}, time.Time{}
		return
	}
	hookRuns := t.helpers[promote].running || t.helpers[demote].running
	if t.hooks && !hookRuns && (!t.hook.tried || t.due(&t.hook.retryAt)) {
		t.hook.tried = true
		if t.held() {
			t.startHelper(start{role: promote})
		} else {
			t.startHelper(start{role: demote})
		}
	}
	if t.due(&t.checks.nextAt) {
		t.startHelper(start{role: check})
	}
}

// settleVerify runs -verify only while there is no command, which it might get in the way of.
func (t *turn) settleVerify() {
	v := &t.verification
	switch {
	case t.stage != absent || t.closing():
		v.outdated, v.retryAt = v.outdated || v.failing, time.Time{}
	case t.reason != "" && !t.helpers[verify].running && (v.outdated || t.due(&v.retryAt)):
		// A retry would only repeat the complaint that is in the log already.
		t.startHelper(start{role: verify, quiet: !v.outdated})
		v.outdated, v.retryAt = false, time.Time{}
	}
}

func (t *turn) startHelper(s start) {
	t.helpers[s.role] = helper{running: true, deadline: t.now.Add(s.role.limit())}
	t.do(s)
}
