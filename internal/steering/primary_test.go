package steering

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// sayRole takes a step with news of a run that has hooks.
func (l *lone) sayRole(phase share.Phase, role share.Role) {
	in := l.in
	in.News = []News{{Job: "t", Allocation: "1", Hooks: true, Phase: phase, Role: role, HoldsLease: role.Obstacle == ""}}
	l.State = Step(l.State, in)
}

// askedToMove returns a primary whose peer has asked for the VIP.
func askedToMove(t *testing.T) *lone {
	l := newLone()
	if l.sayRole(share.Proven, share.Role{Release: share.ReleaseNeeded}); l.Value != valueTop || l.Standbys("t") != 0 {
		t.Fatalf("a primary at rest can be preempted, or is asked to release: %+v", l.State)
	}
	l.in.Advice.Peers[0].Asks = vip.CauseRequest
	if l.say(); l.Fault != "" || l.Standbys("t") != 1 {
		t.Fatalf("it does not wait for -release: %+v", l.Handover)
	}
	return l
}

func TestAHandoverWaitsForRelease(t *testing.T) {
	l := askedToMove(t)
	if l.sayRole(share.Ready, share.Role{}); l.Fault != vip.CauseRequest || l.Standbys("t") != 1 {
		t.Errorf("it does not hand over, or lets the run resume meanwhile: %+v", l.Handover)
	}
}

func TestAReleaseThatFailsOrHangsRefusesTheHandoverForAWhile(t *testing.T) {
	for _, fail := range []func(*lone){
		func(l *lone) { l.sayRole(share.Ready, share.Role{Release: share.ReleaseFailed}) },
		func(l *lone) { l.wait(share.ReleaseLimit + settle) },
	} {
		l := askedToMove(t)
		fail(l)
		l.sayRole(share.Active, share.Role{Release: share.ReleaseNeeded})
		if l.wait(releaseRetry - time.Second); l.Fault != "" || l.Standbys("t") != 0 || l.Fitness().Refused.IsZero() {
			t.Errorf("it goes on, or does not say so: %+v", l.Handover)
		}
		if l.wait(time.Second); l.Standbys("t") != 1 {
			t.Errorf("it does not try again: %+v", l.Handover)
		}
	}
}

func TestACrashDoesNotWaitForARefusedRelease(t *testing.T) {
	l := askedToMove(t)
	l.sayRole(share.Ready, share.Role{Release: share.ReleaseFailed})
	if l.sayRole(share.Failing, share.Role{}); l.Fault != vip.CauseCrash {
		t.Errorf("it keeps the VIP: %+v", l.Handover)
	}
}

func TestAHolderThatIsOutOfStepHandsOverAndIsNotBroken(t *testing.T) {
	l := newLone()
	l.sayRole(share.Starting, share.Role{Obstacle: verdict.OutOfStep})
	if l.wait(settle); l.Fault != vip.CauseNotFit || l.Copies[0].Failures != 0 {
		t.Errorf("got %+v", l.State)
	}
}

func TestThePrimaryAnnouncesTheVIPUntilARivalHasGivenItUp(t *testing.T) {
	l := newLone()
	l.sayRole(share.Proven, share.Role{})
	for i, step := range []struct{ rival, want bool }{{false, false}, {true, true}, {true, true}, {false, true}, {false, false}} {
		l.in.Advice.Peers[0].Held = step.rival
		if l.say(); l.Announce != step.want {
			t.Errorf("step %d: got %t", i, l.Announce)
		}
	}
}
