package run

import (
	"fmt"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/backoff"
	"github.com/nomadvip/nomad-vip/internal/lease"
	"github.com/nomadvip/nomad-vip/internal/share"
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

	// -ready runs at the pace of -check, but may take longer.
	readyLimit = 5 * time.Second
)

// helper is a run of any of the user's commands but COMMAND.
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

// readiness is what -ready has found since the copy was last active.
type readiness struct {
	nextAt        time.Time
	tried, passed bool
	// began is from the start of its latest run.
	began lease.Mark
}

// hook is the progress of the hook for the copy's present role. Each change of
// that role resets it.
type hook struct {
	// tried is false while the hook that runs, if any, is for an earlier state.
	tried, applied bool
	// hung means that a hook has been killed at its time limit.
	hung       bool
	retryAt    time.Time
	retryDelay time.Duration
}

// broken reports whether the hook has had its fair tries.
func (h hook) broken() bool { return h.retryDelay >= hookRetryMost || h.hung }

func (r role) limit() time.Duration {
	switch r {
	case check:
		return checkLimit
	case ready:
		return readyLimit
	case release:
		return share.ReleaseLimit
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
	case r == release:
		t.noteRelease(how.ok(), result)
	case r == promote || r == demote:
		if r == demote && how.ok() && t.promoted {
			t.promoted, t.mayEndUntil = false, t.now.Add(endGrace)
		}
		if t.hook.tried && t.stage == running && !t.failed {
			t.noteHook(r, how.ok(), result)
		}
	case r == ready && t.readiness.tried:
		t.noteReady(how.ok())
	case r == check && t.attended():
		t.noteCheck(how.ok(), result)
	}
}

func (t *turn) noteReady(ok bool) {
	t.lease.NoteReady(t.readiness.began, ok)
	if t.readiness.passed, t.readiness.nextAt = ok, t.now.Add(checkRetry); ok {
		t.readiness.nextAt = t.now.Add(checkInterval)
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
		if late := t.due(&h.deadline); late || !h.deadline.IsZero() && t.useless(r) {
			h.deadline = time.Time{}
			t.hook.hung = t.hook.hung || late && (r == promote || r == demote)
			t.do(askToEnd{r, syscall.SIGKILL})
		}
	}
	t.settleVerify()
	t.settleHooks()
	t.settleReady()
	if !t.attended() {
		t.checks.nextAt = time.Time{}
	} else if t.due(&t.checks.nextAt) {
		t.startHelper(start{role: check})
	}
}

// useless reports whether a helper that runs should be killed.
func (t *turn) useless(r role) bool {
	switch {
	case r == verify && t.stage == running, r == release && !t.entitled, r == ready && !t.standsBy():
		return true
	case t.restarting && (r == release || r == demote): // it has ended COMMAND, and has more to do
		return t.killed
	}
	return t.stage == ending || t.stage == leftovers
}

// settleHooks runs one of -promote, -demote and -release at a time.
func (t *turn) settleHooks() {
	// On the way out, only a primary with a lease is demoted.
	idle := !t.hooks || t.stage != running || t.failed || t.handover.paused || t.stop != 0 && (t.entitled || !t.leased || !t.promoted)
	switch {
	case t.helpers[promote].running || t.helpers[demote].running || t.helpers[release].running:
	case t.releaseIsDue():
		t.handover.paused, t.hook.retryAt = true, time.Time{}
		t.startHelper(start{role: release, standbys: max(t.handover.standbys, 1)})
	case !idle && (!t.hook.tried || t.due(&t.hook.retryAt)):
		if t.hook.tried = true; t.entitled {
			t.promoted, t.handover.needed, t.handover.done = true, t.releases, false
			t.startHelper(start{role: promote})
		} else {
			t.startHelper(start{role: demote})
		}
	}
	if idle {
		t.hook.retryAt = time.Time{}
	}
}

// standsBy reports whether the copy is prepared, and has settled into not being active.
func (t *turn) standsBy() bool {
	if t.hooks {
		return t.attended() && !t.entitled && t.hook.applied
	}
	return t.prepared() && t.stage == absent && !t.closing()
}

func (t *turn) settleReady() {
	r := &t.readiness
	switch {
	case !t.ready:
	case !t.standsBy():
		*r = readiness{}
	case !t.helpers[ready].running && (!r.tried || t.due(&r.nextAt) || t.lease.GuardsData && t.lease.Untested(r.began)):
		// While it keeps failing, it would only repeat itself.
		t.startHelper(start{role: ready, quiet: r.tried && !r.passed})
		r.tried, r.began, r.nextAt = true, t.lease.Mark(), time.Time{}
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
