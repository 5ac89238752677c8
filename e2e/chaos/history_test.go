//go:build e2e || chaos

package chaos

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const (
	// reaction is how long after a change an act may still rest on the state
	// before it: the deadline of one call.
	reaction = 3 * time.Second
	// recording is how late the history may itself have seen a change.
	recording = time.Second
)

// A state is something that is true of a host for a time.
type state string

const (
	hasAddress  state = "has the address"
	partitioned state = "is cut off from VRRP"
	poweredOff  state = "is off"
	inFault     state = "is kept in FAULT"
	stopped     state = "has keepalived stopped"
	// While one of these three lasts, the address does not count.
	orphaned  state = "has no keepalived"
	linkDown  state = "has its link down"
	noCarrier state = "has no carrier"
)

var voiding = []state{orphaned, linkDown, noCarrier}

func frozen(program lab.Program) state { return state("has frozen " + program) }

// delaying are the states that hold messages up, to deliver them when they end.
var delaying = []state{
	linkDown, noCarrier,
	frozen(lab.Watcher), frozen(lab.Plugin), frozen(lab.NomadAgent), frozen(lab.ConsulAgent),
}

// span is a time in which a host was in a state. to is zero while it lasts.
type span struct {
	host     string
	state    state
	from, to time.Time
}

func (s span) overlaps(from, to time.Time) bool {
	return !s.from.After(to) && (s.to.IsZero() || !s.to.Before(from))
}

type entry struct {
	at   time.Time
	text string
}

// history is what really happened, learnt from the kernel and from the faults,
// and never from nomad-vip. It is safe for concurrent use.
type history struct {
	mu      sync.Mutex
	spans   []span
	entries []entry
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

func (h *history) set(host string, s state, on bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	open := slices.IndexFunc(h.spans, func(p span) bool { return p.host == host && p.state == s && p.to.IsZero() })
	switch {
	case on && open < 0:
		h.spans = append(h.spans, span{host: host, state: s, from: now})
	case !on && open >= 0:
		h.spans[open].to = now
	default:
		return
	}
	h.entries = append(h.entries, entry{now, fmt.Sprintf("%s %s: %t", host, s, on)})
}

// reset ends every state of a host that has lost power.
func (h *history) reset(host string) {
	for _, s := range slices.Concat([]state{hasAddress, partitioned, inFault, stopped, frozen(lab.Keepalived)}, voiding, delaying) {
		h.set(host, s, false)
	}
}

// during returns the spans of these states that overlap a time. "" is any host.
func (h *history) during(host string, from, to time.Time, states ...state) []span {
	h.mu.Lock()
	defer h.mu.Unlock()
	var found []span
	for _, s := range h.spans {
		if (host == "" || s.host == host) && slices.Contains(states, s.state) && s.overlaps(from, to) {
			found = append(found, s)
		}
	}
	return found
}

func (h *history) is(host string, states ...state) bool {
	now := time.Now()
	return len(h.during(host, now, now, states...)) > 0
}

func (h *history) holds(host string) bool {
	return host != "" && h.is(host, hasAddress) && !h.is(host, voiding...)
}

// earliest returns the oldest moment that an act at a time may rest on.
func (h *history) earliest(at time.Time) time.Time {
	from := at.Add(-reaction)
	for _, s := range h.during("", from, at, delaying...) {
		if sent := s.from.Add(-reaction); sent.Before(from) {
			from = sent
		}
	}
	return from
}

// was reports whether the host held the VIP, or with false lacked it, at any
// moment from one time until another.
func (h *history) was(host string, held bool, from, to time.Time) bool {
	to = to.Add(recording)
	voids := h.during(host, from, to, voiding...)
	addresses := h.during(host, from, to, hasAddress)
	throughout := func(s span) bool { return s.from.Before(from) && (s.to.IsZero() || s.to.After(to)) }
	if held {
		return len(addresses) > 0 && !slices.ContainsFunc(voids, throughout)
	}
	return len(voids) > 0 || !slices.ContainsFunc(addresses, throughout)
}

// changes counts the times since from that a host gained or lost the VIP.
func (h *history) changes(from time.Time) int {
	var n int
	for _, s := range h.during("", from, time.Now(), append(voiding, hasAddress)...) {
		for _, at := range []time.Time{s.from, s.to} {
			if at.After(from) {
				n++
			}
		}
	}
	return n
}

// record follows the VIP's address on a running host, until the function that
// it returns is called.
func (h *history) record(host *lab.Host) (func(), error) {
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
	h.set(host.Name, hasAddress, host.Has(lab.VIP))
	var reading sync.WaitGroup
	reading.Go(func() {
		for e := range events {
			if e.LinkAddress.IP.String() == lab.VIP {
				h.set(host.Name, hasAddress, e.NewAddr)
			}
		}
	})
	return func() { close(done); reading.Wait() }, nil
}
