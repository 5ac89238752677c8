package run

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestAHungCommandIsCaughtInTenSeconds(t *testing.T) {
	w := newWorld(t, rules{check: true})
	w.move(vip.Held)
	w.pass(checkRetry)
	w.end(check, succeeded)
	w.pass(10*time.Second - time.Millisecond)
	w.must(!w.asked, "two failures are borne")
	w.pass(time.Millisecond)
	w.must(w.phase() == share.Failing && w.asked, "the third is a crash")
	w.end(command, succeeded)
	w.endOrphans()
	w.must(w.state.done() && w.state.status == 1 && w.state.err != nil, "it is a failure, however the command exits")
}

func TestASlowStarterHasGraceEachTime(t *testing.T) {
	w := newWorld(t, rules{check: true})
	w.move(vip.Held)
	w.pass(checkGrace - 2*time.Second)
	w.must(w.phase() == share.Active, "it is neither failing nor proven before its first pass")
	w.passWell(2 * time.Second)
	w.must(w.phase() == share.Proven, "a pass proves it")
	w.move(vip.Absent)
	w.pass(w.killTimeout)
	w.move(vip.Held)
	w.pass(checkGrace - time.Second)
	w.must(w.phase() == share.Active, "a new copy has new grace")
	w.pass(checkRetry + checkLimit)
	w.must(w.phase() == share.Failing, "grace ends")
}

func TestAFailingHookIsRetriedQuicklyAndThenSlowly(t *testing.T) {
	w := newWorld(t, rules{hooks: true})
	w.move(vip.Absent)
	w.end(demote, succeeded)
	w.move(vip.Held)
	lines := len(w.lines)
	for _, wait := range []time.Duration{10, 20, 40, 80, 160, 320, 640, 1280, 2000, 2000} {
		w.end(promote, exited3)
		w.must(w.state.wakeAt().Sub(w.now) == wait*time.Millisecond, "the delay doubles, up to a limit")
		w.must((w.phase() == share.Ready) == (wait < 2000), "it is ready only through the first tries")
		w.pass(wait * time.Millisecond)
	}
	w.must(len(w.lines) == lines+1, "the failure is told once")
	w.pass(helperLimit + hookRetryMost)
	w.must(w.starts[promote] == 12, "a hung hook is killed and tried again")
	w.end(promote, succeeded)
	w.must(slices.Equal(w.phases, []share.Phase{share.Starting, share.Ready, share.Starting, share.Active}), "success makes it active")
}

func TestAHungVerifyFails(t *testing.T) {
	w := newWorld(t, rules{verify: true})
	w.move(vip.Held)
	w.pass(helperLimit)
	w.must(w.state.done() && w.state.err.Error() == "-verify did not end within 30s", "it has a time limit")
}

func TestAWaitingCopyVerifiesEachReload(t *testing.T) {
	w := newWorld(t, rules{verify: true})
	w.move(vip.Absent)
	w.end(verify, succeeded)
	w.send(signalled{syscall.SIGWINCH})
	w.must(!w.alive[verify], "a resized terminal is no reload")
	w.reload()
	w.pass(helperLimit - time.Second)
	w.must(w.phase() == share.Ready, "it stays ready while -verify runs")
	lines := len(w.lines)
	w.pass(time.Second)
	for range 3 {
		w.must(w.phase() == share.Starting && !w.alive[verify], "a hang or a failure ends readiness, and nothing more")
		w.pass(verifyRetry)
		w.must(w.alive[verify], "it tries again by itself")
		w.end(verify, exited3)
	}
	w.must(len(w.lines) == lines+1, "the cause is told once")

	w.move(vip.Held)
	w.reload()
	w.passWell(time.Minute)
	w.must(w.phase() == share.Proven && w.starts[verify] == 5, "the VIP starts the command anyway")
	w.move(vip.Absent)
	w.pass(w.killTimeout)
	w.end(verify, succeeded)
	w.must(w.phase() == share.Ready && w.starts[verify] == 6, "a reload on the holder is verified once it waits again")
}

func TestAStopHasNoLimitUntilTheVIPLeaves(t *testing.T) {
	w := newWorld(t, rules{})
	w.move(vip.Held)
	w.stop()
	w.pass(time.Hour)
	w.must(w.alive[command], "the command may take its time")
	w.move(vip.Absent)
	w.pass(w.killTimeout)
	w.must(w.state.done() && w.state.status == 137, "but not without the VIP")
}

func TestAGracefulStopEndsWhenTheVIPLeaves(t *testing.T) {
	for _, steer := range []bool{false, true} {
		w := newWorld(t, rules{stopSignal: syscall.SIGINT, steer: steer})
		w.move(vip.Held)
		w.stop()
		w.must(w.asked != steer, "only -steer holds the signal back")
		w.pass(time.Second)
		w.must(steer || w.state.asked == syscall.SIGINT, "it is graceful while clients can still come")
		w.move(vip.Absent)
		w.must(w.state.asked == w.killSignal, "and no longer")
	}
}

func TestOnlyAPlainCommandGoesOnBesideAnOrphan(t *testing.T) {
	for r, want := range map[rules]bool{{}: true, {hooks: true}: false, {leased: true}: false} {
		if s := (state{rules: r, reason: vip.Orphaned}); s.held() != want {
			t.Errorf("%+v: got %t", r, !want)
		}
	}
}

func TestAnUndeclaredName(t *testing.T) {
	w := newWorld(t, rules{})
	w.read(readingOf("db", vip.Held))
	w.endOrphans()
	w.must(w.state.done() && w.state.err.Error() == `VIP "web" is not declared: the declared names are db`, "it is an error at first")

	for _, doubtful := range []vip.Reading{{Partial: true}, {Problem: "k.conf:1: broken"}, {Unknown: true}} {
		w = newWorld(t, rules{backup: true})
		w.read(doubtful)
		w.read(doubtful)
		w.must(w.phase() == share.Starting && len(w.lines) == 1, "in doubt it waits, and says so once")
		w.move(vip.Absent)
		lines := len(w.lines)
		w.read(readingOf("db", vip.Held))
		w.read(readingOf("db", vip.Absent))
		w.must(w.phase() == share.Active && len(w.lines) == lines+1, "later it changes nothing, and says so once")
	}
}

func TestAHungHookEndsReadinessWhenItIsKilled(t *testing.T) {
	w := newWorld(t, rules{hooks: true})
	w.move(vip.Absent)
	w.end(demote, succeeded)
	w.move(vip.Held)
	w.pass(helperLimit - time.Millisecond)
	w.must(w.phase() == share.Ready, "a slow -promote is still ready")
	w.now = w.now.Add(time.Millisecond)
	w.send(timePassed{})
	w.must(w.phase() == share.Starting && w.alive[promote], "a hung one is not, even before it has died")
	w.pass(time.Second)
	w.must(w.phase() == share.Starting && w.starts[promote] == 2, "nor while it is tried again")
	w.end(promote, succeeded)
	w.must(w.phase() == share.Active, "until it succeeds")

	w.move(vip.Absent)
	w.must(w.phase() == share.Starting, "it is not ready while -demote runs")
	w.pass(helperLimit + time.Second)
	w.must(w.phase() == share.Starting && w.starts[demote] == 3, "nor after that was killed")
	w.end(demote, succeeded)
	w.move(vip.Held)
	w.must(w.phase() == share.Ready, "an old hang does not count against the next -promote")
}

func TestARejectedCopyFailsOnlyWithoutTheVIP(t *testing.T) {
	for _, hooks := range []bool{false, true} {
		w := newWorld(t, rules{steer: true, hooks: hooks})
		w.send(rejected{"version 2 crashed"})
		w.must(w.phase() == share.Starting, "not before it knows where the VIP is")
		w.move(vip.Held)
		w.passWell(time.Minute)
		w.must(w.phase() == share.Proven, "not on the holder")
		w.move(vip.Absent)
		w.must(w.phase() == share.Failing && w.asked, "but as soon as the VIP has left")
		w.end(command, succeeded)
		w.pass(w.killTimeout)
		w.must(w.state.done() && w.state.status == 1 && w.state.err.Error() == "version 2 crashed", "it exits 1 with the reason")
	}

	w := newWorld(t, rules{steer: true})
	w.move(vip.Held)
	w.send(rejected{"version 2 crashed"})
	w.send(rejected{})
	w.move(vip.Absent)
	w.pass(w.killTimeout)
	w.must(w.phase() == share.Ready, "a rejection that was withdrawn is forgotten")
	w.send(rejected{"again"})
	w.endOrphans()
	w.must(w.state.done() && w.state.status == 1, "a waiting copy exits at once")
}
