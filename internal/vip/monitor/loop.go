package monitor

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"time"

	"github.com/nomadvip/nomad-vip/internal/backoff"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

const (
	// backstop is the longest time between two reads.
	backstop = 30 * time.Second
	// lazyDelay gathers the events that concern no VIP into one read.
	lazyDelay = time.Second
	// vrrpPoll plus orphanGrace is how long an orphan can count as held.
	vrrpPoll = 500 * time.Millisecond
	// A failed read is repeated after retryFirst, doubling up to retryMost.
	retryFirst = 10 * time.Millisecond
	retryMost  = 250 * time.Millisecond
	// readTimeout is how long a read may take before the last answer is in doubt.
	readTimeout = 500 * time.Millisecond
)

var errEventsLost = errors.New("the kernel's event queue overflowed")

// watchKernel keeps m.Readings current until ctx ends. No error stops it.
func (m *Monitor) watchKernel(ctx context.Context) {
	if _, err := m.Declared.Wait(ctx); err != nil {
		return
	}
	for ctx.Err() == nil {
		// Subscribe, then list: no change can fall between the two.
		events, err := kernel.Subscribe()
		if err != nil {
			m.fail(err)
			select {
			case <-ctx.Done():
			case <-time.After(m.retry):
			}
			continue
		}
		for at := time.Now(); err == nil; {
			at, err = m.await(ctx, events, m.read(at))
		}
		events.Close()
		m.Log.Debug("subscription ended", "cause", err)
	}
}

// triggers is what calls for the next read.
type triggers struct {
	after    time.Duration
	declared <-chan struct{}
	ips      map[netip.Addr]bool
	links    map[int]bool
	vrrp     bool
}

// read reads the whole state and publishes it if it is new. A change is dated
// at, the time of the event that woke the monitor.
func (m *Monitor) read(at time.Time) triggers {
	declared, redeclared := m.Declared.Get()
	m.tracker.declared = *declared
	returned := m.unknownIfSlow()
	h, err := kernel.Read(m.tracker.needsVRRP())
	returned()
	if err != nil {
		m.fail(err)
		return triggers{after: m.retry, declared: redeclared}
	}
	m.retry = 0
	if m.OnRead != nil {
		m.OnRead(m.tracker.declared, nil)
	}
	reading, again := m.tracker.observe(h, at)
	if reading != nil {
		m.publish(*reading)
	}
	next := triggers{after: backstop, declared: redeclared, vrrp: m.tracker.dependsOnVRRP()}
	next.ips, next.links = m.tracker.concerns(h)
	if again > 0 {
		next.after = again
	}
	return next
}

// await blocks until a read is due and returns when its cause arrived. After an
// error the subscription is of no more use.
func (m *Monitor) await(ctx context.Context, events *kernel.Subscription, on triggers) (time.Time, error) {
	due := time.Now().Add(on.after)
	timer := time.NewTimer(on.after)
	defer timer.Stop()
	var poll <-chan struct{}
	var probe *kernel.VRRPProbe
	if on.vrrp {
		probe = kernel.OpenVRRPProbe()
		defer probe.Close()
		events.Ticker.Start(vrrpPoll)
		defer events.Ticker.Stop()
		poll = events.Ticker.C
	}
	for {
		open, urgent := true, false
		select {
		case <-ctx.Done():
			return time.Time{}, ctx.Err()
		case <-timer.C:
			urgent = true
		case <-on.declared:
			urgent = true
		case <-poll:
			if now, err := probe.Read(m.tracker.vrrp); err == nil && now == m.tracker.vrrp {
				continue
			}
			urgent = true
		case e, ok := <-events.Addresses:
			open, urgent = ok, on.ips[kernel.ToAddr(e.LinkAddress.IP)]
		case e, ok := <-events.Links:
			open, urgent = ok, on.links[int(e.Index)]
		}
		switch {
		case !open:
			return time.Time{}, errEventsLost
		case urgent:
			// The read covers whatever else is queued by now.
			discard(events.Addresses)
			discard(events.Links)
			return time.Now(), nil
		case time.Until(due) > lazyDelay:
			due = time.Now().Add(lazyDelay)
			timer.Reset(lazyDelay)
		}
	}
}

func discard[T any](events chan T) {
	for range len(events) {
		<-events
	}
}

func (m *Monitor) fail(err error) {
	if m.retry == 0 {
		m.Log.Warn("cannot read the kernel; the last answer stands", "error", err)
	}
	m.retry = backoff.Next(m.retry, retryFirst, retryMost)
	if m.OnRead != nil {
		m.OnRead(m.tracker.declared, err)
	}
	m.markUnknown()
}

// unknownIfSlow marks the last answer as unknown unless returned is called in time. While addresses
// churn on a busy host, one read can take seconds, and no event is seen meanwhile. Nothing else
// may publish until returned has been called.
func (m *Monitor) unknownIfSlow() (returned func()) {
	marked := make(chan struct{})
	timer := time.AfterFunc(readTimeout, func() {
		defer close(marked)
		m.Log.Warn("reading the kernel is slow; the last answer stands")
		m.markUnknown()
	})
	return func() {
		if !timer.Stop() {
			<-marked
		}
	}
}

func (m *Monitor) markUnknown() {
	if last, _ := m.Readings.Get(); last != nil {
		unknown := *last
		unknown.Unknown = true
		m.publish(unknown)
	}
}

func (m *Monitor) publish(r vip.Reading) {
	before := map[string]vip.Reason{}
	if last, _ := m.Readings.Get(); last != nil {
		if reflect.DeepEqual(r, *last) {
			return
		}
		for _, s := range last.States {
			before[s.Name] = s.Reason
		}
	}
	m.Readings.Set(r)
	for _, s := range r.States {
		if s.Reason != before[s.Name] {
			m.Log.Info("vip changed", "vip", s.Name, "held", s.Held(), "reason", string(s.Reason), "interface", s.Link)
		}
	}
}
