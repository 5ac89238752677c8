package steering

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "100")
	viptest.Main(m)
}

// play draws a history of the actions, with any time between them.
func play(t *rapid.T, w *world, actions map[string]func(*host)) {
	names := slices.Sorted(maps.Keys(actions))
	gaps := []time.Duration{0, time.Millisecond, 20 * time.Millisecond, 600 * time.Millisecond, 3 * time.Second, 12 * time.Second, time.Minute}
	for range rapid.IntRange(1, 25).Draw(t, "actions") {
		name, h := rapid.SampledFrom(names).Draw(t, "action"), w.hosts[rapid.IntRange(0, len(w.hosts)-1).Draw(t, "host")]
		w.note(h, name)
		actions[name](h)
		w.run(rapid.SampledFrom(gaps).Draw(t, "gap"))
		for _, h := range w.hosts {
			if h.file == ValueFault && w.now.Sub(h.faultSince) > 2*FaultLimit {
				t.Fatalf("%s stays in FAULT:\n%s", h.name, w)
			}
		}
	}
}

func anyWorld(t *rapid.T) *world {
	w := newWorld(rapid.IntRange(2, 3).Draw(t, "hosts"), rapid.Bool().Draw(t, "preempt"), "a", "b")
	w.lag = rapid.SampledFrom([]time.Duration{byVariable, byVariable, byAttribute}).Draw(t, "lag")
	return w
}

var restarts = map[string]func(*host){
	"kill the plugin":   func(h *host) { h.setPlugin(false) },
	"start the plugin":  func(h *host) { h.setPlugin(true) },
	"kill the watcher":  func(h *host) { h.setWatcher(false) },
	"start the watcher": func(h *host) { h.setWatcher(h.eligible) },
	"lose the servers":  func(h *host) { h.noServers = true },
	"find the servers":  func(h *host) { h.noServers = false },
}

func TestKillingThePluginOrTheWatcherMovesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := anyWorld(t)
		w.request(w.hosts[rapid.IntRange(0, len(w.hosts)-1).Draw(t, "chosen")])
		w.run(time.Minute)
		w.reset()
		play(t, w, restarts)
		if w.run(time.Minute); len(w.moves) > 0 {
			t.Fatal(w)
		}
	})
}

func TestAPausedVIPStaysWhateverHappensToItsJobs(t *testing.T) {
	actions := map[string]func(*host){
		"crash":  func(h *host) { h.tasks[h.jobs[0]].crash() },
		"break":  func(h *host) { h.jobs[1].breakOn(h) },
		"update": func(h *host) { h.jobs[0].update(behaviour{}, h.hosts...) },
		"drain":  func(h *host) { h.setDrained(true) },
		"return": func(h *host) { h.setDrained(false) },
		"move":   func(h *host) { h.request(h) },
	}
	maps.Copy(actions, restarts)
	rapid.Check(t, func(t *rapid.T) {
		w := anyWorld(t)
		w.setPaused(true)
		play(t, w, actions)
		if w.run(time.Minute); len(w.moves) > 0 || slices.ContainsFunc(w.hosts, func(h *host) bool { return h.file != valueFit }) {
			t.Fatal(w)
		}
	})
}

// The job "a" is sound on one host at least, so it must end up serving whatever happens to "b".
func TestAnyHistorySettlesOnAHostThatServes(t *testing.T) {
	actions := map[string]func(*host){
		"crash":   func(h *host) { h.tasks[h.jobs[0]].crash() },
		"break a": func(h *host) { h.jobs[0].breakOn(h) },
		"break b": func(h *host) { h.jobs[1].breakOn(h) },
		"mend b":  func(h *host) { clear(h.jobs[1].faulty) },
		"stop b":  func(h *host) { h.jobs[1].stop() },
		"update":  func(h *host) { h.jobs[0].update(behaviour{}, h.hosts...) },
		// A host must hear of its drain.
		"drain":            func(h *host) { h.noServers = false; h.setPlugin(true); h.setWatcher(h.eligible); h.setDrained(true) },
		"return":           func(h *host) { h.setDrained(false) },
		"move":             func(h *host) { h.request(h) },
		"clear":            func(h *host) { h.request(nil) },
		"pause":            func(h *host) { h.setPaused(true) },
		"resume":           func(h *host) { h.setPaused(false) },
		"stop keepalived":  func(h *host) { h.setKeepalived(false) },
		"start keepalived": func(h *host) { h.setKeepalived(true) },
		"kill the plugin in its next handover": func(h *host) {
			h.onFault = func(faulted *host) { faulted.plugin, h.onFault, h.leftInFault = false, nil, true }
		},
	}
	maps.Copy(actions, restarts)
	rapid.Check(t, func(t *rapid.T) {
		w := anyWorld(t)
		play(t, w, actions)
		w.onFault, w.noServers, w.paused = nil, false, false
		sound := w.hosts[rapid.IntRange(0, len(w.hosts)-1).Draw(t, "sound")]
		for _, h := range w.hosts {
			h.setPlugin(true)
			h.setWatcher(h.eligible || h.state.Paused) // a host must hear of the resume
			h.setWatcher(h.eligible)
		}
		sound.setKeepalived(true)
		sound.setDrained(false)
		delete(w.jobs[0].faulty, sound)
		delete(w.jobs[1].faulty, sound)
		w.run(4 * time.Minute)
		w.reset()
		w.run(time.Minute)

		a, b := w.jobs[0], w.jobs[1]
		// A host on which only "b" works keeps the VIP from one on which "a" has been broken and has not served since.
		stalemate := b.outage == 0 && !b.stopped && slices.ContainsFunc(sound.state.Copies, func(c Copy) bool { return c.Broken })
		switch {
		case len(w.moves) > 0:
			t.Fatalf("it does not settle:\n%s", w)
		case (a.outage > 0 || b.outage > 0) && !stalemate && (a.outage > 0 || !slices.ContainsFunc(sound.state.Copies, func(c Copy) bool { return c.Broken })):
			t.Fatalf("%s could serve both jobs:\n%s", sound.name, w)
		case len(w.holder().state.Tried) > 0 && !w.leftInFault:
			t.Fatalf("%s would not try %s again, though no host was in a FAULT that it could not see:\n%s", w.holder().name, w.holder().state.Tried, w)
		}
	})
}

// Whatever else goes on, a version that cannot serve never succeeds.
func TestABadVersionIsRevertedAmongOtherEvents(t *testing.T) {
	actions := map[string]func(*host){
		"move":         func(h *host) { h.request(h) },
		"clear":        func(h *host) { h.request(nil) },
		"crash b":      func(h *host) { h.tasks[h.jobs[1]].crash() },
		"bounce":       func(h *host) { h.setPlugin(false); h.setPlugin(true) },
		"nothing more": func(*host) {},
	}
	rapid.Check(t, func(t *rapid.T) {
		w := anyWorld(t)
		w.lag = byVariable
		a := w.jobs[0]
		a.update(rapid.SampledFrom([]behaviour{exitsAtOnce, exitsLater, hangs}).Draw(t, "version"), rapid.Permutation(w.hosts).Draw(t, "order")...)
		events := maps.Clone(actions)
		if a.behaves.hangs {
			delete(events, "crash b") // a hang is caught in time only on a host that is fit for the trial
		}
		play(t, w, events)
		w.run(4 * time.Minute)
		w.reset()
		if w.run(time.Minute); a.reverts != 1 || a.outage > 0 || len(w.moves) > 0 {
			t.Fatalf("it was reverted %d times, and has no answer for %s a minute:\n%s", a.reverts, a.outage, w)
		}
	})
}
