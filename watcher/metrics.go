package watcher

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

var (
	heldDesc = prometheus.NewDesc("nomad_vip_held",
		"1 if this host holds the VIP.", []string{"vip"}, nil)
	unknownDesc = prometheus.NewDesc("nomad_vip_reading_unknown",
		"1 while the kernel cannot be read.", nil, nil)
	claimsDesc = prometheus.NewDesc("nomad_vip_claims",
		"Nodes that claim the VIP in Consul.", []string{"vip"}, nil)
	allocationsDesc = prometheus.NewDesc("nomad_vip_allocations",
		"Allocations on this node that follow, stand by or use run.", []string{"namespace", "nomad_job", "reason", "progress"}, nil)
	primaryDesc = prometheus.NewDesc("nomad_vip_primary",
		"1 if this node's copy of a job with a lease holds that and is active.", []string{"namespace", "nomad_job", "task", "vip"}, nil)
)

// metrics are the counters, and a collector that works the gauges out at each
// scrape, so that none outlives its VIP or job.
type metrics struct {
	registry                                     *prometheus.Registry
	transitions, conflicts, moves, skips, errors *prometheus.CounterVec
	up                                           *prometheus.GaugeVec
	publishTime                                  prometheus.Histogram

	readings *latest.Value[vip.Reading]
	verdicts []*latest.Value[[]decision.Decision]
	// views is nil without a share task.
	views  *latest.Value[share.View]
	claims atomic.Pointer[map[string]int]
}

type allocationLabels struct {
	job    model.JobID
	reason verdict.Reason
}

func newMetrics(version string, readings *latest.Value[vip.Reading], verdicts ...*latest.Value[[]decision.Decision]) *metrics {
	m := &metrics{registry: prometheus.NewRegistry(), readings: readings, verdicts: verdicts}
	with := promauto.With(m.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m.transitions = counter("nomad_vip_transitions_total", "Arrivals and departures of the VIP.", "vip", "held")
	m.conflicts = counter("nomad_vip_conflicts_total", "Times that a second claim appeared while this host held the VIP.", "vip")
	m.moves = counter("nomad_vip_moves_total", "Stops and restarts that Nomad accepted.", "action", "reason")
	m.skips = counter("nomad_vip_skips_total", "Times that an allocation out of place was left alone for a new reason.", "reason")
	m.errors = counter("nomad_vip_errors_total", "Failed calls and reads.", "target")
	m.up = with.NewGaugeVec(prometheus.GaugeOpts{Name: "nomad_vip_target_up", Help: "1 while no call to the target is failing."}, []string{"target"})
	m.publishTime = with.NewHistogram(prometheus.HistogramOpts{
		Name: "nomad_vip_publish_duration_seconds", Help: "Time from the kernel's event to the holder key in Consul.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
	})
	with.NewGauge(prometheus.GaugeOpts{
		Name: "nomad_vip_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	m.registry.MustRegister(prometheus.CollectorFunc(m.collect), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	if reading, _ := m.readings.Get(); reading != nil {
		gauge(unknownDesc, oneIf(reading.Unknown))
		for _, s := range reading.States {
			gauge(heldDesc, oneIf(s.Held()), s.Name)
		}
	}
	if claims := m.claims.Load(); claims != nil {
		for name, n := range *claims {
			gauge(claimsDesc, float64(n), name)
		}
	}
	report := m.report()
	primaries := map[[4]string]bool{}
	for _, l := range report.Leases() {
		labels := [4]string{l.Namespace, l.Job, l.Task, l.VIP}
		primaries[labels] = primaries[labels] || l.LeaseState == hostreport.LeaseHeld && l.Serves()
	}
	for labels, active := range primaries {
		gauge(primaryDesc, oneIf(active), labels[:]...)
	}
	for l, n := range m.countAllocations(report) {
		progress := strings.ReplaceAll(string(l.reason.Progress()), " ", "_")
		gauge(allocationsDesc, float64(n), l.job.Namespace, l.job.Name, string(l.reason), progress)
	}
}

// report returns the host's, or an empty one if there is none to trust.
func (m *metrics) report() *hostreport.Report {
	if view, _ := cmp.Or(m.views, &latest.Value[share.View]{}).Get(); view != nil && !view.Reading.Unknown {
		if report, err := hostreport.Decode(string(view.Report)); err == nil {
			return report
		}
	}
	return &hostreport.Report{}
}

// countAllocations counts the watcher's verdicts. For an allocation whose `run` reports itself, it takes the report's.
func (m *metrics) countAllocations(report *hostreport.Report) map[allocationLabels]int {
	counts, counted := map[allocationLabels]int{}, map[string]bool{}
	for _, a := range report.Allocations {
		if counted[a.ID] = len(a.Runs) > 0 && !a.Ended; counted[a.ID] {
			counts[allocationLabels{a.GroupID().Job, a.Reason}]++
		}
	}
	for _, source := range m.verdicts {
		verdicts, _ := source.Get()
		for _, d := range *cmp.Or(verdicts, &[]decision.Decision{}) {
			if !counted[d.Allocation.ID] {
				counts[allocationLabels{d.Allocation.Group.Job, d.Reason}]++
			}
		}
	}
	return counts
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (m *metrics) noteCall(target string, failed, up bool) {
	m.errors.WithLabelValues(target).Add(oneIf(failed))
	m.up.WithLabelValues(target).Set(oneIf(up))
}

func (m *metrics) countMove(d decision.Decision) {
	m.moves.WithLabelValues(string(d.Action), string(d.Reason)).Inc()
}

func (m *metrics) countSkip(d decision.Decision) { m.skips.WithLabelValues(string(d.Reason)).Inc() }

func (m *metrics) timeGain(took time.Duration) { m.publishTime.Observe(took.Seconds()) }

func (m *metrics) setClaims(reading *vip.Reading, records map[string]holderkey.Record) {
	counts := map[string]int{}
	before := m.claims.Load()
	for _, s := range reading.States {
		counts[s.Name] = 0
		for _, claim := range records[s.Name].Claims {
			if !claim.HandedOver || !s.Held() { // the holder is about to replace it
				counts[s.Name]++
			}
		}
		isNew := before == nil || (*before)[s.Name] < 2
		m.conflicts.WithLabelValues(s.Name).Add(oneIf(s.Held() && counts[s.Name] > 1 && isNew))
	}
	m.claims.Store(&counts)
}

func (m *metrics) countTransitions(ctx context.Context) {
	var last map[string]vip.State
	for reading := range m.readings.All(ctx) {
		states := map[string]vip.State{}
		for _, s := range reading.States {
			before, known := last[s.Name]
			for _, held := range []bool{true, false} {
				// Since differs also after a change there and back that this loop missed.
				happened := known && !before.Since.Equal(s.Since) && (held == s.Held() || before.Held() == s.Held())
				m.transitions.WithLabelValues(s.Name, strconv.FormatBool(held)).Add(oneIf(happened))
			}
			states[s.Name] = s
		}
		last = states
	}
}
