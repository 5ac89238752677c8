package watcher

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// What the watcher depends on.
const (
	targetKernel = "kernel"
	targetConf   = "keepalived_conf"
	targetNomad  = "nomad"
	targetConsul = "consul"
)

// stalledAfter is how long a loop may go without a pass.
const stalledAfter = 3 * remote.Heartbeat

// health knows which calls are failing, and whether each loop still makes passes.
// Only a stalled loop makes the watcher unhealthy, because restarting the watcher
// would not mend Nomad or Consul.
type health struct {
	log     hclog.Logger
	metrics *metrics

	mu      sync.Mutex
	failing map[string]map[string]error // by target and call
	causes  map[string][]string         // by target, since it last worked
	beats   map[string]time.Time        // by loop
}

func newHealth(log hclog.Logger, m *metrics) *health {
	return &health{log: log, metrics: m, failing: map[string]map[string]error{}, causes: map[string][]string{}, beats: map[string]time.Time{}}
}

// targetHealth is the remote.Health of the loops that call one target.
type targetHealth struct {
	all    *health
	target string
}

func (h *health) of(target string) remote.Health { return targetHealth{h, target} }

func (t targetHealth) Beat(loop string)                 { t.all.beat(loop) }
func (t targetHealth) Reporter(call string) func(error) { return t.all.reporter(t.target, call) }
func (t targetHealth) Record(call string, err error)    { t.all.record(t.target, call, err) }

func (h *health) beat(loop string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.beats[loop] = time.Now()
}

// reporter returns a function that takes the outcome of each call of one kind.
// It logs a cause once, however many calls and retries fail for it.
func (h *health) reporter(target, call string) func(error) {
	return func(err error) {
		if errors.Is(err, context.Canceled) {
			return
		}
		switch isNew, recovered := h.record(target, call, err); {
		case isNew:
			h.log.Error("call failed; retrying", "target", target, "call", call, "error", hclog.Quote(err.Error()))
		case recovered:
			h.log.Info("calls succeed again", "target", target)
		}
	}
}

func (h *health) record(target, call string, err error) (isNew, recovered bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	failing := h.failing[target]
	if failing == nil {
		failing = map[string]error{}
		h.failing[target] = failing
	}
	if err == nil {
		recovered = len(failing) == 1 && failing[call] != nil
		if delete(failing, call); len(failing) == 0 {
			delete(h.causes, target)
		}
	} else {
		if isNew = !slices.Contains(h.causes[target], cause(err)); isNew {
			h.causes[target] = append(h.causes[target], cause(err))
		}
		failing[call] = err
	}
	h.metrics.noteCall(target, err != nil, len(failing) == 0)
	return isNew, recovered
}

// noteRead is told of each read of the kernel, one of which follows each change
// to the declaration. The monitor and the source do their own logging.
func (h *health) noteRead(declared vip.Declaration, err error) {
	h.beat("monitor")
	h.record(targetKernel, "read", err)
	if declared.Problem != "" {
		h.record(targetConf, "read", errors.New(declared.Problem))
	} else if declared.FromKeepalived() || h.report().Targets[targetConf] != "" {
		h.record(targetConf, "read", nil)
	}
}

// cause tells errors apart by what the operator must do. An outage is one
// cause, though its text differs from one retry to the next.
func cause(err error) string {
	if denied, ok := errors.AsType[*remote.Denied](err); ok {
		return denied.Error()
	}
	if errors.Is(err, errNoVIPs) {
		return err.Error()
	}
	return "unreachable"
}

// healthReport is the body of /v1/health.
type healthReport struct {
	Healthy bool     `json:"healthy"`
	Stalled []string `json:"stalled"`
	// Targets has "ok" or an error for each one in use.
	Targets map[string]string `json:"targets"`
}

func (h *health) report() healthReport {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := healthReport{Stalled: []string{}, Targets: map[string]string{}}
	for _, loop := range slices.Sorted(maps.Keys(h.beats)) {
		if time.Since(h.beats[loop]) > stalledAfter {
			r.Stalled = append(r.Stalled, loop)
		}
	}
	for target, failing := range h.failing {
		r.Targets[target] = "ok"
		if calls := slices.Sorted(maps.Keys(failing)); len(calls) > 0 {
			r.Targets[target] = failing[calls[0]].Error()
		}
	}
	r.Healthy = len(r.Stalled) == 0
	return r
}
