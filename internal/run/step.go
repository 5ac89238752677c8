package run

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// turn is one call of step: the state being changed, and the actions so far.
type turn struct {
	state
	now     time.Time
	actions []action
}

// step returns the state after an event, and what to do, in order. It first
// takes note of the event, and then does whatever the whole state calls for.
func step(before state, e event, now time.Time) (state, []action) {
	t := turn{state: before, now: now}
	switch e := e.(type) {
	case newReading:
		t.noteReading(e)
	case stopAsked:
		t.noteStop(e.signal)
	case signalled:
		if t.stage == running || t.stage == ending {
			t.do(passOn(e))
		}
		// SIGWINCH comes from a terminal. Any other signal may mean that a file has changed.
		if t.verify && e.signal != syscall.SIGWINCH {
			t.verification.outdated = true
		}
	case ended:
		if e.role == command {
			t.noteCommandEnded(e.outcome)
		} else {
			t.noteHelperEnded(e.role, e.outcome)
		}
	case allGone:
		if t.stage == leftovers {
			t.stage, t.asked, t.killAt, t.killed = absent, 0, time.Time{}, false
			t.promoted, t.restarting, t.mayEndUntil = false, false, time.Time{}
		}
	case handOverEnded:
		t.handingOver = false
	case rejected:
		t.rejected = e.why
	case releaseAsked:
		t.noteReleaseAsked(e.standbys)
	case leaseRead:
		t.noteLease(e)
	case leaseWriteFailed:
		t.lease.WriteFailed(now)
	case say:
		t.do(e)
	case gaveUp:
		t.fail(e.err)
	case timePassed:
	}
	if t.rejected != "" && t.reason != "" && t.doubt == "" && !t.held() && !t.closing() {
		t.fail(errors.New(t.rejected))
	}
	t.settleRole()
	t.settleCommand()
	t.settleHelpers()
	t.settleLease(before)
	t.settlePhase(before.serving())
	if t.reported.Phase == share.Ready && before.reported.Phase == share.Starting && !t.hooks {
		t.sayf("%s: %s: waiting", t.name, t.reason)
	}
	return t.state, t.actions
}

func (t *turn) do(a action) { t.actions = append(t.actions, a) }

func (t *turn) sayf(format string, args ...any) { t.do(say(fmt.Sprintf(format, args...))) }

// due reports whether a timer is set and has run out, and if so clears it.
func (t *turn) due(timer *time.Time) bool {
	if timer.IsZero() || t.now.Before(*timer) {
		return false
	}
	*timer = time.Time{}
	return true
}

// fail makes the supervisor end with an error, unless it is failing already.
func (t *turn) fail(err error) {
	if !t.failed {
		t.failed, t.status, t.err = true, 1, err
	}
	if t.stage == absent {
		t.killEverything()
	}
}

func (t *turn) noteReading(r newReading) {
	found, declared := r.Find(t.name)
	first := !t.everRead
	t.everRead = t.everRead || !r.Unknown
	var doubt string
	switch {
	case r.Unknown:
		doubt = "the host's addresses cannot be read"
	case declared:
		if found.Held() && t.reason != vip.Held {
			t.binding = binding{heldAt: t.now}
		}
		if t.reason = found.Reason; !t.hooks { // with hooks the command also runs without the VIP
			t.binding.observe(found)
		}
	case r.Problem != "" || r.Partial:
		doubt = "it is not among the VIPs known so far: " + cmp.Or(r.Problem, "not all have been read")
	case first && !t.closing():
		t.fail(r.Undeclared(t.name))
	default:
		doubt = "it is not declared: " + r.Declared()
	}
	switch doubt {
	case t.doubt:
	case "":
		t.sayf("%s: %s: no longer unknown", t.name, t.reason)
	default:
		t.sayf("%s: unknown, so nothing is started or stopped: %s", t.name, doubt)
	}
	t.doubt = doubt
}

func (t *turn) noteStop(signal syscall.Signal) {
	first := !t.closing()
	t.stop, t.stoppedTwice = cmp.Or(t.stop, signal), !first
	t.handingOver = first && t.steer && t.held() && t.stage == running
	switch {
	case t.handingOver:
		t.do(handOver{})
		t.sayf("%s: waiting for %s to leave this host before stopping COMMAND", signalName(signal), t.name)
	case t.stage == running && t.holdsStop():
		t.sayf("%s: ending COMMAND's role as the primary before stopping it", signalName(signal))
	case t.stage == running || t.stage == ending:
		t.endCommand(signal)
		t.sayf("%s: passed on to COMMAND", signalName(signal))
	case t.stage == absent:
		t.killEverything()
	}
}

func (t *turn) noteCommandEnded(how outcome) {
	if t.closing() && !t.failed {
		t.status = how.status()
	}
	switch {
	case how.startErr != nil:
		t.fail(fmt.Errorf("COMMAND %s", how))
		t.killEverything()
	case t.stage == running && t.mayEnd():
		t.restarting = true
		t.sayf("COMMAND %s as it gave up its role, which is no crash", how)
	case t.stage == running && t.binding.explainsEnd(how, t.now):
		t.restarting, t.binding.retrying = true, true
		t.sayf("COMMAND %s, perhaps for lack of %s: it gets another try when that comes, or in %s", how, t.binding.address,
			t.binding.deadline().Sub(t.now).Round(time.Second))
	case t.stage == running:
		t.failed, t.status = true, how.status()
		t.killEverything()
		t.sayf("COMMAND %s", how)
		if how.ok() && how.leftChildren {
			t.sayf("it left processes running, which are killed: COMMAND must stay in the foreground, as with `haproxy -db` or `nginx -g 'daemon off;'`")
		}
	case !t.killed:
		// A wrapper script ends at once, while the program that it started may
		// still be writing its data out. So that has the rest of the time.
		t.do(askLeftoversToEnd{t.killSignal, t.asked == t.killSignal})
		t.limitEnding()
	}
	t.stage = leftovers
}

// settleCommand starts or stops the command, if the state calls for it.
func (t *turn) settleCommand() {
	starts, bindBy := t.stage == absent && t.prepared() && t.wanted() && !t.closing(), t.binding.startAt()
	switch t.bindBy = (time.Time{}); {
	case starts && t.now.Before(bindBy):
		t.bindBy = bindBy
	case starts:
		t.stage, t.hook = running, hook{}
		t.do(start{role: command})
		t.sayf("%s: %s: started COMMAND", t.name, t.reason)
		if t.binding.lacked = t.binding.awaits != ""; t.binding.lacked {
			t.sayf("%s: %s is still %s, so COMMAND cannot bind it", t.name, t.binding.address, t.binding.awaits)
		}
		t.beginChecks()
	case t.stage != running && !t.stopsGracefullyInVain():
	case t.failed:
		t.endCommand(t.killSignal)
		t.sayf("%v: stopping COMMAND with %s", t.err, signalName(t.killSignal))
	// Without the VIP a -stop-signal would be in vain, so the next case applies.
	case t.stop != 0 && !t.holdsStop() && (t.wanted() || t.stop != t.stopSignal):
		t.endCommand(t.stop)
		t.sayf("%s: %s: passed %s on to COMMAND", t.name, t.reason, signalName(t.stop))
	case !t.wanted():
		t.endCommand(t.killSignal)
		t.sayf("%s: %s: stopping COMMAND with %s", t.name, t.reason, signalName(t.killSignal))
	}
	if t.restarting && !t.killed && !t.helpers[release].running && !t.helpers[demote].running {
		t.killEverything()
	}
	// A stop signal alone sets no limit: whoever sent it has their own.
	if t.stage == ending && (t.failed || !t.wanted()) {
		t.limitEnding()
	}
	if t.due(&t.killAt) {
		t.killEverything()
		t.sayf("COMMAND or what it started still ran after %s: killed", t.killTimeout)
	}
}

// stopsGracefullyInVain reports whether the VIP has just left a command that has had only its -stop-signal.
// That is as a rule a graceful one, which waits for connections that can no longer end.
func (t *turn) stopsGracefullyInVain() bool {
	return t.stage == ending && t.asked == t.stopSignal && t.asked != t.killSignal && !t.wanted() && t.killAt.IsZero() && !t.killed
}

func (t *turn) endCommand(signal syscall.Signal) {
	t.stage, t.asked = ending, signal
	t.do(askToEnd{command, signal})
}

// limitEnding starts the time that a copy has left, unless it is running already.
func (t *turn) limitEnding() {
	if t.killAt.IsZero() && !t.killed {
		t.killAt = t.now.Add(t.killTimeout)
	}
}

func (t *turn) killEverything() {
	if t.stage == absent {
		t.stage = leftovers
	}
	t.killed = true
	t.do(killAll{})
}

func (t *turn) settlePhase(wasServing bool) {
	switch {
	case !t.serving():
		t.provenAt = time.Time{}
	case !wasServing:
		t.provenAt = t.now.Add(provenAfter)
	default:
		t.due(&t.provenAt)
	}
	status := Status{Lease: t.leaseState(), Role: share.Role{Obstacle: t.obstacle(), Release: t.releaseState(), Yields: t.lease.Yields()}}
	status.Phase = t.presentPhase(status.Obstacle)
	switch {
	case status == t.reported:
	case t.closing():
		// The VIP is steered away on this report, so nothing may delay it.
		t.actions = slices.Insert(t.actions, 0, action(report(status)))
	default:
		t.do(report(status))
	}
	if status.Obstacle != t.reported.Obstacle && status.Obstacle != "" {
		t.sayf("%s: %s: %s", t.name, status.Obstacle, obstacles[status.Obstacle])
	}
	t.reported = status
}
