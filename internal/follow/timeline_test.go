package follow

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// TestMain makes the simulations repeatable. To search further:
//
//	go test ./internal/follow -run Simulated -rapid.seed 0 -rapid.checks 100000
func TestMain(m *testing.M) {
	if err := errors.Join(
		flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000"), flag.Set("rapid.nofailfile", "true"),
	); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// convergence is how long after the last fault everything must agree.
const convergence = 45 * time.Second

// The ways in which a history can go wrong.
var (
	errDiverged   = errors.New("it did not converge")
	errLate       = errors.New("it took too long")
	errOverslept  = errors.New("time changed a verdict that had no Again")
	errHarm       = errors.New("it did harm")
	errLandedBack = errors.New("a stopped allocation landed on the same node")
	errLie        = errors.New("it lied")
	errFight      = errors.New("it fought")
)

// timeline runs events in simulated time, and collects violations.
type timeline struct {
	elapsed time.Duration
	events  []event // soonest last
	random  *rand.Rand
	err     error
	trace   *strings.Builder // nil unless a failed history is being replayed
}

type event struct {
	at time.Duration
	do func()
}

func newTimeline(seed uint64, trace *strings.Builder) *timeline {
	return &timeline{random: rand.New(rand.NewPCG(seed, 0)), trace: trace}
}

func (l *timeline) now() time.Time { return at(l.elapsed) }

// after schedules do. Events of one instant run in the order they were scheduled.
func (l *timeline) after(d time.Duration, do func()) {
	e := event{l.elapsed + max(d, 0), do}
	i := sort.Search(len(l.events), func(i int) bool { return l.events[i].at <= e.at })
	l.events = slices.Insert(l.events, i, e)
}

func (l *timeline) runUntil(end time.Duration) {
	for n := len(l.events); n > 0 && l.events[n-1].at <= end; n = len(l.events) {
		e := l.events[n-1]
		l.events, l.elapsed = l.events[:n-1], e.at
		e.do()
	}
	l.elapsed = end
}

func (l *timeline) between(least, most time.Duration) time.Duration {
	return least + time.Duration(l.random.Int64N(int64(most-least)+1))
}

func (l *timeline) toss() bool { return l.random.IntN(2) == 0 }

func (l *timeline) log(words ...string) {
	if l.trace != nil {
		fmt.Fprintf(l.trace, "%9.3f %s\n", l.elapsed.Seconds(), strings.Join(words, " "))
	}
}

func (l *timeline) violate(kind error, words ...string) {
	err := fmt.Errorf("%w: %s", kind, strings.Join(words, " "))
	l.log("VIOLATION:", err.Error())
	if !errors.Is(l.err, kind) {
		l.err = errors.Join(l.err, err)
	}
}

// lifetime ties events to something that can end, such as a process.
type lifetime struct {
	*timeline
	ended bool
}

func (l *lifetime) after(d time.Duration, do func()) {
	l.timeline.after(d, func() {
		if !l.ended {
			do()
		}
	})
}

// alarm is a timer that each set replaces.
type alarm struct{ generation int }

func (a *alarm) set(l *lifetime, d time.Duration, do func()) {
	a.generation++
	generation := a.generation
	l.after(d, func() {
		if a.generation == generation {
			do()
		}
	})
}

// feed is remote.Feed: each answer is somewhat old when it arrives, and there is
// none while the server is out of reach.
type feed[T any] struct {
	process *lifetime
	link    *link
	read    func() T
	wake    func()

	value                *T
	running, busy, dirty bool
	delivery             alarm
}

func (f *feed[T]) restart() {
	f.value, f.running, f.busy = nil, true, false
	f.changed()
}

func (f *feed[T]) want(wanted bool) {
	switch {
	case wanted && !f.running:
		f.restart()
	case !wanted:
		f.value, f.running = nil, false
		f.delivery.generation++
	}
}

// changed is called when the server's answer may have.
func (f *feed[T]) changed() {
	if f.dirty = f.busy; f.busy || !f.running || f.process.ended {
		return
	}
	f.busy = true
	delay := f.link.readDelay()
	var answer *T
	if outage := f.link.cutUntil - f.link.elapsed; outage > 0 {
		f.value, f.dirty, delay = nil, true, outage
	} else {
		answer = new(f.read())
	}
	f.delivery.set(f.process, delay, func() {
		f.value, f.busy = answer, false
		if f.dirty {
			f.changed()
		}
		f.wake()
	})
}

// link is the way from one host to Nomad's or Consul's servers.
type link struct {
	*timeline
	cutUntil, failingUntil, slowUntil, staleUntil time.Duration
}

// delay is short, or up to most but not past until.
func (l *link) delay(until, most time.Duration) time.Duration {
	return l.between(time.Millisecond, 20*time.Millisecond+min(max(until-l.elapsed, 0), most))
}

func (l *link) readDelay() time.Duration { return l.delay(l.staleUntil, 5*time.Second) }

// faultyUntil is when the last of its faults ends.
func (l *link) faultyUntil() time.Duration {
	return max(l.cutUntil, l.failingUntil, l.slowUntil, l.staleUntil)
}

// call delivers a request, which outlives its sender. One that fails may have
// been carried out all the same, even after the sender has given up on it.
func (l *link) call(sender *lifetime, serve func(reply func(error)), done func(error)) {
	delay := l.delay(l.slowUntil, 3*time.Second)
	if cut := l.elapsed < l.cutUntil; cut || l.elapsed < l.failingUntil {
		if !cut && l.toss() {
			l.after(delay, func() { serve(func(error) {}) })
		}
		sender.after(l.delay(l.slowUntil, 3*time.Second), func() { done(errNoAnswer) })
		return
	}
	l.after(delay, func() {
		serve(func(err error) { sender.after(time.Millisecond, func() { done(err) }) })
	})
}

var errNoAnswer = errors.New("no answer")

// simulate plays generated histories, and prints the timeline of one that fails.
func simulate[H any](t *testing.T, histories *rapid.Generator[H], play func(H, *strings.Builder) error) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		h := histories.Draw(t, "history")
		if play(h, nil) != nil {
			var trace strings.Builder
			err := play(h, &trace)
			t.Fatalf("%v\n%s", err, &trace)
		}
	})
}

// mustFind shows that a simulation can fail: play has a defect, which some
// history must expose as want.
func mustFind[H any](t *testing.T, histories *rapid.Generator[H], want error, play func(H) error) {
	t.Helper()
	const tries = 1000
	for seed := range tries {
		if err := play(histories.Example(seed)); errors.Is(err, want) {
			t.Logf("history %d: %v", seed, err)
			return
		}
	}
	t.Errorf("none of %d histories ended in %q", tries, want)
}
