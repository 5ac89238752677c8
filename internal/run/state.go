package run

import (
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// provenAfter is how long Active lasts before it can become Proven.
const provenAfter = 10 * time.Second

// stage is where a copy of the command is in its life.
type stage int

const (
	absent    stage = iota
	running         // and nobody has asked it to end
	ending          // it has been asked to end
	leftovers       // it has ended, but what it started may not have
)

// state is all that the supervisor knows. It is a plain value. A zero time is
// a timer that is not set.
type state struct {
	rules
	// reported is what the plugin was last told.
	reported Status

	// everRead is set by the first reading that is not Unknown.
	everRead bool
	// reason is the last answer about the VIP; empty before the first.
	reason  vip.Reason
	binding binding
	// bindBy is set while the start waits for an address.
	bindBy time.Time
	// doubt is why the newest reading gave no answer; empty if it gave one.
	doubt string
	// rejected is why to fail as soon as the host does not hold the VIP, or empty.
	rejected string

	stage stage
	// asked is the signal that the command was last asked to end with.
	asked  syscall.Signal
	killAt time.Time
	// killed means that killAll has been ordered for this copy.
	killed bool

	helpers      [roles]helper
	verification verification
	checks       checks
	hook         hook
	readiness    readiness
	primary

	// provenAt is set while a newly active command has not yet served for long enough.
	provenAt time.Time

	// stop is the first stop signal. It is held back while handingOver, and for -release and -demote, unless there is a second.
	stop                      syscall.Signal
	handingOver, stoppedTwice bool
	failed                    bool
	// status and err are what Run returns.
	status int
	err    error
}

func newState(r rules) state {
	return state{rules: r, reported: Status{Phase: share.Starting}, verification: verification{passedOnce: !r.verify, outdated: r.verify}}
}

// held counts an orphan for a command that may run on two hosts, since clients still come to it.
func (s *state) held() bool {
	return s.reason == vip.Held || s.reason == vip.Orphaned && !s.hooks && !s.leased
}

// prepared reports whether the command may start as soon as it is wanted.
// A standby would overwrite its data, so it waits to see whose data the lease is for.
func (s *state) prepared() bool {
	return s.reason != "" && s.verification.passedOnce && (!s.leased || s.lease.Known() && !s.lease.Foreign())
}

// wanted reports whether the command should run.
func (s *state) wanted() bool { return s.hooks || s.entitled != s.backup }

// closing reports whether the supervisor is on its way out, and so starts nothing.
func (s *state) closing() bool { return s.stop != 0 || s.failed }

// done reports whether Run should return.
func (s *state) done() bool { return s.closing() && s.stage == absent && s.exitAt.IsZero() }

// serving reports whether the command is doing the VIP's work.
func (s *state) serving() bool { return s.working() && !s.closing() }

// working is serving, but lasts while a stop signal is held back.
func (s *state) working() bool {
	return s.stage == running && (!s.hooks || s.entitled && s.hook.applied && !s.handover.paused)
}

// presentPhase derives the phase from the rest of the state.
func (s *state) presentPhase(obstacle verdict.Reason) share.Phase {
	switch {
	case s.failed:
		return share.Failing
	case s.stop != 0:
		return share.Stopping
	case s.serving() && s.provenAt.IsZero() && (!s.check || s.checks.passed):
		return share.Proven
	case s.serving():
		return share.Active
	case !s.prepared() || s.verification.failing:
		return share.Starting
	case obstacle != "" && (obstacle != verdict.AwaitingLease || !s.eligible):
		return share.Starting
	case !s.hooks || s.hook.applied || s.handover.paused:
		return share.Ready
	case s.reported.Phase != share.Starting && s.held() && !s.hook.broken():
		// A host that stopped being ready while it promotes would be steered
		// out of the VIP that it has just been given.
		return share.Ready
	}
	return share.Starting
}

// wakeAt returns when timePassed is next due; zero if never.
func (s *state) wakeAt() time.Time {
	var first time.Time
	consider := func(at time.Time) {
		if !at.IsZero() && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	consider(s.killAt)
	consider(s.bindBy)
	consider(s.provenAt)
	consider(s.verification.retryAt)
	consider(s.checks.nextAt)
	consider(s.hook.retryAt)
	consider(s.readiness.nextAt)
	consider(s.handover.undoAt)
	consider(s.demoteBy)
	consider(s.leaseWakeAt)
	consider(s.exitAt)
	for _, h := range s.helpers {
		consider(h.deadline)
	}
	return first
}
