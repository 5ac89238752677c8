package monitor

import (
	"net/netip"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// In a reload keepalived closes its sockets, changes the addresses and opens new
// sockets. A VIP that was held stays held meanwhile. A gain is never delayed.
const (
	// orphanGrace is how long that may take, and so how long the addresses of a
	// dead keepalived go on counting.
	orphanGrace = 400 * time.Millisecond
	// reloadGrace is how long the source then has to say what was loaded.
	reloadGrace = 2 * time.Second
)

// tracker turns successive reads of the kernel into Readings. It holds all that
// depends on what came before, and does no I/O.
type tracker struct {
	declared vip.Declaration
	last     map[string]vip.State // nil before the first Reading
	// vrrp is keepalived's sockets at the last read, and vrrpSince when they were first seen.
	vrrp      string
	vrrpSince time.Time
	own       hostAddresses
}

// needsVRRP reports whether a read must look for keepalived.
func (t *tracker) needsVRRP() bool {
	return t.declared.FromKeepalived() || slices.ContainsFunc(t.declared.VIPs, func(v vip.VIP) bool { return v.RequireKeepalived })
}

// grace returns how much longer keepalived may be in the middle of a reload.
func (t *tracker) grace(now time.Time) time.Duration {
	limit := orphanGrace
	if t.declared.FromKeepalived() && t.vrrp != "" && t.vrrp != t.declared.LoadedBy {
		limit = reloadGrace
	}
	return max(t.vrrpSince.Add(limit).Sub(now), 0)
}

// observe returns the Reading for h, or nil if there can be no answer yet, and
// how soon time alone could change it (0 for never).
func (t *tracker) observe(h kernel.Host, now time.Time) (*vip.Reading, time.Duration) {
	if h.VRRP != t.vrrp && t.last != nil || h.VRRP == "" && t.vrrpSince.IsZero() {
		t.vrrpSince = now
	}
	t.vrrp = h.VRRP
	grace, excused := t.grace(now), false

	r := &vip.Reading{Problem: t.declared.Problem, Partial: t.declared.Partial}
	states := make(map[string]vip.State, len(t.declared.VIPs))
	for _, v := range t.declared.VIPs {
		s := evaluate(h, v)
		before, known := t.before(v)
		mayBeReload := grace > 0 && (s.Reason == vip.Orphaned || !s.Held() && t.declared.FromKeepalived())
		switch {
		case mayBeReload && before.Held():
			s.Reason, s.Link, excused = vip.Held, before.Link, true
		case mayBeReload && s.Reason == vip.Orphaned && t.last == nil:
			return nil, grace
		}
		if known && before.Held() == s.Held() {
			s.Since, s.Gained = before.Since, before.Gained
		} else {
			s.Since, s.Gained = now, known && s.Held()
		}
		r.States, states[s.Name] = append(r.States, s), s
	}
	t.last = states

	var again time.Duration
	r.HostAddresses, again = t.own.observe(h, r.States, now)
	if excused {
		again = grace
	}
	return r, again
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
