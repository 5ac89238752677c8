package vip

import (
	"net/netip"
	"slices"
	"time"
)

// Reason says why a VIP is or is not held.
type Reason string

// The reasons. An address that is on the host but does not count has one of
// the middle seven.
const (
	Held           Reason = "held"
	Orphaned       Reason = "orphaned"
	Tentative      Reason = "tentative"
	DADFailed      Reason = "dad_failed"
	NoCarrier      Reason = "no_carrier"
	LinkDown       Reason = "link_down"
	OtherInterface Reason = "other_interface"
	Loopback       Reason = "loopback"
	Absent         Reason = "absent"
)

// nearestFirst picks the reason to report when a VIP's addresses differ.
var nearestFirst = []Reason{Held, Orphaned, Tentative, DADFailed, NoCarrier, LinkDown, OtherInterface, Loopback, Absent}

// State is a VIP and what this host has of it.
type State struct {
	VIP
	Reason Reason
	// Link is where the address that decided Reason is; empty when absent.
	Link string
	// Since is when Held last changed, or was first read.
	Since time.Time
	// Gained tells a VIP that was seen to arrive from one that was already here.
	Gained bool
}

// Held reports whether the host holds the VIP.
func (s State) Held() bool { return s.Reason == Held }

// Summary is a State as `list -json` and /v1/vip/NAME give it.
type Summary struct {
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	Held      bool         `json:"held"`
	Reason    Reason       `json:"reason"`
	Interface string       `json:"interface"`
}

// Summary returns the state for users' scripts.
func (s State) Summary() Summary { return Summary{s.Name, s.Addresses, s.Held(), s.Reason, s.Link} }

// host is one full read of the kernel.
type host struct {
	links     map[int]link
	addresses map[netip.Addr][]address // one IP can exist several times
	// vrrp identifies keepalived's sockets. It is empty when none runs and
	// changes when keepalived reloads.
	vrrp string
}

type link struct {
	name                  string
	up, carrier, loopback bool
	parent, master        int // the links below and above it, or 0
}

type address struct {
	ip                                      netip.Addr
	link                                    int
	global, temporary, tentative, dadFailed bool
}

// evaluate is the definition of "holds".
func (h host) evaluate(v VIP) State {
	best := State{VIP: v, Reason: Absent}
	for _, ip := range v.Addresses {
		for _, addr := range h.addresses[ip] {
			reason := h.judge(v, addr)
			if slices.Index(nearestFirst, reason) < slices.Index(nearestFirst, best.Reason) {
				best.Reason, best.Link = reason, h.links[addr.link].name
			}
		}
	}
	return best
}

func (h host) judge(v VIP, addr address) Reason {
	l := h.links[addr.link]
	switch {
	case v.Interface == "" && l.loopback:
		return Loopback
	case v.Interface != "" && !h.standsOn(addr.link, v.Interface):
		return OtherInterface
	case !l.up:
		return LinkDown
	case !l.carrier:
		return NoCarrier
	case addr.dadFailed:
		return DADFailed
	case addr.tentative:
		return Tentative
	case v.RequireKeepalived && h.vrrp == "":
		return Orphaned
	}
	return Held
}

// standsOn reports whether a link is the named one, or a macvlan, VLAN, bridge
// or bond above it. It climbs from the named link, since going down would visit
// every port of a bridge.
func (h host) standsOn(index int, name string) bool {
	if h.links[index].name == name {
		return true
	}
	above := map[int]bool{}
	for found := -1; found < len(above) && !above[index]; {
		found = len(above)
		for i, l := range h.links {
			if l.name == name || above[l.parent] {
				above[i] = true
			}
			if above[i] && l.master != 0 {
				above[l.master] = true
			}
		}
	}
	return above[index]
}
