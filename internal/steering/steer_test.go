package steering

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// settle is longer than every retry and every memory that could still move the VIP.
const settle = 20 * time.Minute

// eachWorld runs a scenario with two hosts and three, with and without preemption.
func eachWorld(t *testing.T, scenario func(t *testing.T, w *world, n1, n2 *host)) {
	for _, hosts := range []int{2, 3} {
		for _, preempt := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d hosts, preempt %t", hosts, preempt), func(t *testing.T) {
				w := newWorld(hosts, preempt)
				w.expectHolder(t, w.hosts[0])
				scenario(t, w, w.hosts[0], w.hosts[1])
			})
		}
	}
}

func (w *world) expectHolder(t *testing.T, h *host) {
	t.Helper()
	if !slices.Equal(w.holders(), []*host{h}) {
		t.Fatalf("%s is not the one holder:\n%s", h.name, strings.Join(w.log, "\n"))
	}
}

func (w *world) expectQuickHandover(t *testing.T, to *host) {
	t.Helper()
	w.run(time.Second)
	if w.expectHolder(t, to); slices.Max(w.outages) > 50*time.Millisecond {
		t.Errorf("the outages were %v", w.outages)
	}
}

func TestTheHolderHandsOverWithNoWatcher(t *testing.T) {
	for cause, fault := range map[vip.Cause]func(*host){vip.CauseCrash: (*host).crash, vip.CauseUpdate: func(h *host) { h.update(false) }} {
		eachWorld(t, func(t *testing.T, w *world, n1, n2 *host) {
			for _, h := range w.hosts {
				h.setWatcher(false)
			}
			if fault(n1); !strings.Contains(strings.Join(w.log, "\n"), "n1 hands over: "+string(cause)) {
				t.Errorf("no handover for %s: %q", cause, w.log)
			}
			w.expectQuickHandover(t, n2)
			w.run(settle)
			w.expectHolder(t, map[bool]*host{true: n1, false: n2}[w.preempt])
		})
	}
}

func TestADrainingHolderIsAvoidedAlsoOnceItsWatcherHasGone(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world, n1, n2 *host) {
		n1.eligible = false
		w.adviseAll()
		w.expectQuickHandover(t, n2)
		n1.setWatcher(false)
		w.run(settle)
		w.expectHolder(t, n2)
	})
}

func TestAMoveHoldsUntilItIsClearedOrTheTargetFails(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world, n1, _ *host) {
		last := w.hosts[len(w.hosts)-1]
		w.request(last)
		w.expectQuickHandover(t, last)
		last.setPlugin(false)
		last.setWatcher(false)
		last.setPlugin(true)
		last.setWatcher(true)
		w.run(settle)
		w.expectHolder(t, last)

		w.request(nil)
		w.run(settle)
		w.expectHolder(t, map[bool]*host{true: n1, false: last}[w.preempt])

		w.request(last)
		w.run(time.Minute)
		last.crash()
		w.run(settle)
		w.expectHolder(t, n1)
	})
}

func TestOfTwoMovesAtOnceTheSecondStands(t *testing.T) {
	for gap := time.Duration(0); gap < time.Second; gap += 3 * time.Millisecond {
		w := newWorld(3, false)
		w.request(w.hosts[1])
		w.run(gap)
		w.request(w.hosts[2])
		w.run(time.Minute)
		w.expectHolder(t, w.hosts[2])
	}
}

func TestAMoveReachesATargetThatHearsOfItLate(t *testing.T) {
	for late := time.Duration(0); late < 3*time.Second; late += 50 * time.Millisecond {
		eachWorld(t, func(t *testing.T, w *world, _, _ *host) {
			last := w.hosts[len(w.hosts)-1]
			last.plugin = false // frozen: it keeps its state and its file
			w.request(last)
			w.run(late)
			last.plugin = true
			last.step()
			w.run(time.Minute)
			if w.expectHolder(t, last); len(w.moves) > 3 {
				t.Errorf("%s late, the VIP moved %d times", late, len(w.moves))
			}
		})
	}
}

func TestTheOneHostThatWorksEndsUpServing(t *testing.T) {
	for _, watcher := range []bool{true, false} {
		eachWorld(t, func(t *testing.T, w *world, n1, _ *host) {
			last := w.hosts[len(w.hosts)-1]
			for _, h := range w.hosts {
				h.crashes = h != last
				h.setWatcher(watcher)
			}
			n1.crash()
			w.run(settle)
			w.expectHolder(t, last)
		})
	}
}

func TestAProgramThatCrashesEverywhereLeavesTheVIPOnOneHost(t *testing.T) {
	for _, watcher := range []bool{true, false} {
		eachWorld(t, func(t *testing.T, w *world, n1, _ *host) {
			for _, h := range w.hosts {
				h.crashes = true
				h.setWatcher(watcher)
			}
			n1.crash()
			w.run(time.Minute)
			moves := len(w.moves)
			// Nomad replaces the holder's allocation again and again.
			for range 10 {
				w.holders()[0].allocation++
				w.run(time.Minute)
			}
			if len(w.moves) > moves || moves > 3*len(w.hosts) {
				t.Errorf("%d moves, then %d more:\n%s", moves, len(w.moves)-moves, strings.Join(w.log, "\n"))
			}
		})
	}
}

func TestTheLastCandidateIsNotTakenOut(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world, n1, _ *host) {
		for _, h := range w.hosts[1:] {
			h.setKeepalived(false)
		}
		w.run(time.Minute)
		n1.crash()
		w.run(time.Minute)
		n1.eligible = false
		n1.update(false)
		w.run(settle)
		if w.expectHolder(t, n1); len(w.moves) > 0 {
			t.Errorf("it left:\n%s", strings.Join(w.log, "\n"))
		}
	})
}

func TestAHandoverThatDoesNotWorkIsNotRepeatedForEver(t *testing.T) {
	w := newWorld(2, false)
	n1, n2 := w.hosts[0], w.hosts[1]
	// n2 is in a FAULT that its plugin cannot see.
	n2.setPlugin(false)
	n2.keepalived, n1.eligible = false, false
	w.adviseAll()
	w.run(24 * time.Hour)
	if w.expectHolder(t, n1); len(w.moves) != mostTries {
		t.Errorf("%d tries", len(w.moves))
	}

	// That does not count against the next drain.
	n1.eligible = true
	n2.setKeepalived(true)
	w.adviseAll()
	w.run(time.Minute)
	w.outages, n1.eligible = nil, false
	w.adviseAll()
	w.expectQuickHandover(t, n2)
}

// drain leaves a host with neither its task nor its watcher.
func (h *host) drain() {
	h.eligible = false
	h.adviseAll()
	h.stopTask()
	h.setWatcher(false)
}

func (h *host) stopTask() {
	h.setPhase(share.Stopping)
	h.later(10*time.Millisecond, func() { h.setPhase(Gone) })
}

func TestADrainedHostNeitherGetsTheVIPNorKeepsIt(t *testing.T) {
	w := newWorld(2, false)
	n1, n2 := w.hosts[0], w.hosts[1]
	n2.drain()
	w.run(time.Minute)
	n1.crash()
	w.run(time.Minute)
	n1.update(false)
	if w.run(settle); len(w.moves) > 0 {
		t.Fatal(strings.Join(w.log, "\n"))
	}

	n1.setKeepalived(false) // as in a reboot
	w.run(3 * time.Minute)
	n1.setKeepalived(true)
	w.run(settle)
	w.expectHolder(t, n1)
}

func TestAnIneligibleHostServesWhileNoOtherCan(t *testing.T) {
	w := newWorld(2, false)
	n1, n2 := w.hosts[0], w.hosts[1]
	n2.eligible, n1.crashes = false, true
	w.adviseAll()
	w.run(time.Minute)
	n1.crash()
	w.run(settle)
	w.expectHolder(t, n2)
	n1.update(false)
	w.run(settle)
	w.expectHolder(t, n1)
}

func TestStoppingTheJobMovesTheVIPOnce(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world, _, _ *host) {
		for _, h := range slices.Backward(w.hosts) {
			h.stopTask()
		}
		// With preemption, keepalived's own order then brings it back.
		if w.run(settle); len(w.outages) != 1 {
			t.Error(strings.Join(w.log, "\n"))
		}
	})
}

func TestRunsThatHaveGoneAreNotRememberedWithoutLimit(t *testing.T) {
	var s State
	for i := range 10 * mostCopies {
		task := fmt.Sprint(i)
		s = Step(s, Input{Now: time.Unix(1, 0), News: []News{{task, "1", share.Ready}, {task, "1", Gone}}})
	}
	if len(s.Copies) != mostCopies {
		t.Errorf("%d are remembered", len(s.Copies))
	}
}

func TestAFailedVerifyIsNoCrashAndASecondJobCounts(t *testing.T) {
	var s State
	now := time.Now()
	for _, step := range []struct {
		task, allocation string
		phases           []share.Phase
		want             vip.SteeringState
	}{
		{"a", "1", []share.Phase{share.Starting}, vip.SteeringNoOpinion},
		{"a", "1", []share.Phase{share.Ready}, vip.SteeringFit},
		{"b", "2", []share.Phase{share.Starting}, vip.SteeringFit},
		{"b", "2", []share.Phase{share.Failing, Gone, share.Starting, share.Failing, Gone, share.Starting}, vip.SteeringFailing},
		{"b", "2", []share.Phase{share.Failing, Gone}, vip.SteeringFailing},
		{"b", "3", []share.Phase{share.Ready}, vip.SteeringFit},
		{"b", "3", []share.Phase{Gone, share.Ready, Gone, share.Ready}, vip.SteeringBroken},
		{"b", "3", []share.Phase{share.Stopping, share.Failing, Gone, share.Ready}, vip.SteeringFit},
	} {
		for _, phase := range step.phases {
			s = Step(s, Input{Now: now, News: []News{{step.task, step.allocation, phase}}})
		}
		if s.Steering() != step.want {
			t.Fatalf("after %v: got %s", step, s.Steering())
		}
	}
}
