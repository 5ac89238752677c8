//go:build e2e || chaos

package chaos

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// The states of a host that has a program frozen, or ended with a signal.
var (
	frozen = map[lab.Program]judge.State{
		lab.Keepalived: judge.KeepalivedFrozen, lab.Watcher: judge.WatcherFrozen, lab.Plugin: judge.PluginFrozen,
		lab.NomadAgent: judge.NomadFrozen, lab.ConsulAgent: judge.ConsulFrozen,
	}
	down   = map[lab.Program]judge.State{lab.Keepalived: judge.KeepalivedStopped, lab.NomadAgent: judge.NomadDown, lab.ConsulAgent: judge.ConsulDown}
	killed = map[lab.Program]judge.State{lab.Watcher: judge.WatcherKilled, lab.Plugin: judge.PluginKilled}
)

type entry struct {
	at   time.Time
	text string
}

// history is the record that the judge reads, and notes for the timeline. Its states are learnt
// from the kernel and from the faults, and never from nomad-vip. It is safe for concurrent use.
type history struct {
	mu      sync.Mutex
	record  judge.Record
	entries []entry
}

// add changes the record.
func (h *history) add(change func(*judge.Record)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.record)
}

// snapshot returns the record. Only its spans change in place, so only they are copied.
func (h *history) snapshot() *judge.Record {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.record
	r.Spans = slices.Clone(r.Spans)
	return &r
}

func (h *history) note(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.entries = append(h.entries, entry{time.Now(), fmt.Sprintf(format, args...)})
}

func (h *history) since(from time.Time) []entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.entries), func(e entry) bool { return e.at.Before(from) })
}

func (h *history) set(host string, s judge.State, on bool) { h.setAt(time.Now(), host, s, on) }

func (h *history) setAt(at time.Time, host string, s judge.State, on bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch open := h.open(host, s); {
	case on && open < 0:
		h.record.Spans = append(h.record.Spans, judge.Span{Host: host, State: s, From: at})
	case !on && open >= 0:
		h.record.Spans[open].To = at
	default:
		return
	}
	h.entries = append(h.entries, entry{at, fmt.Sprintf("%s %s: %t", host, s, on)})
}

// mark records a fault that is over at once. It comes before the act, so that no effect is older.
func (h *history) mark(host string, s judge.State) {
	h.note("%s %s", host, s)
	now := time.Now()
	h.add(func(r *judge.Record) { r.Spans = append(r.Spans, judge.Span{Host: host, State: s, From: now, To: now}) })
}

// repair records what the run has done as an operator or a service manager would.
func (h *history) repair(host string, cause judge.Allowance, detail string) {
	h.note("%s: %s: %s", host, cause, detail)
	h.add(func(r *judge.Record) {
		r.Repairs = append(r.Repairs, judge.Repair{Cause: cause, Host: host, At: time.Now(), Detail: detail})
	})
}

func (h *history) open(host string, states ...judge.State) int {
	return slices.IndexFunc(h.record.Spans, func(s judge.Span) bool {
		return s.To.IsZero() && s.Host == host && slices.Contains(states, s.State)
	})
}

// reset ends the states that a host loses with its power.
func (h *history) reset(host string) {
	for _, s := range h.snapshot().Spans {
		if s.Host == host && s.To.IsZero() && !slices.Contains([]judge.State{judge.PoweredOff, judge.Ineligible, judge.Draining, judge.InARPCache}, s.State) {
			h.set(host, s.State, false)
		}
	}
}

func (h *history) is(host string, states ...judge.State) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.open(host, states...) >= 0
}

func (h *history) holds(host string) bool {
	return h.is(host, judge.HasAddress) && !h.is(host, judge.Voiding...)
}

// follow records the VIP's address and the process of `run` on a running host, until the
// function that it returns is called.
func (h *history) follow(host *lab.Host) (func(), error) {
	namespace, err := host.Namespace()
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	events, done := make(chan netlink.AddrUpdate, 1024), make(chan struct{})
	// This buffer outlasts the storms that overflow nomad-vip's.
	options := netlink.AddrSubscribeOptions{Namespace: &namespace, ReceiveBufferSize: 256 << 20, ReceiveBufferForceSize: true}
	if err := netlink.AddrSubscribeWithOptions(events, done, options); err != nil {
		return nil, err
	}
	h.set(host.Name, judge.HasAddress, host.Has(lab.VIP))
	var reading sync.WaitGroup
	reading.Go(func() {
		for e := range events {
			if e.LinkAddress.IP.String() == lab.VIP {
				h.set(host.Name, judge.HasAddress, e.NewAddr)
			}
		}
	})
	var stops []func()
	for _, job := range judge.SteeredJobs {
		stops = append(stops, background(func(ctx context.Context) { h.followRun(ctx, host, job) }))
	}
	return func() { close(done); reading.Wait(); all(stops...)() }, nil
}

// followRun searches the host's processes only while it knows of no `run` that lives.
func (h *history) followRun(ctx context.Context, host *lab.Host, job string) {
	var pids []int
	commands := func() (lines string) {
		for _, pid := range pids {
			line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // empty once it has ended
			lines += string(line)
		}
		return lines
	}
	for ; ctx.Err() == nil; time.Sleep(2 * sampleEvery) {
		if commands() == "" {
			h.set(host.Name, judge.HasRun.Of(job), false)
			pids = host.MainPIDs(supervisor(job))
			found := commands()
			h.set(host.Name, judge.BadVersion.Of(job), strings.Contains(found, badMark))
			h.set(host.Name, judge.HangingVersion.Of(job), strings.Contains(found, hangs))
			h.set(host.Name, judge.HasRun.Of(job), found != "")
		}
	}
}
