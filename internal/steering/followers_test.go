package steering

import (
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
)

// withFollowers plays a scenario in which each move would cost another job an outage.
func withFollowers(t *testing.T, scenario func(*testing.T, *world, *job)) {
	inEachWorld(t, "a", func(t *testing.T, w *world) {
		for _, h := range w.hosts {
			h.followers = true
		}
		w.expect(t, time.Minute, 0, 0)
		scenario(t, w, w.jobs[0])
	})
}

func TestBesideAFollowerACrashMovesNothingAndAnUpdateOnlyForItsTrial(t *testing.T) {
	withFollowers(t, func(t *testing.T, w *world, j *job) {
		w.holder().tasks[j].crash()
		w.expect(t, time.Minute, 0, restartDelay+handover)
		j.update(behaviour{}, w.hosts...)
		w.expect(t, long, 0, time.Second)
		j.update(behaviour{}, slices.Concat(w.hosts[1:], w.hosts[:1])...)
		w.expect(t, long, map[bool]int{false: 1, true: 2}[w.preempt], time.Second)
	})
}

func TestBesideAFollowerLastingTroubleStillMovesTheVIP(t *testing.T) {
	for name, c := range map[string]struct {
		trouble func(*host, *job)
		within  time.Duration
	}{
		"a second crash": {func(h *host, j *job) { j.breakOn(h) }, restartDelay + time.Second},
		"a slow restart": {func(h *host, j *job) { h.tasks[j].setPhase(share.Starting) }, followerLag + 2*time.Second},
		"a drain":        {func(h *host, _ *job) { h.setDrained(true) }, 2 * settle},
		"a request":      {func(h *host, _ *job) { h.request(h.last()) }, settle},
	} {
		t.Run(name, func(t *testing.T) {
			withFollowers(t, func(t *testing.T, w *world, j *job) {
				c.trouble(w.holder(), j)
				if w.run(c.within); len(w.moves) != 1 {
					t.Fatalf("the VIP went to %s:\n%s", w.moves, w)
				}
			})
		})
	}
}

func TestBesideAFollowerAVersionThatCannotServeIsStillReverted(t *testing.T) {
	for _, b := range []behaviour{exitsAtOnce, exitsLater, hangs} {
		for _, first := range []int{0, 1} {
			withFollowers(t, func(t *testing.T, w *world, j *job) {
				j.update(b, slices.Concat(w.hosts[first:], w.hosts[:first])...)
				if w.run(5 * time.Minute); j.reverts != 1 {
					t.Fatalf("%v was reverted %d times:\n%s", b, j.reverts, w)
				}
				w.reset()
				w.expect(t, long, 0, 0)
			})
		}
	}
}
