package watcher

import (
	"context"
	"flag"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestMain(m *testing.M) {
	// The clients take tokens and TLS settings from these.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "NOMAD_") || strings.HasPrefix(name, "CONSUL_") {
			_ = os.Unsetenv(name)
		}
	}
	_ = flag.Set("test.parallel", "16") // the tests mostly wait for retries
	os.Exit(m.Run())
}

// rig is a watcher whose readings the test sets and whose loops it starts.
type rig struct {
	*watcher
	t *testing.T

	mu  sync.Mutex
	log strings.Builder
}

func newRig(t *testing.T, config Config) *rig {
	r := &rig{t: t}
	config.Log = hclog.New(&hclog.LoggerOptions{Output: &r.log, Mutex: &r.mu, DisableTime: true})
	config.Version = "1.2.3"
	r.watcher = newWatcher(config, &latest.Value[vip.Reading]{})
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the watcher's log:\n" + r.logged())
		}
	})
	return r
}

// start runs a loop until the test ends or stop is called.
func (r *rig) start(loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// run is the whole of Run, on this host's kernel.
func (r *rig) run(ctx context.Context) {
	if err := Run(ctx, r.Config); err != nil {
		r.t.Error(err)
	}
}

// follow is the follower with the loop that feeds it.
func (r *rig) follow(ctx context.Context) {
	var reader sync.WaitGroup
	reader.Go(func() { r.nodeReader().Run(ctx, "id1") })
	r.follower().Run(ctx)
	reader.Wait()
}

func (r *rig) publish(ctx context.Context)   { r.publisher().Run(ctx) }
func (r *rig) writeMeta(ctx context.Context) { r.metaWriter().run(ctx) }

func (r *rig) read(states ...vip.State) { r.readings.Set(vip.Reading{States: states}) }

func absent(name string) vip.State {
	return vip.State{VIP: vip.VIP{Name: name, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.100")}}, Reason: vip.Absent}
}

// holding is a VIP that was here before the watcher was.
func holding(name string) vip.State {
	s := absent(name)
	s.Reason, s.Link, s.Since = vip.Held, "eth0", time.Now()
	return s
}

func gaining(name string) vip.State {
	s := holding(name)
	s.Gained = true
	return s
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) awaitLog(want string) {
	r.t.Helper()
	awaitText(r.t, "the log", r.logged, want)
}

func (r *rig) request(method, path string) *httptest.ResponseRecorder {
	out := httptest.NewRecorder()
	routes(r.readings, r.health, r.metrics).ServeHTTP(out, httptest.NewRequest(method, path, nil))
	return out
}

func (r *rig) awaitMetric(line string) {
	r.t.Helper()
	awaitText(r.t, "the metrics", func() string { return r.request(http.MethodGet, "/v1/metrics").Body.String() }, line+"\n")
}

// awaitText waits until what get returns contains want.
func awaitText(t *testing.T, what string, get func() string, want string) {
	t.Helper()
	if !soon(func() bool { return strings.Contains(get(), want) }) {
		t.Fatalf("%s: want %q in:\n%s", what, want, get())
	}
}

func (a *agent) awaitCalls(t *testing.T, prefix string, count int) {
	t.Helper()
	if !soon(func() bool { return len(a.called(prefix)) >= count }) {
		t.Fatalf("want %d of %q in %q", count, prefix, a.called(""))
	}
}

// soon gives up before the heartbeat, so that a loop that misses its wake-up fails.
func soon(condition func() bool) bool {
	for giveUp := time.Now().Add(remote.Heartbeat * 2 / 3); !condition(); time.Sleep(40 * time.Millisecond) {
		if time.Now().After(giveUp) {
			return false
		}
	}
	return true
}

func (a *agent) expectCalls(t *testing.T, prefix string, count int) {
	t.Helper()
	if got := a.called(prefix); len(got) != count {
		t.Errorf("want %d of %q, got %q", count, prefix, got)
	}
}

func (r *rig) expectLoggedOnce(text string) {
	r.t.Helper()
	if n := strings.Count(r.logged(), text); n != 1 {
		r.t.Errorf("%q is logged %d times, want once", text, n)
	}
}
