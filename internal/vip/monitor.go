package vip

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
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
)

var errEventsLost = errors.New("the kernel's event queue overflowed")

// Monitor keeps a Reading current.
type Monitor struct {
	Declared *latest.Value[Declaration]
	// Readings gets its first value after the first full read, then each change.
	Readings *latest.Value[Reading]
	Log      hclog.Logger
	// Earlier is what a previous process watched, so that it can linger.
	Earlier []VIP
	// OnRead, if set, is told the outcome of every read.
	OnRead func(error)

	tracker tracker
	current *Declaration
	retry   time.Duration
}

// Run watches the kernel until ctx ends. No error stops it.
func (m *Monitor) Run(ctx context.Context) {
	if _, err := m.Declared.Wait(ctx); err != nil {
		return
	}
	m.tracker.declared.VIPs = m.Earlier
	for ctx.Err() == nil {
		// Subscribe, then list: no change can fall between the two.
		events, err := subscribe()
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
		events.close()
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
	if declared != m.current {
		m.current = declared
		m.tracker.declare(*declared)
	}
	h, err := readHost(m.tracker.needsVRRP())
	if err != nil {
		m.fail(err)
		return triggers{after: m.retry, declared: redeclared}
	}
	m.retry = 0
	if m.OnRead != nil {
		m.OnRead(nil)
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
func (m *Monitor) await(ctx context.Context, events *subscription, on triggers) (time.Time, error) {
	due := time.Now().Add(on.after)
	timer := time.NewTimer(on.after)
	defer timer.Stop()
	var poll <-chan time.Time
	var probe *vrrpProbe
	if on.vrrp {
		probe = openVRRPProbe()
		defer probe.close()
		poll = beat(vrrpPoll)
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
			if probe.unchanged(m.tracker.vrrp) {
				poll = beat(vrrpPoll)
				continue
			}
			urgent = true
		case e, ok := <-events.addresses:
			open, urgent = ok, on.ips[toAddr(e.LinkAddress.IP)]
		case e, ok := <-events.links:
			open, urgent = ok, on.links[int(e.Index)]
		}
		switch {
		case !open:
			return time.Time{}, errEventsLost
		case urgent:
			// The read covers whatever else is queued by now.
			discard(events.addresses)
			discard(events.links)
			return time.Now(), nil
		case time.Until(due) > lazyDelay:
			due = time.Now().Add(lazyDelay)
			timer.Reset(lazyDelay)
		}
	}
}

// beat fires at the next multiple of period. Waking up is most of what a poll
// costs, and this way polls share it.
func beat(period time.Duration) <-chan time.Time {
	now := time.Now()
	return time.After(period - now.Sub(now.Truncate(period)))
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
	m.retry = min(max(2*m.retry, retryFirst), retryMost)
	if m.OnRead != nil {
		m.OnRead(err)
	}
	if last, _ := m.Readings.Get(); last != nil {
		unknown := *last
		unknown.Unknown = true
		m.publish(unknown)
	}
}

func (m *Monitor) publish(r Reading) {
	before := map[string]Reason{}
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

// ReadOnce returns one Reading, for commands that then exit.
func ReadOnce(vips []VIP) (*Reading, error) {
	var t tracker
	t.declare(Declaration{VIPs: vips})
	for giveUp := time.Now().Add(3 * time.Second); ; {
		wait := retryFirst
		h, err := readHost(t.needsVRRP())
		if err == nil {
			var r *Reading
			if r, wait = t.observe(h, time.Now()); r != nil {
				return r, nil
			}
		} else if time.Now().After(giveUp) {
			return nil, err
		}
		time.Sleep(wait)
	}
}
