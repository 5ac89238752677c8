package run

import (
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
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
	phase share.Phase

	// everRead is set by the first reading that is not Unknown.
	everRead bool
	// reason is the last answer about the VIP; empty before the first.
	reason vip.Reason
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

	// provenAt is set while a newly active command has not yet served for long enough.
	provenAt time.Time

	// stop is the first stop signal. It is held back while handingOver.
	stop        syscall.Signal
	handingOver bool
	failed      bool
	// status and err are what Run returns.
	status int
	err    error
}

func newState(r rules) state {
	return state{rules: r, phase: share.Starting, verification: verification{passedOnce: !r.verify, outdated: r.verify}}
}

func (s *state) held() bool { return s.reason == vip.Held }

// prepared reports whether the command may start as soon as it is wanted.
func (s *state) prepared() bool { return s.reason != "" && s.verification.passedOnce }

// wanted reports whether the VIP is where the command should run.
func (s *state) wanted() bool { return s.hooks || s.held() != s.backup }

// closing reports whether the supervisor is on its way out, and so starts nothing.
func (s *state) closing() bool { return s.stop != 0 || s.failed }

// done reports whether Run should return.
func (s *state) done() bool { return s.closing() && s.stage == absent }

// serving reports whether the command is doing the VIP's work.
func (s *state) serving() bool {
	return s.stage == running && !s.closing() && (!s.hooks || s.held() && s.hook.applied)
}

// presentPhase derives the phase from the rest of the state.
func (s *state) presentPhase() share.Phase {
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
	case !s.hooks || s.hook.applied:
		return share.Ready
	case s.phase == share.Ready && s.held() && s.hook.retryDelay < hookRetryMost && !s.hook.hung:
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
	consider(s.provenAt)
	consider(s.verification.retryAt)
	consider(s.checks.nextAt)
	consider(s.hook.retryAt)
	for _, h := range s.helpers {
		consider(h.deadline)
	}
	return first
}
