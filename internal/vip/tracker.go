package vip

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

// orphanGrace is how long keepalived's sockets may be gone before its addresses
// stop counting. It closes and reopens them on a reload.
const orphanGrace = 400 * time.Millisecond

// tracker turns successive reads of the kernel into Readings. It holds all that
// depends on what came before, and does no I/O.
type tracker struct {
	declared Declaration
	retired  map[netip.Addr]retiredAddress
	last     map[string]State // nil before the first Reading
	vrrp     string
	// orphanedAt is when a held address was first seen without keepalived.
	orphanedAt time.Time
	own        hostAddresses
}

// retiredAddress has left the config file, but keepalived may not have reloaded
// and may yet bring it here.
type retiredAddress struct {
	owner VIP
	vrrp  string // the sockets of the last keepalived known to have it
}

// declare replaces the set of VIPs.
func (t *tracker) declare(d Declaration) {
	if t.retired == nil || !d.Linger {
		t.retired = map[netip.Addr]retiredAddress{}
	}
	if d.Linger {
		for _, v := range t.declared.VIPs {
			for _, ip := range v.Addresses {
				t.retired[ip] = retiredAddress{v, t.vrrp}
			}
		}
		for _, v := range d.VIPs {
			for _, ip := range v.Addresses {
				delete(t.retired, ip)
			}
		}
	}
	t.declared = d
}

// watched returns the declared VIPs plus the retired addresses that h has.
func (t *tracker) watched(h host) []VIP {
	vips := slices.Clone(t.declared.VIPs)
	for _, ip := range slices.SortedFunc(maps.Keys(t.retired), netip.Addr.Compare) {
		r := t.retired[ip]
		if len(h.addresses[ip]) == 0 {
			if h.vrrp == "" || h.vrrp != r.vrrp {
				delete(t.retired, ip) // no keepalived knows of it any more
			}
			continue
		}
		// The keepalived that runs now has kept it, and so may bring it back.
		t.retired[ip] = retiredAddress{r.owner, h.vrrp}
		i := slices.IndexFunc(vips, func(v VIP) bool { return v.Name == r.owner.Name })
		if i < 0 {
			r.owner.Addresses = nil
			i, vips = len(vips), append(vips, r.owner)
		}
		vips[i].Addresses = append(slices.Clip(vips[i].Addresses), ip)
	}
	return vips
}

// needsVRRP reports whether a read must look for keepalived.
func (t *tracker) needsVRRP() bool {
	return t.declared.Linger || slices.ContainsFunc(t.declared.VIPs, func(v VIP) bool { return v.RequireKeepalived })
}

// observe returns the Reading for h, or nil if there can be no answer yet, and
// how soon time alone could change it (0 for never).
func (t *tracker) observe(h host, now time.Time) (*Reading, time.Duration) {
	t.vrrp = h.vrrp
	r := &Reading{Problem: t.declared.Problem, Partial: t.declared.Partial}
	for _, v := range t.watched(h) {
		r.States = append(r.States, h.evaluate(v))
	}

	if !slices.ContainsFunc(r.States, func(s State) bool { return s.Reason == Orphaned }) {
		t.orphanedAt = time.Time{}
	} else if t.orphanedAt.IsZero() {
		t.orphanedAt = now
	}
	grace := max(t.orphanedAt.Add(orphanGrace).Sub(now), 0)
	if grace > 0 && t.last == nil {
		return nil, grace
	}

	states := make(map[string]State, len(r.States))
	for _, retired := range t.retired {
		// Though not listed while it is away, it is watched, and its return is a gain.
		states[retired.owner.Name] = State{Reason: Absent, Since: now}
	}
	for i := range r.States {
		s := &r.States[i]
		before, known := t.last[s.Name]
		if s.Reason == Orphaned && grace > 0 && before.Held() {
			s.Reason = Held
		}
		if known && before.Held() == s.Held() {
			s.Since, s.Gained = before.Since, before.Gained
		} else {
			s.Since, s.Gained = now, known && s.Held()
		}
		states[s.Name] = *s
	}
	t.last = states

	var again time.Duration
	r.HostAddresses, again = t.own.observe(h, r.States, now)
	if grace > 0 {
		again = grace
	}
	return r, again
}

// concerns returns the addresses and links whose events can change a State.
func (t *tracker) concerns(h host) (map[netip.Addr]bool, map[int]bool) {
	ips, links := map[netip.Addr]bool{}, map[int]bool{}
	for ip := range t.retired {
		ips[ip] = true
	}
	for _, v := range t.declared.VIPs {
		for _, ip := range v.Addresses {
			ips[ip] = true
		}
	}
	for ip := range ips {
		for _, addr := range h.addresses[ip] {
			links[addr.link] = true
		}
	}
	return ips, links
}

// dependsOnVRRP reports whether keepalived's coming or going would change a State.
func (t *tracker) dependsOnVRRP() bool {
	for _, s := range t.last {
		if s.RequireKeepalived && (s.Held() || s.Reason == Orphaned) {
			return true
		}
	}
	return false
}
