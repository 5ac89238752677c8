package run

import (
	"flag"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

var (
	succeeded = outcome{}
	exited3   = outcome{wait: 3 << 8}
	killed    = outcome{wait: syscall.WaitStatus(syscall.SIGKILL)}
)

func readingOf(name string, reason vip.Reason) vip.Reading {
	declared := vip.VIP{Name: name, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.10")}}
	return vip.Reading{States: []vip.State{{VIP: declared, Reason: reason}}}
}

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Fatalf(format string, args ...any)
}

// world plays the kernel for step, and fails the test when a rule is broken.
// It knows only the events that it sent and the actions that came back.
type world struct {
	t failer
	rules
	state state
	now   time.Time

	known, held bool
	// alive has the children that have not ended; doomed, those sent SIGKILL.
	alive, doomed [roles]bool
	// asked means that the command has been asked to end; orphans, that
	// something an ended command started may still run.
	asked, orphans, sweeping bool
	verified                 bool
	// reloaded lasts from a reload signal until -verify starts; refused, while its last full run failed.
	reloaded, refused bool
	// lastHook is the hook that last started, until the VIP moves.
	lastHook role
	hookOK   bool

	stops           int
	handOverPending bool
	starts          [roles]int
	phases          []share.Phase
	lines           []string
}

func newWorld(t failer, r rules) *world {
	r.name, r.killSignal, r.killTimeout = "web", syscall.SIGTERM, 5*time.Second
	return &world{t: t, rules: r, state: newState(r), now: time.Unix(1e9, 0), verified: !r.verify, phases: []share.Phase{share.Starting}}
}

func (w *world) phase() share.Phase { return w.phases[len(w.phases)-1] }

func (w *world) must(ok bool, rule string) {
	if !ok {
		w.t.Fatalf("broken rule: %s\nphases %v\nlines %q\n%+v", rule, w.phases, w.lines, w.state)
	}
}

func (w *world) shouldRun() bool { return w.known && w.verified && (w.hooks || w.held != w.backup) }

func (w *world) presentHook() role {
	if w.held {
		return promote
	}
	return demote
}

func (w *world) send(e event) {
	if w.state.done() {
		return
	}
	var actions []action
	w.state, actions = step(w.state, e, w.now)
	for i, a := range actions {
		w.obey(a, i)
	}
	over := w.stops > 0 || w.phase() == share.Failing
	w.must(!w.alive[command] || w.asked || w.shouldRun(), "a command that must not run is asked to end at once")
	w.must(over || !w.shouldRun() || w.alive[command] || w.orphans, "a command that should run is started at once")
	w.must(!w.state.done() || over && w.alive == [roles]bool{} && !w.orphans, "it ends only for a cause, and leaves nothing")
	if w.phase() == share.Active || w.phase() == share.Proven {
		w.must(w.alive[command] && !w.asked && (!w.hooks || w.hookOK && w.lastHook == promote), "active means serving")
	}
	waiting := w.verify && w.verified && !over && !w.alive[command] && !w.orphans
	w.must(!waiting || !w.reloaded || w.alive[verify], "a waiting copy verifies each reload")
	w.must(!waiting || (w.phase() == share.Ready) != w.refused, "a waiting copy is ready unless -verify last failed")
	w.must(!w.alive[command] || !w.alive[verify] || w.doomed[verify], "-verify makes way for the command")
	wake := w.state.wakeAt()
	w.must(wake.IsZero() || wake.After(w.now), "no timer is left overdue")
	w.must(wake.IsZero() || w.alive != [roles]bool{} || w.orphans || w.refused, "no timer ticks while waiting")
}

func (w *world) obey(a action, position int) {
	switch a := a.(type) {
	case start:
		w.noteStart(a.role)
	case passOn:
		w.must(w.alive[command], "only a living command gets signals")
	case askToEnd:
		w.must(w.alive[a.role], "only a living child is asked to end")
		if a.role == command {
			w.must(w.stops > 0 || w.phase() == share.Failing || !w.shouldRun(), "the command is stopped only for a cause")
			w.must(!w.handOverPending || !w.held, "the stop waits for the hand-over")
			w.asked = true
		}
		w.doomed[a.role] = a.signal == syscall.SIGKILL
	case killAll:
		w.sweeping, w.doomed = true, w.alive
	case handOver:
		w.must(w.steer && w.held && w.stops == 1 && w.phase() == share.Stopping, "the holder hands over once, after saying so")
		w.handOverPending = true
	case report:
		w.must(a.Phase != w.phase() && w.phase() != share.Failing, "each report is a change, and failing is the last")
		w.must(position == 0 || a.Phase != share.Failing && a.Phase != share.Stopping, "failing and stopping are reported first")
		w.phases = append(w.phases, a.Phase)
	case say:
		w.lines = append(w.lines, string(a))
	}
}

func (w *world) noteStart(r role) {
	w.must(w.known && w.stops == 0 && w.phase() != share.Failing, "nothing starts before the first answer or on the way out")
	w.must(!w.alive[r] && !w.orphans && !w.sweeping, "never two copies")
	switch r {
	case command:
		w.must(w.shouldRun(), "the command starts only where it should run")
		w.asked = false
	case verify:
		w.must(w.verify && !w.alive[command] && (!w.verified || w.reloaded || w.refused), "-verify runs only for a cause")
		w.reloaded = false
	case check:
		w.must(w.alive[command] && !w.asked, "-check runs only beside the command")
	default:
		w.must(w.alive[command] && !w.alive[promote] && !w.alive[demote], "one hook at a time, beside the command")
		w.must(r == w.presentHook() && !w.hookOK, "the hook for the newest state runs, until it succeeds")
		w.lastHook = r
	}
	w.alive[r] = true
	w.starts[r]++
}

func (w *world) read(r vip.Reading) {
	if found, ok := r.Find("web"); ok && !r.Unknown {
		held := found.Held() || found.Reason == vip.Orphaned && !w.hooks
		if held != w.held {
			w.lastHook, w.hookOK = command, false
		}
		w.known, w.held = true, held
	}
	w.send(newReading{&r})
}

func (w *world) move(reason vip.Reason) { w.read(readingOf("web", reason)) }

func (w *world) stop() {
	w.stops++
	w.handOverPending = false
	w.send(stopAsked{syscall.SIGINT})
}

func (w *world) reload() {
	w.reloaded = true
	w.send(signalled{syscall.SIGHUP})
}

func (w *world) endHandOver() {
	w.handOverPending = false
	w.send(handOverEnded{})
}

func (w *world) end(r role, how outcome) {
	if !w.alive[r] {
		return
	}
	w.alive[r], w.doomed[r] = false, false
	w.orphans = w.orphans || r == command
	if r == verify && (w.alive[command] || w.orphans) {
		w.reloaded = true
	} else if r == verify {
		w.verified, w.refused = w.verified || how.ok(), !how.ok()
	}
	w.hookOK = w.hookOK || r >= promote && r == w.lastHook && how.ok()
	w.send(ended{r, how})
}

func (w *world) endOrphans() {
	if w.alive == [roles]bool{} {
		w.orphans, w.sweeping = false, false
		w.send(allGone{})
	}
}

// pass lets time go by in which only what is killed ends.
func (w *world) pass(d time.Duration) {
	for until := w.now.Add(d); !w.state.done(); {
		for r := range roles {
			if w.doomed[r] {
				w.end(r, killed)
			}
		}
		if w.sweeping {
			w.endOrphans()
		}
		wake := w.state.wakeAt()
		if wake.IsZero() || wake.After(until) {
			w.now = until
			return
		}
		w.now = wake
		w.send(timePassed{})
	}
}

// passWell lets time go by in which every helper succeeds, while a command
// still ignores all but SIGKILL.
func (w *world) passWell(d time.Duration) {
	for range d / time.Second {
		for r := verify; r < roles; r++ {
			w.end(r, succeeded)
		}
		w.pass(time.Second)
	}
}

func (w *world) happen(t *rapid.T) {
	how := func() outcome { return rapid.SampledFrom([]outcome{succeeded, succeeded, exited3}).Draw(t, "outcome") }
	reason := func() vip.Reason {
		return rapid.SampledFrom([]vip.Reason{vip.Held, vip.Absent, vip.Held, vip.Orphaned}).Draw(t, "reason")
	}
	switch rapid.SampledFrom([]string{"vip", "helper", "obey", "time", "orphans", "doubt", "signal", "rare"}).Draw(t, "event") {
	case "vip":
		w.move(reason())
	case "helper":
		for r := verify; r < roles; r++ {
			w.end(r, how())
		}
	case "obey":
		if w.asked {
			w.end(command, how())
		}
	case "time":
		w.pass(rapid.SampledFrom([]time.Duration{hookRetryFirst, time.Second, 6 * time.Second, 31 * time.Second}).Draw(t, "time"))
	case "orphans":
		w.endOrphans()
	case "doubt":
		r := readingOf(rapid.SampledFrom([]string{"web", "db"}).Draw(t, "name"), reason())
		r.Unknown, r.Partial = r.States[0].Name == "web", !w.known
		w.read(r)
	case "signal":
		w.reload()
	case "rare":
		rapid.SampledFrom([]func(){w.endHandOver, w.stop, func() { w.end(command, how()) }}).Draw(t, "rare")()
	}
}

func TestAnyHistoryKeepsTheRules(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "5000", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		r := rapid.SampledFrom([]rules{{}, {steer: true}, {hooks: true}, {hooks: true, steer: true}, {backup: true}}).Draw(t, "mode")
		r.verify, r.check = rapid.Bool().Draw(t, "verify"), rapid.Bool().Draw(t, "check")
		w := newWorld(t, r)
		for range rapid.IntRange(0, 60).Draw(t, "events") {
			w.happen(t)
		}

		w.passWell(20 * time.Second)
		if w.stops == 0 && w.phase() != share.Failing {
			w.must(w.alive[command] == w.shouldRun() && !w.orphans, "once settled, the command runs exactly where it should")
			w.must(!w.hooks || !w.known || w.hookOK, "once settled, the hook for the present state has succeeded")
			want := share.Starting
			if w.known {
				want = share.Ready
			}
			if w.known && w.held != w.backup {
				want = share.Proven
			}
			w.must(w.phase() == want, "once settled, the phase is "+string(want))
			w.stop()
		}

		w.endHandOver()
		w.must(!w.alive[command] || w.asked, "a stop reaches the command")
		if w.phase() != share.Failing {
			w.end(command, succeeded) // a failed one must end without obeying
		}
		w.pass(w.killTimeout)
		w.must(w.state.done() && slices.ContainsFunc(w.phases, func(p share.Phase) bool { return p == share.Stopping || p == share.Failing }), "it ends")
	})
}
