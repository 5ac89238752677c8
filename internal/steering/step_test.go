package steering

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// lone is one host whose keepalived obeys nothing. It steps only on news and when WakeAt says.
type lone struct {
	State
	in Input
}

var withFitPeer = share.Advice{OtherEligible: true, FitPeers: []string{"n2"}}

// newLone returns a host whose run has been ready for a minute.
func newLone(held bool, advice *share.Advice) *lone {
	l := &lone{in: Input{Now: time.Unix(1e9, 0), Held: held, Advice: advice}}
	l.say(share.Ready)
	l.in.Now = l.in.Now.Add(time.Minute)
	return l
}

// say takes a step, with any news of the run.
func (l *lone) say(phases ...share.Phase) {
	in := l.in
	for _, phase := range phases {
		in.News = append(in.News, News{Task: "t", Allocation: "1", Phase: phase})
	}
	l.State = Step(l.State, in)
}

// expectAfter fails unless the host's own timers make a condition true after exactly that long.
func (l *lone) expectAfter(t *testing.T, want time.Duration, what string, done func() bool) {
	t.Helper()
	began := l.in.Now
	for !done() {
		if l.in.Now = l.WakeAt(l.in.Now); l.in.Now.IsZero() || l.in.Now.Sub(began) > want {
			t.Fatalf("%s: not within %s", what, want)
		}
		l.say()
	}
	if took := l.in.Now.Sub(began); took != want {
		t.Fatalf("%s: after %s, want %s", what, took, want)
	}
}

func (l *lone) inFault() bool    { return l.Fault != "" }
func (l *lone) outOfFault() bool { return !l.HandingOver() }

func (l *lone) request(target share.Target) {
	advice := withFitPeer
	advice.Request = &share.Request{Serial: l.Request + 1, Target: target}
	l.in.Advice = &advice
	l.say()
}

func TestAFAULTThatKeepalivedIgnoresEndsAfterASecond(t *testing.T) {
	for cause, begin := range map[vip.Cause]func(*lone){
		vip.CauseCrash:  func(l *lone) { l.say(share.Failing) },
		vip.CauseUpdate: func(l *lone) { l.say(share.Stopping) },
		vip.CauseDrain:  func(l *lone) { l.in.Advice.Ineligible = true; l.say() },
		vip.CauseRequest: func(l *lone) {
			l.request(share.OtherHost)
			l.expectAfter(t, 500*time.Millisecond, "the holder yields", l.inFault)
		},
	} {
		l := newLone(true, new(withFitPeer))
		if begin(l); l.Fault != cause {
			t.Fatalf("the handover's cause is %q, want %s", l.Fault, cause)
		}
		// Steps for other reasons neither end it nor prolong it.
		l.in.Now = l.in.Now.Add(400 * time.Millisecond)
		l.say()
		l.expectAfter(t, 600*time.Millisecond, "the FAULT for "+string(cause)+" ends", l.outOfFault)
	}
}

func TestAFailedHandoverIsRetriedLessAndLessOften(t *testing.T) {
	l := newLone(true, &withFitPeer)
	l.say(share.Failing)
	for _, wait := range []time.Duration{30, 60, 120, 240, 480} {
		l.expectAfter(t, time.Second, "the FAULT ends", l.outOfFault)
		l.expectAfter(t, (wait-1)*time.Second, "the next try", l.inFault)
		l.say(share.Failing) // it is still there
	}
	l.expectAfter(t, time.Second, "the last FAULT ends", l.outOfFault)
	l.in.Advice = &share.Advice{OtherEligible: true, FitPeers: []string{"n2", "n3"}}
	if l.say(); !l.inFault() {
		t.Error("a new peer gets no try")
	}
}

func TestARestartEndsAFAULT(t *testing.T) {
	l := newLone(true, nil)
	if l.say(share.Failing); !l.inFault() || l.Resume(l.in.Now).HandingOver() {
		t.Errorf("the state was %+v", l.State)
	}
}

func TestAKilledRunIsACrash(t *testing.T) {
	for _, phase := range []share.Phase{share.Ready, share.Active, share.Proven} {
		l := newLone(true, nil)
		if l.say(phase, Gone); l.Fault != vip.CauseCrash || l.Steering() != vip.SteeringFailing {
			t.Errorf("killed while %s: the handover's cause is %q, and the host is %s", phase, l.Fault, l.Steering())
		}
	}
}

func TestARunThatHasGoneCountsForATime(t *testing.T) {
	for last, want := range map[share.Phase]time.Duration{share.Ready: 5 * time.Minute, share.Stopping: 30 * time.Second} {
		l := newLone(false, nil)
		l.say(last, Gone)
		l.expectAfter(t, want, "it is forgotten after "+string(last), func() bool { return l.Steering() == vip.SteeringNoOpinion })
	}
}

func TestACrashJustBeforeTheVIPIsSeenHandsItOver(t *testing.T) {
	for late, want := range map[time.Duration]bool{900 * time.Millisecond: true, 1100 * time.Millisecond: false} {
		l := newLone(false, nil)
		l.say(share.Failing)
		arrival := l.in.Now.Add(late)
		if wake := l.WakeAt(l.in.Now); wake.Before(arrival) {
			l.in.Now = wake
			l.say()
		}
		l.in.Now, l.in.Held = arrival, true
		if l.say(); l.inFault() != want {
			t.Errorf("the VIP is seen %s after the crash: handed over %t", late, l.inFault())
		}
	}
}

func TestAnUnfitHolderWaitsBeforeItHandsOver(t *testing.T) {
	l := newLone(true, &withFitPeer)
	l.say(share.Starting)
	l.expectAfter(t, 2*time.Second, "a holder that is no longer ready hands over", l.inFault)

	l = newLone(false, &withFitPeer)
	l.say(share.Starting)
	l.in.Held = true
	l.say()
	l.expectAfter(t, 15*time.Second, "a host that got the VIP while unfit hands over", l.inFault)
}

func TestATargetThatNeverGetsTheVIPStopsWaiting(t *testing.T) {
	l := newLone(false, nil)
	l.request(share.ThisHost)
	l.expectAfter(t, 10*time.Second, "the move is dropped", func() bool { return l.Steering() == vip.SteeringFit })
}

func TestCrashesAddUpOnlyUntilTheRunProvesItselfOrHoursPass(t *testing.T) {
	for want, between := range map[vip.SteeringState][]func(*lone){
		vip.SteeringBroken: {func(l *lone) { l.say(share.Active) }, func(l *lone) { l.in.Now = l.in.Now.Add(time.Hour) }},
		vip.SteeringFit:    {func(l *lone) { l.say(share.Proven) }, func(l *lone) { l.in.Now = l.in.Now.Add(3 * time.Hour) }},
	} {
		for i, wait := range between {
			l := newLone(false, nil)
			l.say(share.Failing, share.Ready)
			wait(l)
			if l.say(share.Failing, share.Ready); l.Steering() != want {
				t.Errorf("case %d: got %s, want %s", i, l.Steering(), want)
			}
		}
	}
}

func TestAHandoverThatWorkedDoesNotDelayTheNext(t *testing.T) {
	for away, want := range map[time.Duration]time.Duration{10 * time.Second: 15 * time.Second, 5 * time.Second: 25 * time.Second} {
		l := newLone(true, &withFitPeer)
		l.say(share.Failing)
		l.in.Held = false
		l.say()
		l.in.Now, l.in.Held = l.in.Now.Add(away), true
		l.say()
		l.expectAfter(t, want, "the VIP is back after "+away.String()+", and is handed over again", l.inFault)
	}
}

func TestAMoveEndsWhenTheVIPLeavesItsTarget(t *testing.T) {
	l := newLone(true, nil)
	l.request(share.ThisHost)
	l.in.Held = false
	if l.say(); l.Steering() != vip.SteeringFit {
		t.Errorf("the host is %s", l.Steering())
	}
}

func TestAHostIsNotAvoidedWhileNoOtherIsEligible(t *testing.T) {
	l := newLone(false, &share.Advice{Ineligible: true})
	if l.say(share.Starting); l.Steering() != vip.SteeringFailing {
		t.Errorf("the host is %s", l.Steering())
	}
}

func TestAStopDuringADrainIsPutDownToTheDrain(t *testing.T) {
	l := newLone(true, &share.Advice{Ineligible: true, OtherEligible: true})
	if l.say(share.Stopping); l.Fault != vip.CauseDrain {
		t.Errorf("the handover's cause is %q", l.Fault)
	}
}
