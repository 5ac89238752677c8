package monitor

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// In a reload keepalived removes the old addresses, adds the new ones, closes its
// sockets and opens others. A VIP that was held stays held meanwhile. A gain is
// never delayed, and neither is a loss that no edit can explain.
const (
	// orphanGrace is how long that may take, and so how long the addresses of a
	// dead keepalived go on counting.
	orphanGrace = 400 * time.Millisecond
	// reloadGrace is how long the source has to say what was loaded.
	reloadGrace = 2 * time.Second
)

// tracker turns successive reads of the kernel into Readings. It holds all that
// depends on what came before.
type tracker struct {
	declared vip.Declaration
	doubter  Doubter              // may be nil
	last     map[string]vip.State // nil before the first Reading
	vrrp     string
	// excusedSince has the VIPs that may only be in the middle of a reload.
	excusedSince map[string]time.Time
	own          hostAddresses
}

// needsVRRP reports whether a read must look for keepalived.
func (t *tracker) needsVRRP() bool {
	return t.declared.FromKeepalived() || slices.ContainsFunc(t.declared.VIPs, func(v vip.VIP) bool { return v.RequireKeepalived })
}

// grace returns how long a VIP that was held may be as s has it, and still count as held.
func (t *tracker) grace(s vip.State) time.Duration {
	switch {
	case s.Held():
		return 0
	case s.Reason == vip.Orphaned:
		return orphanGrace
	case t.doubter == nil || !t.doubter.Doubts(s.VIP):
		return 0
	case t.vrrp != "" && t.vrrp != t.declared.LoadedBy:
		return reloadGrace
	}
	return orphanGrace
}

// observe returns the Reading for h, or nil if there can be no answer yet, and
// how soon time alone could change it (0 for never).
func (t *tracker) observe(h kernel.Host, now time.Time) (*vip.Reading, time.Duration) {
	t.vrrp = h.VRRP
	r := &vip.Reading{Problem: t.declared.Problem, Partial: t.declared.Partial}
	states, excusedSince := make(map[string]vip.State, len(t.declared.VIPs)), map[string]time.Time{}
	var again time.Duration
	for _, v := range t.declared.VIPs {
		s := evaluate(h, v)
		before, known := t.before(v)
		if before.Held() || t.last == nil && s.Reason == vip.Orphaned {
			since := cmp.Or(t.excusedSince[v.Name], now)
			if left := since.Add(t.grace(s)).Sub(now); left > 0 {
				s.Reason, s.Link, excusedSince[v.Name], again = vip.Held, before.Link, since, sooner(again, left)
				s.OtherPrefixes = before.OtherPrefixes // a new one may be what keepalived has just loaded
			}
		}
		if known && before.Held() == s.Held() {
			s.Since, s.Gained = before.Since, before.Gained
		} else {
			s.Since, s.Gained = now, known && s.Held()
		}
		r.States, states[s.Name] = append(r.States, s), s
	}
	if t.excusedSince = excusedSince; t.last == nil && again > 0 {
		return nil, again // nothing says whether these were held before
	}
	t.last = states

	var stable time.Duration
	r.HostAddresses, stable = t.own.observe(h, r.States, now)
	return r, sooner(again, stable)
}

// sooner returns the shorter of two waits, where 0 is for never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// before returns the VIP's state at the last read, under whichever name it had.
func (t *tracker) before(v vip.VIP) (vip.State, bool) {
	for _, name := range append([]string{v.Name}, v.FormerNames...) {
		if s, ok := t.last[name]; ok {
			return s, true
		}
	}
	return vip.State{}, false
}

// concerns returns the addresses and links whose events can change a State.
func (t *tracker) concerns(h kernel.Host) (map[netip.Addr]bool, map[int]bool) {
	ips, links := map[netip.Addr]bool{}, map[int]bool{}
	for _, v := range t.declared.VIPs {
		for _, ip := range v.Addresses {
			ips[ip] = true
			for _, addr := range h.Addresses[ip] {
				links[addr.Link] = true
			}
		}
	}
	return ips, links
}

// dependsOnVRRP reports whether keepalived's coming or going would change a State.
func (t *tracker) dependsOnVRRP() bool {
	for _, s := range t.last {
		if s.RequireKeepalived && (s.Held() || s.Reason == vip.Orphaned) {
			return true
		}
	}
	return false
}
