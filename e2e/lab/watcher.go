package lab

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// WatcherURL is where a host's watcher listens.
const WatcherURL = "http://127.0.0.1:9476"

// AwaitWatcher waits until the host's watcher has read the kernel.
func (h *Host) AwaitWatcher() {
	h.lab.t.Helper()
	h.lab.Await("the watcher on "+h.Name, func() error {
		status, body, err := h.Get(WatcherURL + "/v1/metrics")
		return cmp.Or(err, Equal(status, http.StatusOK), Contains(body, "nomad_vip_reading_unknown 0"))
	})
}

// Metric returns the sum of the watcher's samples of a metric that have all of
// these labels, each written as name="value".
func (h *Host) Metric(name string, labels ...string) (float64, error) {
	_, body, err := h.Get(WatcherURL + "/v1/metrics")
	var sum float64
	for line := range strings.Lines(body) {
		rest, ok := strings.CutPrefix(strings.TrimSpace(line), name)
		if ok && strings.IndexAny(rest, "{ ") == 0 && Contains(rest, labels...) == nil {
			value, _ := strconv.ParseFloat(rest[strings.LastIndexByte(rest, ' ')+1:], 64)
			sum += value
		}
	}
	return sum, err
}

// AwaitReason waits until the host's watcher gives this reason for an allocation of the job.
func (h *Host) AwaitReason(job, reason string) {
	h.lab.t.Helper()
	h.lab.Await(fmt.Sprintf("%s to be %s on %s", job, reason, h.Name), func() error {
		n, err := h.Metric("nomad_vip_allocations", fmt.Sprintf("nomad_job=%q", job), fmt.Sprintf("reason=%q", reason))
		return cmp.Or(err, Equal(n > 0, true))
	})
}

// MustHaveActed fails unless the host's watcher has made exactly n stops and restarts.
func (h *Host) MustHaveActed(n int) {
	h.lab.t.Helper()
	got, err := h.Metric("nomad_vip_moves_total")
	h.lab.Must(err)
	if int(got) != n {
		h.lab.t.Fatal(fmt.Sprintf("the watcher on %s has acted %v times, want %d", h.Name, got, n))
	}
}
