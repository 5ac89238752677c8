//go:build bench

// Package bench measures speed and size in the lab, each beside its baseline,
// and fails where a target is missed. `make bench` runs it; run nothing else
// meanwhile.
package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m.Run) }

// samples are timings in the order in which they were taken.
type samples []time.Duration

func (s samples) percentile(p float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p/100*float64(len(s))))-1]
}

func (s samples) median() time.Duration { return s.percentile(50) }

func (s samples) String() string {
	return fmt.Sprintf("p50 %s  p99 %s  n=%d", ms(s.median()), ms(s.percentile(99)), len(s))
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func ms(d time.Duration) string { return fmt.Sprintf("%7.1f ms", millis(d)) }

func row(what, result string) { fmt.Printf("  %-58s %s\n", what, result) }

// target prints a figure beside its limit, and fails if it is above that.
func target(t *testing.T, what string, got, limit float64, unit string) {
	t.Helper()
	verdict := "met"
	if got > limit {
		verdict = "MISSED"
		t.Fail()
	}
	row("target: "+what, fmt.Sprintf("%.3g%s, at most %.3g%s: %s", got, unit, limit, unit, verdict))
}

// arrivals knows when each address last came to each host.
type arrivals struct {
	mu sync.Mutex
	at map[[2]string]time.Time
}

func watchArrivals(l *lab.Lab) *arrivals {
	a := &arrivals{at: map[[2]string]time.Time{}}
	l.OnAddress(func(e lab.AddressEvent) {
		a.mu.Lock()
		defer a.mu.Unlock()
		// An address that is set again while it is there has not arrived.
		if key := [2]string{e.Host.Name, e.IP}; !e.Added {
			delete(a.at, key)
		} else if a.at[key].IsZero() {
			a.at[key] = e.At
		}
	})
	return a
}

func (a *arrivals) of(l *lab.Lab, h *lab.Host, ip string) (at time.Time) {
	l.Await("the arrival of "+ip, func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		at = a.at[[2]string{h.Name, ip}]
		return lab.Equal(at.IsZero(), false)
	})
	return at
}

// alternate calls move n times, with n2 as the first to gain the VIP.
func alternate(l *lab.Lab, n int, move func(from, to *lab.Host)) {
	for i := range n {
		move(l.Clients[i%2], l.Clients[1-i%2])
	}
}

// failOver starts a planned move, and does not wait for it.
func failOver(instance string, from, to *lab.Host) {
	to.SetFault(instance, false)
	// keepalived takes over promptly only once it has heard the master.
	time.Sleep(100 * time.Millisecond)
	from.SetFault(instance, true)
}

// cpuTime is how long a process's threads have run.
func cpuTime(l *lab.Lab, pid int) (sum time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	l.Must(err)
	for _, path := range threads {
		sum += time.Duration(number(l, path, ""))
	}
	return sum
}

// mebibytes reads VmRSS, or VmHWM for the peak.
func mebibytes(l *lab.Lab, pid int, field string) float64 {
	return number(l, fmt.Sprintf("/proc/%d/status", pid), field+":") / 1024
}

// number returns the first number after label in a file.
func number(l *lab.Lab, path, label string) float64 {
	data, err := os.ReadFile(path)
	l.Must(err)
	_, rest, _ := strings.Cut(string(data), label)
	n, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	l.Must(err)
	return n
}
