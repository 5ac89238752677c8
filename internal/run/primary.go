package run

import (
	"errors"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/lease"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// This file has the part of step that gives the command its role, and takes that away: the lease and -release.

const (
	// endGrace is how long after -release or -demote the command may still be on its way out.
	endGrace = time.Second
	// undoAfter is how long the VIP has to leave after -release, before -promote runs again.
	undoAfter = 3 * time.Second
	// returnLimit is how long the exit waits for Nomad to take the lease back.
	returnLimit = 2 * time.Second
)

// obstacles explains each in the log.
var obstacles = map[verdict.Reason]string{
	verdict.NotReady:  "this copy is not ready until -ready passes",
	verdict.OutOfStep: "this copy may lack writes that the last primary had, so it is not promoted",
	verdict.ForeignData: "the job began afresh after its lease's record was lost, and replication would overwrite this copy's data: " +
		"save that, delete nomad-vip.*.state in -state-dir, and restart the task",
	verdict.AwaitingLease: "another copy may hold the lease, or have later data",
	verdict.LeaseUnknown:  "Nomad's servers do not answer or refuse, so this copy cannot have the lease",
}

// primary is the state of the command's role.
type primary struct {
	// entitled means that the copy should be active: its host has the VIP, and it has the lease if it needs one.
	entitled bool
	// promoted lasts from the start of -promote until -demote has succeeded or the command has gone.
	promoted bool
	demoteBy time.Time
	// restarting means that the command has ended with leave to, and is to start again.
	restarting  bool
	mayEndUntil time.Time
	handover    handover

	lease lease.State
	// eligible, leaseWakeAt and deadline are the lease's answers at the last step.
	eligible              bool
	leaseWakeAt, deadline time.Time
	// exitAt is set while the exit waits for the lease's return.
	exitAt time.Time
}

// handover is the progress of -release.
type handover struct {
	// standbys is not 0 while the plugin asks for a release.
	standbys int
	// needed lasts from the start of -promote until done. paused lasts from the start of -release until it is undone.
	needed, done, paused bool
	// refused lasts from a failure until the plugin has stopped asking.
	refused bool
	undoAt  time.Time
}

// exposed reports whether the command may be doing what only one copy may.
func (s *state) exposed() bool {
	if s.hooks {
		return s.promoted
	}
	return s.stage != absent
}

// releaseIsDue reports whether -release should start. A copy that an operator has forced is not waited for.
func (s *state) releaseIsDue() bool {
	h := s.handover
	asked := h.standbys > 0 || s.stop != 0 && !s.handingOver
	return asked && h.needed && !h.refused && !h.paused && s.working() && !s.failed && !s.lease.Forced()
}

// awaitsHandover reports whether a primary that has been told to stop still has a handover to prepare or wait for.
func (s *state) awaitsHandover() bool {
	return s.held() && (s.handingOver || s.releaseIsDue() || s.helpers[release].running)
}

// holdsStop reports whether the command is not yet to get the stop signal.
func (s *state) holdsStop() bool {
	return !s.stoppedTwice && (s.awaitsHandover() || s.leased && s.promoted)
}

// mayEnd reports whether an end of the command now is its way of giving up the role, and so no crash.
func (t *turn) mayEnd() bool {
	demoting := t.promoted && !t.entitled || t.now.Before(t.mayEndUntil)
	return t.handover.paused || demoting && (t.leased || t.releases)
}

func (t *turn) noteLease(e leaseRead) {
	before := t.lease.Problem()
	t.lease.Observe(e.Stored, e.askedAt, t.now)
	switch problem := t.lease.Problem(); {
	case t.lease.Foreign() && t.stage != absent:
		t.fail(errors.New(obstacles[verdict.ForeignData]))
	case problem != nil && !errors.Is(problem, before):
		t.sayf("the lease's record cannot be used, since %v: no copy may take the lease for a while", problem)
	}
}

func (t *turn) noteReleaseAsked(standbys int) {
	h := &t.handover
	if h.standbys == 0 && standbys > 0 && !h.undoAt.IsZero() {
		h.undoAt = t.now.Add(undoAfter)
	}
	h.standbys = standbys
}

func (t *turn) noteRelease(ok bool, result string) {
	h := &t.handover
	switch t.mayEndUntil = t.now.Add(endGrace); {
	case !h.paused: // the VIP or the lease has gone meanwhile
	case ok:
		h.needed, h.done, h.undoAt = false, true, t.now.Add(undoAfter)
		t.sayf("%s: -release succeeded", t.name)
	default:
		h.refused = true
		t.sayf("%s: -release %s, so the VIP is not handed over", t.name, result)
	}
}

// settleRole works out whether the copy should be active, and enforces the end of that.
func (t *turn) settleRole() {
	h := &t.handover
	h.refused = h.refused && (h.standbys > 0 || h.paused || t.closing()) || t.due(&h.undoAt)
	// That the plugin has stopped asking proves nothing. It may have seen the VIP leave before this process has, or have died.
	if h.paused && h.refused && !t.helpers[release].running && !t.closing() {
		h.paused, h.undoAt, t.hook = false, time.Time{}, hook{}
	}

	leaving := t.leased && t.hooks && t.stop != 0 && !t.awaitsHandover()
	entitled := t.held() && !leaving && (!t.leased || t.lease.Held(t.now))
	if entitled != t.entitled {
		if t.leased && !entitled && t.held() && !leaving {
			t.sayf("%s: the lease could not be renewed in time", t.name)
		}
		t.entitled, t.hook, t.demoteBy = entitled, hook{}, time.Time{}
		h.needed, h.paused, h.undoAt = false, false, time.Time{}
		if t.leased && !entitled && t.promoted {
			t.demoteBy = t.now.Add(t.killTimeout)
		}
	}

	if late := t.due(&t.demoteBy) || !t.now.Before(t.lease.KillAt()); late && t.leased && t.exposed() && !t.killed {
		t.stage = max(t.stage, ending)
		t.killEverything()
		t.sayf("COMMAND may still have been active when its time was up: killed")
	}
}

// settleLease takes, renews or returns the lease.
func (t *turn) settleLease(before state) {
	if !t.leased {
		return
	}
	write, ok := t.lease.Decide(lease.Input{
		Now: t.now, HasVIP: t.held(), Wanted: t.held() && t.prepared() && !t.closing(), Exposed: t.exposed(), Stage: t.leaseStage(), Ending: t.leaseEnding(),
	})
	if ok {
		t.do(writeLease(write))
	}
	if t.lease.GuardsData && t.lease.Note != before.lease.Note {
		t.do(saveNote(t.lease.Note))
	}
	var deadline time.Time
	if t.exposed() {
		deadline = t.lease.DieAt()
	}
	if !deadline.Equal(t.deadline) {
		// It must be set before the command is active, in case this process is stopped just then.
		t.deadline, t.actions = deadline, append([]action{setDeadline{deadline}}, t.actions...)
	}
	t.eligible, t.leaseWakeAt = t.lease.Eligible(t.now), t.lease.WakeAt(t.now)
	switch {
	case !t.closing() || t.stage != absent || !t.lease.Unreturned():
		t.exitAt = time.Time{}
	case before.stage != absent:
		t.exitAt = t.now.Add(returnLimit)
	default:
		t.due(&t.exitAt)
	}
}

func (t *turn) leaseStage() lease.Stage {
	switch {
	case t.working() && t.entitled && !t.failed:
		if t.checks.failures == 0 {
			return lease.Serving
		}
	case t.held() && !t.closing() && !t.handover.paused:
		return lease.Starting
	}
	return lease.Pausing
}

func (t *turn) leaseEnding() lease.Stage {
	switch h := t.handover; {
	case t.failed:
		return lease.Failed
	case t.releases && !h.done && (h.refused || t.held()):
		return lease.Kept
	}
	return lease.PassedOn
}

func (t *turn) leaseState() hostreport.LeaseState {
	switch {
	case !t.leased:
		return ""
	case t.lease.Held(t.now):
		return hostreport.LeaseHeld
	case t.lease.CutOff(t.now), t.lease.Foreign():
		return ""
	case t.lease.InStep() && t.obstacle() != verdict.NotReady:
		return hostreport.LeaseInStep
	}
	return hostreport.LeaseBehind
}

// obstacle returns why the copy is not ready, or not active on the holder, other than by its program's fault.
func (t *turn) obstacle() verdict.Reason {
	switch {
	case t.lease.Foreign() && !t.closing():
		return verdict.ForeignData
	case t.closing() || t.entitled != t.backup || !t.prepared():
		return ""
	case t.leased && t.lease.CutOff(t.now):
		return verdict.LeaseUnknown
	case t.promoted && (t.leased || t.releases), t.lease.Lags(t.now):
		return verdict.NotReady
	case t.ready && !t.lease.GuardsData && !t.readiness.passed && !t.held():
		return verdict.NotReady
	case t.leased && !t.lease.InStep():
		return verdict.OutOfStep
	case t.leased && (t.held() || !t.eligible):
		return verdict.AwaitingLease
	}
	return ""
}

func (t *turn) releaseState() share.Release {
	switch h := t.handover; {
	case t.failed || !t.held() || t.lease.Forced():
		return ""
	case h.refused:
		return share.ReleaseFailed
	case h.needed && !t.hook.broken():
		return share.ReleaseNeeded
	}
	return ""
}
