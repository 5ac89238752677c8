package steering

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// inEachOrder updates a job with each host as the first to be replaced, and each other as the second.
func inEachOrder(t *testing.T, b behaviour, check func(*testing.T, *world)) {
	inEachWorld(t, "", func(t *testing.T, sample *world) {
		for _, order := range map[int][]string{2: {"01", "10"}, 3: {"012", "021", "102", "120", "201", "210"}}[len(sample.hosts)] {
			t.Run(order, func(t *testing.T) {
				w := newWorld(len(sample.hosts), sample.preempt, "a", "other")
				var hosts []*host
				for _, digit := range order {
					hosts = append(hosts, w.hosts[digit-'0'])
				}
				w.jobs[0].update(b, hosts...)
				w.run(5 * time.Minute)
				check(t, w)
			})
		}
	})
}

func TestAGoodUpdateMovesTheVIPAtMostTwice(t *testing.T) {
	inEachOrder(t, behaviour{}, func(t *testing.T, w *world) {
		w.expect(t, long, 2, 2*handover, 2*handover)
		for _, h := range w.hosts {
			if task := h.tasks[w.jobs[0]]; task.version != 2 || task.deploying || h.file != valueFit {
				t.Fatalf("%s has version %d and the value %d:\n%s", h.name, task.version, h.file, w)
			}
		}
	})
}

func TestAVersionThatCannotServeIsReverted(t *testing.T) {
	for b, most := range map[behaviour]time.Duration{exitsAtOnce: time.Second / 2, exitsLater: time.Second / 2, hangs: hangs.failsAfter + 20*time.Second} {
		t.Run(fmt.Sprint(b), func(t *testing.T) {
			inEachOrder(t, b, func(t *testing.T, w *world) {
				if j := w.jobs[0]; j.reverts != 1 {
					t.Fatalf("it was reverted %d times:\n%s", j.reverts, w)
				}
				w.expect(t, 0, 6, most, time.Second/2)
				w.expect(t, long, 0, 0, 0)
			})
		})
	}
}

func TestWithLateReportsABadVersionIsStillReverted(t *testing.T) {
	inEachWorld(t, "a", func(t *testing.T, w *world) {
		w.lag = byAttribute
		j := w.jobs[0]
		j.update(exitsAtOnce, slices.Concat(w.hosts[1:], w.hosts[:1])...)
		if w.run(5 * time.Minute); j.reverts != 1 {
			t.Fatalf("it was reverted %d times:\n%s", j.reverts, w)
		}
		w.reset()
		w.expect(t, long, 0, 0)
	})
}

func TestAnUpdateDoesNotWaitForATrialOnAHostThatIsNotFit(t *testing.T) {
	for b, reverts := range map[behaviour]int{{}: 0, exitsAtOnce: 1} {
		w := newWorld(3, false, "a", "b")
		a, unfit := w.jobs[0], w.hosts[1]
		w.jobs[1].breakOn(unfit)
		for range brokenAt {
			w.request(unfit)
			w.run(3 * time.Second)
		}
		w.expectHolder(t, w.hosts[0])
		w.reset()
		a.update(b, unfit, w.last(), w.hosts[0])
		if w.run(40 * time.Second); !slices.Contains(w.moves, w.last().name) {
			t.Fatalf("%v has not been tried:\n%s", b, w)
		}
		if w.run(2 * time.Minute); a.reverts != reverts {
			t.Fatalf("%v was reverted %d times:\n%s", b, a.reverts, w)
		}
	}
}
