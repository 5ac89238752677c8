package watcher

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// stoppedHolder returns Consul after the watcher on n1 has been told to stop with these
// VIPs. That watcher had session-1, and handed its holder keys to session-2.
func stoppedHolder(t *testing.T, names ...string) (*fakeConsul, *holderkey.Store) {
	r, consul := newPublisher(t)
	var states []vip.State
	for _, name := range names {
		states = append(states, gaining(name))
	}
	r.read(states...)
	stop := r.start(r.publish)
	r.awaitMetric(fmt.Sprintf("nomad_vip_claims{vip=%q} 1", names[len(names)-1]))
	stop()
	return consul, r.Consul
}

func startPublisher(t *testing.T, store *holderkey.Store, node string, states ...vip.State) *rig {
	r := newRig(t, Config{Consul: store})
	r.identify("id-"+node, node)
	r.read(states...)
	r.start(r.publish)
	return r
}

func (c *fakeConsul) expect(t *testing.T, key, want string) {
	t.Helper()
	if got := c.get(key); !strings.HasSuffix(got, want) {
		t.Errorf("%s is %s, want %s", key, got, want)
	}
}

func (c *fakeConsul) expectNoGap(t *testing.T) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.deleted, func(key string) bool { return path.Base(key) == "holder" }); i >= 0 {
		t.Errorf("%s was absent for a time", c.deleted[i])
	}
}

const endHandover = "PUT /v1/session/destroy/session-2"

func TestHolderKeyOutlastsTheSessionOfAStoppedWatcher(t *testing.T) {
	consul, store := stoppedHolder(t, "web")
	consul.expect(t, "web/nodes/n1", "by session-1")
	consul.change(func() {
		for key, pair := range consul.keys {
			if pair.Flags != 1 { // later releases read this
				t.Errorf("%s has flags %d", key, pair.Flags)
			}
		}
	})
	consul.endSession("session-1")
	consul.expect(t, "web/holder", "n1 by session-2")

	startPublisher(t, store, "n1", holding("web"))
	consul.awaitCalls(t, endHandover, 1)
	consul.expect(t, "web/holder", "n1 by session-3")
	consul.expect(t, "web/nodes/n1", "by session-3")
	consul.expectNoGap(t)
}

func TestEveryHolderKeyIsHandedOverInOneSession(t *testing.T) {
	var names []string
	for i := range 256 {
		names = append(names, fmt.Sprintf("v%03d", i))
	}
	consul, _ := stoppedHolder(t, names...)
	for _, name := range names {
		consul.expect(t, name+"/holder", "n1 by session-2")
	}
}

func TestNewHolderReplacesTheKeysOfAStoppedWatcher(t *testing.T) {
	for name, arrive := range map[string]func(*testing.T, *holderkey.Store) *rig{
		"it gains the VIP": func(t *testing.T, store *holderkey.Store) *rig {
			r := startPublisher(t, store, "n2", absent("web"))
			r.awaitMetric(`nomad_vip_claims{vip="web"} 1`)
			r.read(gaining("web"))
			return r
		},
		"it gains the VIP before it has read the keys": func(t *testing.T, store *holderkey.Store) *rig {
			return startPublisher(t, store, "n2", gaining("web"))
		},
		"its watcher starts after the move": func(t *testing.T, store *holderkey.Store) *rig {
			return startPublisher(t, store, "n2", holding("web"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			consul, store := stoppedHolder(t, "web")
			r := arrive(t, store)
			consul.await(t, "web/holder", "n2 by session-3")
			consul.await(t, "web/nodes/n1", "absent")
			r.awaitMetric(`nomad_vip_claims{vip="web"} 1`)
			r.awaitMetric(`nomad_vip_conflicts_total{vip="web"} 0`)
			consul.expectNoGap(t)
		})
	}
}

func TestHandoverSessionEndsOnlyWithItsLastKey(t *testing.T) {
	consul, store := stoppedHolder(t, "moves", "stays", "vanishes")
	n2 := startPublisher(t, store, "n2", holding("moves"), absent("stays"), absent("vanishes"))
	n2.awaitMetric(`nomad_vip_claims{vip="moves"} 1`)
	consul.expect(t, "stays/holder", "n1 by session-2")
	consul.expectCalls(t, endHandover, 0)

	startPublisher(t, store, "n1", absent("moves"), holding("stays"), absent("vanishes"))
	consul.awaitCalls(t, endHandover, 1)
	consul.expect(t, "moves/holder", "n2 by session-3")
	consul.expect(t, "stays/holder", "n1 by session-4")
	consul.expect(t, "vanishes/holder", "absent")
}

func TestWatcherThatStopsAsTheVIPLeavesDeletesItsKeys(t *testing.T) {
	r, consul := newPublisher(t)
	r.read(holding("web"))
	stop := r.start(r.publish)
	r.awaitMetric(`nomad_vip_claims{vip="web"} 1`)
	var first atomic.Bool
	consul.inject("PUT /v1/txn", func(out http.ResponseWriter, req *http.Request) bool {
		return !first.Swap(true) && hangUntil(nil)(out, req)
	})
	r.read(absent("web"))
	consul.awaitOpen(t, "PUT /v1/txn", 1)
	stop()
	consul.expect(t, "web/holder", "absent")
	consul.expect(t, "web/nodes/n1", "absent")
	consul.expectCalls(t, "PUT /v1/session/create", 1)
}

func TestHandoverTakesNoKeyFromAQuickerWatcher(t *testing.T) {
	r, consul := newPublisher(t)
	r.read(holding("web"))
	stop := r.start(r.publish)
	r.awaitMetric(`nomad_vip_claims{vip="web"} 1`)
	consul.inject("PUT /v1/session/create", func(http.ResponseWriter, *http.Request) bool {
		consul.put("web/holder", "n2", "theirs")
		return false
	})
	stop()
	consul.expect(t, "web/holder", "n2 by theirs")
	consul.expectCalls(t, endHandover, 1)
}

func TestFailedHandoverLeavesTheKeysAsTheyWere(t *testing.T) {
	for call, failure := range map[string]fault{"GET": down, "PUT /v1/session/create": hangUntil(nil), "PUT /v1/txn": deny} {
		t.Run(call, func(t *testing.T) {
			r, consul := newPublisher(t)
			r.read(holding("web"))
			stop := r.start(r.publish)
			r.awaitMetric(`nomad_vip_claims{vip="web"} 1`)
			consul.inject(call, failure)
			stop()
			r.expectLoggedOnce("cannot hand the keys over")
			consul.expect(t, "web/holder", "n1 by session-1")
		})
	}
}

func TestDryRunHandsNothingOverAndEndsNoSession(t *testing.T) {
	consul, store := stoppedHolder(t, "web")
	writes := len(consul.called("PUT"))
	r := newRig(t, Config{Consul: store, NodeName: "n1", DryRun: true})
	r.read(holding("web"))
	stop := r.start(r.publish)
	r.awaitLog("reason=corrected")
	consul.put("web/holder", "n2", "theirs")
	consul.put("web/nodes/n2", "{}", "theirs")
	r.awaitMetric(`nomad_vip_claims{vip="web"} 1`)
	stop()
	consul.expectCalls(t, "PUT", writes)
}
