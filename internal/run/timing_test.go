package run

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestOnlyChecksThatFailInARowAreACrash(t *testing.T) {
	w := newWorld(t, rules{check: true})
	w.move(vip.Held)
	w.passWell(checkGrace)
	checks := func(results ...outcome) {
		for _, result := range results {
			w.pass(w.state.checks.nextAt.Sub(w.now))
			w.must(w.alive[check], "the next check has started")
			w.end(check, result)
		}
	}
	for range 3 {
		checks(exited3, exited3, succeeded)
		w.must(w.phase() == share.Proven && !w.asked, "a pass clears the failures before it")
	}
	checks(exited3, exited3)
	w.must(w.phase() == share.Proven && !w.asked, "two in a row are borne")
	checks(exited3)
	w.must(w.phase() == share.Failing && w.asked, "three in a row are not")
}

func TestACommandIsProvenAfterTenSeconds(t *testing.T) {
	w := newWorld(t, rules{})
	w.move(vip.Held)
	w.pass(10*time.Second - time.Millisecond)
	w.must(w.phase() == share.Active, "it is not proven sooner")
	w.pass(time.Millisecond)
	w.must(w.phase() == share.Proven, "it is proven then")
}

func TestEventsDoNotPutOffTheKill(t *testing.T) {
	w := newWorld(t, rules{})
	w.move(vip.Held)
	w.move(vip.Absent)
	w.pass(w.killTimeout - time.Second)
	w.move(vip.Absent)
	w.pass(time.Second)
	w.must(!w.alive[command], "-kill-timeout counts from when the VIP left")
}

func TestACheckIsKilledWhenTheCommandIsAskedToEnd(t *testing.T) {
	w := newWorld(t, rules{check: true})
	w.move(vip.Held)
	w.pass(checkRetry)
	w.move(vip.Absent)
	w.must(w.doomed[check], "its answer is of no more use")
}
