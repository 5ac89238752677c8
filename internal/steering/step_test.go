package steering

import (
	"fmt"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// lone is a holder whose keepalived obeys nothing, and whose peer has the job ready.
type lone struct {
	State
	in    Input
	hooks bool
}

func newLone() *lone {
	peer := share.Peer{ID: "n2", Eligible: true, Fitness: hostreport.Fitness{Value: valueFit, Copies: []hostreport.Copy{{Job: "t", State: hostreport.CopyReady}}}}
	l := &lone{in: Input{Now: time.Unix(1e9, 0), Held: true, Advice: &share.Advice{Peers: []share.Peer{peer}}}}
	l.say(share.Ready)
	l.wait(time.Minute)
	return l
}

// say takes a step, with any news of the run.
func (l *lone) say(phases ...share.Phase) {
	in := l.in
	for _, phase := range phases {
		in.News = append(in.News, News{Job: "t", Allocation: "1", Hooks: l.hooks, Phase: phase})
	}
	l.State = Step(l.State, in)
}

func (l *lone) wait(d time.Duration) {
	l.in.Now = l.in.Now.Add(d)
	l.say()
}

func (l *lone) peerAsksToTry(version uint64) {
	peer := &l.in.Advice.Peers[0]
	peer.Asks, peer.Copies[0].Version, peer.Copies[0].OnTrial = vip.CauseUpdate, version, true
	l.say()
}

func TestALateReportDoesNotTakeTheVIPFromTheSameVersion(t *testing.T) {
	l := newLone()
	l.in.Watcher = &share.Watcher{Versions: map[string]share.Version{"1": {Index: 2, Deploying: true}}}
	l.peerAsksToTry(2)
	if l.wait(settle); l.HandingOver(l.in.Now) {
		t.Errorf("it hands over: %+v", l.Handover)
	}
}

func TestAFAULTThatKeepalivedIgnoresEndsAfterASecondAndIsRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		begin func(*lone)
		waits bool
		cause vip.Cause
	}{
		"a crash":           {func(l *lone) { l.say(share.Failing) }, false, vip.CauseCrash},
		"a killed run":      {func(l *lone) { l.say(Gone) }, false, vip.CauseCrash},
		"a hung hook":       {func(l *lone) { l.hooks = true; l.say(share.Starting) }, false, vip.CauseCrash},
		"a move":            {func(l *lone) { l.in.Advice.Peers[0].Asks = vip.CauseRequest; l.say() }, false, vip.CauseRequest},
		"a new version":     {func(l *lone) { l.peerAsksToTry(2) }, true, vip.CauseUpdate},
		"a stop":            {func(l *lone) { l.say(share.Stopping) }, true, vip.CauseUpdate},
		"a drain":           {func(l *lone) { l.in.Advice.Ineligible = true; l.say() }, true, vip.CauseDrain},
		"a stop by a drain": {func(l *lone) { l.in.Advice.Ineligible = true; l.say(share.Stopping) }, true, vip.CauseDrain},
	} {
		l := newLone()
		if c.begin(l); c.waits {
			if at := l.WakeAt(l.in.Now); l.Fault != "" || at != l.in.Now.Add(settle) {
				t.Fatalf("%s: it does not wait for the others' reports: %+v", name, l.Handover)
			}
			l.wait(settle)
		}
		if l.wait(FaultLimit - 1); l.Fault != c.cause || l.WakeAt(l.in.Now) != l.in.Now.Add(1) {
			t.Fatalf("%s: the cause should be %s: %+v", name, c.cause, l.Handover)
		}
		if l.Resume(l.in.Now).Fault != "" {
			t.Errorf("%s: the FAULT outlasts the plugin", name)
		}
		if l.wait(1); l.HandingOver(l.in.Now) || !l.Ignored {
			t.Fatalf("%s: the FAULT has not ended as ignored: %+v", name, l.Handover)
		}
		first := l.FaultAt
		l.wait(firstRetry)
		if l.wait(settle); l.FaultAt.Equal(first) {
			t.Errorf("%s: it has given up", name)
		}
	}
}

func TestWhatCountsAsAFailure(t *testing.T) {
	for _, c := range []struct {
		phases []share.Phase
		want   int
	}{
		{[]share.Phase{share.Active, share.Failing, Gone}, 1},
		{[]share.Phase{share.Active, Gone, share.Starting, share.Active, share.Failing}, 2},
		{[]share.Phase{Gone, share.Proven, Gone}, 1},
		{[]share.Phase{Gone, share.Starting, share.Failing, Gone}, 1}, // -verify
		{[]share.Phase{Gone, share.Active, share.Stopping, share.Failing}, 0},
		{[]share.Phase{share.Proven, share.Starting}, 0}, // -demote has begun
	} {
		l := newLone()
		if l.say(c.phases...); l.Copies[0].Failures != c.want || l.Copies[0].Broken != (c.want >= brokenAt) {
			t.Errorf("%s: got %+v", c.phases, l.Copies[0])
		}
	}
}

func TestAJobWithoutSteerMovesNothingButMustBeReadyOnTheNextHolder(t *testing.T) {
	l := newLone()
	other := func(phase share.Phase) {
		l.in.News = []News{{Job: "other", Allocation: "2", Unsteered: true, Phase: phase}}
		l.say()
		l.in.News = nil
	}
	other(share.Proven)
	if l.say(share.Failing); l.Fault != "" {
		t.Error("it hands over to a host that lacks the other job")
	}
	l.say(share.Active)
	l.in.Advice.Peers[0].Copies = append(l.in.Advice.Peers[0].Copies, hostreport.Copy{Job: "other", State: hostreport.CopyReady, Unsteered: true})
	other(share.Failing)
	if l.wait(time.Minute); l.HandingOver(l.in.Now) {
		t.Error("it hands over for the other job")
	}
}

func TestRunsThatHaveGoneAreNotRememberedWithoutLimit(t *testing.T) {
	l := newLone()
	for i := range 1000 {
		job := fmt.Sprint(i)
		l.in.News = []News{{Job: job, Allocation: job, Phase: share.Ready}, {Job: job, Allocation: job, Phase: Gone}}
		l.say()
	}
	if l.in.News = nil; len(l.Copies) > mostCopies {
		t.Errorf("it has %d copies", len(l.Copies))
	}
	if l.wait(keepFailed); len(l.Copies) != 1 {
		t.Errorf("it still has %d copies", len(l.Copies))
	}
}

func TestANewReplicaIsNotTriedBeforeItIsHealthy(t *testing.T) {
	holder := share.Peer{ID: "n1", Eligible: true, Held: true, Fitness: hostreport.Fitness{Copies: []hostreport.Copy{{Job: "t", State: hostreport.CopyProven, Version: 1}}}}
	in := Input{Advice: &share.Advice{Peers: []share.Peer{holder}}, News: []News{{Job: "t", Allocation: "1", Hooks: true, Phase: share.Ready}}}
	var s State
	for _, deploying := range []bool{true, false} {
		in.Watcher = &share.Watcher{Versions: map[string]share.Version{"1": {Index: 2, Deploying: deploying}}}
		if s = Step(s, in); (s.Asks == "") != deploying {
			t.Errorf("while its deployment waits: %t, it asks %q", deploying, s.Asks)
		}
	}
}

func TestAfterAFailedTrialACopyStartsOnlyOnceItCanBeRejected(t *testing.T) {
	failed := hostreport.Copy{Job: "t", State: hostreport.CopyDown, Version: 2, OnTrial: true, Failures: 1}
	s := State{Peers: []share.Peer{{Fitness: hostreport.Fitness{Copies: []hostreport.Copy{failed}}}}}
	for version, want := range map[uint64]bool{0: true, 2: false, 3: false} {
		if got := s.AwaitsTrial("t", version); got != want {
			t.Errorf("with version %d it waits: %t", version, got)
		}
	}
}
