package steering

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "200")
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
				t.Fatalf("%s stays in FAULT:\n%s", h.name, strings.Join(w.log, "\n"))
			}
		}
	}
}

func anyWorld(t *rapid.T) *world {
	return newWorld(rapid.IntRange(2, 3).Draw(t, "hosts"), rapid.Bool().Draw(t, "preempt"))
}

var restarts = map[string]func(*host){
	"kill the plugin": func(h *host) { h.setPlugin(false) }, "start the plugin": func(h *host) { h.setPlugin(true) },
	"kill the watcher": func(h *host) { h.setWatcher(false) }, "start the watcher": func(h *host) { h.setWatcher(true) },
}

func TestKillingThePluginOrTheWatcherMovesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := anyWorld(t)
		w.request(w.hosts[rapid.IntRange(0, len(w.hosts)-1).Draw(t, "chosen")])
		w.run(time.Minute)
		w.moves = nil
		play(t, w, restarts)
		if w.run(settle); len(w.moves) > 0 {
			t.Fatal(strings.Join(w.log, "\n"))
		}
	})
}

func TestAnyHistorySettlesOnAHostThatServes(t *testing.T) {
	actions := map[string]func(*host){
		"crash":            (*host).crash,
		"update":           func(h *host) { h.update(false) },
		"break":            func(h *host) { h.update(true) },
		"drain":            func(h *host) { h.eligible = false; h.adviseAll() },
		"end the drain":    func(h *host) { h.eligible = true; h.adviseAll() },
		"move":             func(h *host) { h.request(h) },
		"clear":            func(h *host) { h.request(nil) },
		"stop keepalived":  func(h *host) { h.setKeepalived(false) },
		"start keepalived": func(h *host) { h.setKeepalived(true) },
		"kill the plugin in its next handover": func(h *host) {
			h.onFault = func(faulted *host) { faulted.plugin, h.onFault = false, nil }
		},
	}
	maps.Copy(actions, restarts)
	rapid.Check(t, func(t *rapid.T) {
		w := anyWorld(t)
		play(t, w, actions)
		w.onFault = nil
		mended := rapid.Bool().Draw(t, "mended")
		for _, h := range w.hosts {
			if mended {
				h.setPlugin(true)
				h.setWatcher(true)
			}
		}
		w.run(settle)
		moves := len(w.moves)
		w.run(settle)

		holders := w.holders()
		couldServe := func(h *host) bool {
			return h.keepalived && h.eligible && h.state.Fitness == vip.SteeringFit && !h.crashes
		}
		switch {
		case len(w.moves) > moves:
			t.Fatalf("it does not settle:\n%s", strings.Join(w.log, "\n"))
		case slices.ContainsFunc(w.hosts, func(h *host) bool { return h.keepalived }) && len(holders) != 1:
			t.Fatalf("%d hosts hold it:\n%s", len(holders), strings.Join(w.log, "\n"))
		case mended && slices.ContainsFunc(w.hosts, couldServe) && (!holders[0].serving() || !holders[0].eligible):
			t.Fatalf("%s holds it, though another host could serve:\n%s", holders[0].name, strings.Join(w.log, "\n"))
		}
	})
}
