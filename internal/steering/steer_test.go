package steering

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// handover is the most that a client may lose to one that goes well.
const handover = 50 * time.Millisecond

// long outlasts every timer.
const long = keepFailed + time.Minute

// inEachWorld plays a scenario with two and three hosts, with and without preemption.
func inEachWorld(t *testing.T, jobs string, scenario func(*testing.T, *world)) {
	for _, hosts := range []int{2, 3} {
		for _, preempt := range []bool{false, true} {
			t.Run(fmt.Sprint(hosts, " hosts, preempt ", preempt), func(t *testing.T) {
				scenario(t, newWorld(hosts, preempt, strings.Fields(jobs)...))
			})
		}
	}
}

// expect lets time pass. It fails if the VIP has moved more often, or a job has lost more, since the last time.
func (w *world) expect(t *testing.T, d time.Duration, mostMoves int, mostOutages ...time.Duration) {
	t.Helper()
	if w.run(d); len(w.moves) > mostMoves {
		t.Fatalf("the VIP went to %s, which is over %d moves:\n%s", w.moves, mostMoves, w)
	}
	for i, most := range mostOutages {
		if j := w.jobs[i]; j.outage > most {
			t.Fatalf("%s had no answer for %s, which is over %s:\n%s", j.name, j.outage, most, w)
		}
	}
	w.reset()
}

func (w *world) expectHolder(t *testing.T, want *host) {
	t.Helper()
	if !slices.Equal(w.holders(), []*host{want}) {
		t.Fatalf("%s does not hold it alone:\n%s", want.name, w)
	}
}

func (w *world) holder() *host { return w.holders()[0] }
func (w *world) last() *host   { return w.hosts[len(w.hosts)-1] }

// breakOn makes the job's program exit at once on these hosts from now on.
func (j *job) breakOn(hosts ...*host) {
	for _, h := range hosts {
		j.faulty[h] = true
	}
	for _, h := range hosts {
		if h.master {
			h.tasks[j].crash()
		}
	}
}

func TestACrashHandsOverAtOnceAlsoWithNoServerOrWatcher(t *testing.T) {
	for name, prepare := range map[string]func(*world){
		"as usual":   func(*world) {},
		"no servers": func(w *world) { w.noServers = true },
		"no watcher": func(w *world) { w.hosts[0].setWatcher(false) },
	} {
		t.Run(name, func(t *testing.T) {
			inEachWorld(t, "a b", func(t *testing.T, w *world) {
				prepare(w)
				w.run(long)
				w.hosts[0].tasks[w.jobs[0]].crash()
				w.expect(t, time.Second, 1, handover, handover)
				w.expectHolder(t, w.hosts[1])
				w.expect(t, long, map[bool]int{true: 1}[w.preempt], handover, handover)
			})
		})
	}
}

func TestWithNoBetterHostTheProgramRestartsInPlace(t *testing.T) {
	for name, spoil := range map[string]func(*host){
		"no copy":       func(h *host) { h.setDrained(true) },
		"no keepalived": func(h *host) { h.setKeepalived(false) },
		"not the other job": func(h *host) {
			h.eligible = false
			h.tasks[h.jobs[1]].stop(func() {})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachWorld(t, "a b", func(t *testing.T, w *world) {
				for _, h := range w.hosts[1:] {
					spoil(h)
				}
				w.expect(t, time.Minute, 0, 0, 0)
				w.holder().tasks[w.jobs[0]].crash()
				w.expect(t, time.Minute, 0, restartDelay+handover, 0)
				w.holder().tasks[w.jobs[0]].stop(func() {})
				if w.run(10 * time.Millisecond); w.jobs[0].allocations != len(w.hosts)+1 {
					t.Fatalf("the stop waits:\n%s", w)
				}
				w.expect(t, time.Minute, 0, time.Second, 0)
			})
		})
	}
}

func TestAJobThatIsBrokenEverywhereCountsAgainstNobody(t *testing.T) {
	inEachWorld(t, "sound broken", func(t *testing.T, w *world) {
		w.jobs[1].breakOn(w.hosts...)
		w.expect(t, time.Minute, 2*len(w.hosts), time.Second)
		w.expect(t, long, 0, 0)
		w.jobs[0].breakOn(w.holder())
		w.expect(t, long, 3, time.Second/2)
		w.jobs[1].stop()
		w.expect(t, long, map[bool]int{true: 3}[w.preempt], time.Second) // keepalived's own order gives the first host its second try
	})
}

func TestStoppingAJobMovesNothing(t *testing.T) {
	inEachWorld(t, "a b", func(t *testing.T, w *world) {
		w.jobs[1].stop()
		w.expect(t, long, 0, 0)
		w.request(w.last())
		w.expect(t, time.Minute, 1, handover)
		w.jobs[0].stop()
		w.expect(t, long, 0)
	})
	inEachWorld(t, "a b", func(t *testing.T, w *world) {
		w.lag = byAttribute
		w.jobs[1].stop()
		w.expect(t, long, 0, 0)
	})
	inEachWorld(t, "a b", func(t *testing.T, w *world) {
		w.last().busy = 2 * settle
		w.jobs[1].stop()
		w.expect(t, long, 0, 0)
	})
}

func TestAPeerWithNoWatcherStillGetsTheVIPForAJobThatTheHolderLacks(t *testing.T) {
	inEachWorld(t, "a b", func(t *testing.T, w *world) {
		for _, h := range w.hosts[1:] {
			h.setWatcher(false)
		}
		news := w.hosts[0].tasks[w.jobs[1]].news()
		news.Phase = share.Starting
		w.hosts[0].step(news)
		if w.run(attribute.Lag + 2*time.Second); len(w.moves) == 0 {
			t.Fatal(w)
		}
	})
}

func TestTheOneHostThatWorksEndsUpServing(t *testing.T) {
	inEachWorld(t, "a", func(t *testing.T, w *world) {
		w.jobs[0].breakOn(w.hosts[:len(w.hosts)-1]...)
		w.expect(t, time.Minute, 5, 2*time.Second)
		w.expect(t, long, 0, 0)
		w.expectHolder(t, w.last())
	})
}

func TestBrokenHostsAreTriedInTurnWhileNothingServes(t *testing.T) {
	inEachWorld(t, "a", func(t *testing.T, w *world) {
		j := w.jobs[0]
		j.breakOn(w.hosts...)
		w.run(2 * time.Minute)
		w.reset()
		w.expect(t, 10*time.Minute, int(10*time.Minute/longestRetry))
		for _, h := range w.hosts {
			h.followers = true
			w.expect(t, 2*longestRetry, 1) // it may have been about to move
			w.expect(t, 2*longestRetry, 0)
			h.followers = false
		}

		mended := w.hosts[(slices.Index(w.hosts, w.holder())+len(w.hosts)-1)%len(w.hosts)]
		delete(j.faulty, mended)
		w.expect(t, long, len(w.hosts), time.Duration(len(w.hosts)-1)*(longestRetry+2*time.Second))
		w.expectHolder(t, mended)
	})
}

func TestBrokenCopiesAreReadyAgainOnceTheirJobServes(t *testing.T) {
	inEachWorld(t, "a", func(t *testing.T, w *world) {
		j := w.jobs[0]
		j.breakOn(w.hosts...)
		w.run(200 * time.Second)
		clear(j.faulty)
		w.run(brokenFor + 10*time.Second)
		w.reset()
		for _, h := range w.hosts {
			if h.state.Shown != vip.SteeringFit {
				t.Fatalf("%s is %s:\n%s", h.name, h.state.Shown, w)
			}
		}
		w.expect(t, time.Minute, 0, 0)
		w.holder().tasks[j].crash()
		w.expect(t, time.Minute, 2, 2*handover)
	})
}

func TestAMoveHoldsUntilItIsClearedOrTheTargetFails(t *testing.T) {
	inEachWorld(t, "a", func(t *testing.T, w *world) {
		w.request(w.hosts[1])
		w.request(w.last())
		w.expect(t, 2*byVariable, 1, handover)
		w.expectHolder(t, w.last())
		w.expect(t, long, 0, 0)
		w.request(nil)
		w.expect(t, long, 1, handover)
		w.expectHolder(t, map[bool]*host{true: w.hosts[0], false: w.last()}[w.preempt])

		w.request(w.last())
		w.expect(t, time.Minute, 1, handover)
		w.last().tasks[w.jobs[0]].crash()
		w.expect(t, long, 1, handover)
		w.expectHolder(t, w.hosts[0])
	})
}

func TestADrainedHostNeitherGetsTheVIPNorKeepsIt(t *testing.T) {
	for _, jobs := range []string{"a", ""} {
		inEachWorld(t, jobs, func(t *testing.T, w *world) {
			w.hosts[0].setDrained(true)
			w.run(settle + 700*time.Millisecond) // no backup's timer is reset
			w.expectHolder(t, w.hosts[1])
			w.expect(t, long, 1, slices.Repeat([]time.Duration{handover}, len(w.jobs))...)
			if h := w.hosts[0]; h.file != valueAvoided || h.state.Shown != vip.SteeringAvoided {
				t.Errorf("it is %s, with the value %d", h.state.Shown, h.file)
			}
		})
	}
}

func TestTheVIPLeavesADrainedHolderForAHostThatReturns(t *testing.T) {
	inEachWorld(t, "a", func(t *testing.T, w *world) {
		for _, h := range w.hosts {
			h.setDrained(true)
		}
		for w.run(long); len(w.holders()) == 0; {
			w.run(time.Second)
		}
		w.reset()
		returned := w.hosts[(slices.Index(w.hosts, w.holder())+1)%len(w.hosts)]
		returned.setDrained(false)
		w.expect(t, long, 2, firstRetry+2*time.Second)
		w.expectHolder(t, returned)
	})
}

func TestAnIneligibleHostServesWhileNoOtherCan(t *testing.T) {
	inEachWorld(t, "a", func(t *testing.T, w *world) {
		w.hosts[0].eligible = false
		w.expect(t, time.Minute, 1, handover)
		w.jobs[0].breakOn(w.hosts[1:]...)
		w.run(time.Minute)
		w.expectHolder(t, w.hosts[0])
	})
}

func TestABackupThatWaitsToTakeOverKeepsItsPriority(t *testing.T) {
	w := newWorld(2, false, "a", "b")
	w.hosts[1].eligible = false
	w.hosts[1].tasks[w.jobs[1]].stop(func() {})
	w.expect(t, time.Minute, 0, 0)
	w.hosts[0].setKeepalived(false)
	w.expect(t, time.Minute, 1, advert)
}

func TestAPauseLeavesUpdatesAndFailoversWorking(t *testing.T) {
	inEachWorld(t, "a", func(t *testing.T, w *world) {
		w.setPaused(true)
		a := w.jobs[0]
		a.update(behaviour{}, w.last(), w.hosts[0])
		w.expect(t, 2*time.Minute, 0, 3*time.Second)
		w.hosts[0].setKeepalived(false)
		w.expect(t, time.Minute, 1, handover)
		a.breakOn(w.hosts[1])
		w.hosts[0].setKeepalived(true)
		w.run(time.Minute)
		w.setPaused(false)
		w.run(5 * time.Second)
		w.reset()
		w.expect(t, time.Minute, 0, 0)
	})
}

func TestAMendedCopyIsNotPreemptedByAHostWhoseCopyIsDown(t *testing.T) {
	for _, lag := range []time.Duration{byVariable, byAttribute} {
		w := newWorld(2, true, "a")
		w.lag = lag
		a, mended := w.jobs[0], w.last()
		a.breakOn(mended)
		a.breakOn(w.hosts[0])
		w.run(time.Minute)
		// The first host has the higher priority, and its task is not started again.
		for w.hosts[0].tasks[a] == nil {
			w.run(time.Second)
		}
		w.hosts[0].tasks[a].setPhase(Gone)
		delete(a.faulty, mended)
		w.run(time.Minute)
		w.reset()
		w.expect(t, time.Minute, 0, 0)
	}
}
