package monitor

import (
	"net/netip"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// nearestFirst picks the reason to report when a VIP's addresses differ.
var nearestFirst = []vip.Reason{vip.Held, vip.Orphaned, vip.Tentative, vip.DADFailed, vip.NoCarrier, vip.LinkDown, vip.OtherInterface, vip.Loopback, vip.Absent}

// evaluate is the definition of "holds".
func evaluate(h kernel.Host, v vip.VIP) vip.State {
	best := vip.State{VIP: v, Reason: vip.Absent}
	for _, ip := range v.Addresses {
		for _, addr := range h.Addresses[ip] {
			reason := judge(h, v, addr)
			switch reason {
			case vip.Absent:
				best.OtherPrefixes = append(best.OtherPrefixes, addr.Prefix())
			case vip.Loopback, vip.OtherInterface:
				best.Elsewhere = append(best.Elsewhere, ip)
			default:
			}
			if slices.Index(nearestFirst, reason) < slices.Index(nearestFirst, best.Reason) {
				best.Reason, best.Link = reason, h.Links[addr.Link].Name
			}
		}
	}
	if best.Reachable() {
		best.Awaits, best.Awaited = unbindable(h, v)
	}
	if v.Instance != nil {
		best.LinkFault = slices.ContainsFunc(v.Instance.TrackedLinks, func(name string) bool { return !linkWorks(h, name) })
	}
	return best
}

// unbindable returns the last of a VIP's addresses that is tentative, or else the last that is absent, and which it is.
func unbindable(h kernel.Host, v vip.VIP) (why vip.Reason, last netip.Addr) {
	for _, ip := range v.Addresses {
		switch copies := h.Addresses[ip]; {
		case slices.ContainsFunc(copies, func(a kernel.Address) bool { return !a.Tentative || a.DADFailed }):
		case len(copies) > 0:
			why, last = vip.Tentative, ip
		case why != vip.Tentative:
			why, last = vip.Absent, ip
		}
	}
	return why, last
}

func linkWorks(h kernel.Host, name string) bool {
	for _, l := range h.Links {
		if l.Called(name) {
			return l.Up && l.Carrier
		}
	}
	return false
}

// judge says whether one copy of an address counts. It is Absent if it has another
// prefix length than keepalived's, since the copy that keepalived adds is then not this one.
func judge(h kernel.Host, v vip.VIP, addr kernel.Address) vip.Reason {
	l, wanted := h.Links[addr.Link], v.LinkFor(addr.IP)
	switch {
	case wanted == "" && l.Loopback:
		return vip.Loopback
	case wanted != "" && !onItsLink(h, v, addr):
		return vip.OtherInterface
	case !v.AllowsPrefix(addr.Prefix()):
		return vip.Absent
	case !l.Up:
		return vip.LinkDown
	case !l.Carrier:
		return vip.NoCarrier
	case addr.DADFailed:
		return vip.DADFailed
	case addr.Tentative:
		return vip.Tentative
	case v.RequireKeepalived && h.VRRP == "":
		return vip.Orphaned
	}
	return vip.Held
}

// onItsLink reports whether a copy is on a link where the VIP's address belongs.
func onItsLink(h kernel.Host, v vip.VIP, addr kernel.Address) bool {
	l, wanted := h.Links[addr.Link], v.LinkFor(addr.IP)
	switch {
	case !v.ExactLink:
		return standsOn(h, addr.Link, wanted)
	case !l.Called(wanted):
		return v.VMAC != 0 && l.VMAC == v.VMAC && standsOn(h, addr.Link, wanted)
	case v.VMAC != 0 && addr.IP.IsLinkLocalUnicast() && v.Links[addr.IP] == "" && addr.IP.Is6() == v.Addresses[0].Is6():
		// The link below a VMAC may have the same link-local address for another instance.
		// keepalived uses that link only for addresses of the other family, or if it made no VMAC.
		return !hasVMAC(h, addr, v.VMAC)
	}
	return true
}

// hasVMAC reports whether a VMAC of the address's family stands on its link.
func hasVMAC(h kernel.Host, addr kernel.Address, routerID int) bool {
	for _, l := range h.Links {
		if l.Parent == addr.Link && l.VMAC == routerID && l.VMACIs6 == addr.IP.Is6() {
			return true
		}
	}
	return false
}

// standsOn reports whether a link is the named one, or a macvlan, VLAN, bridge
// or bond above it. It climbs from the named link, since going down would visit
// every port of a bridge.
func standsOn(h kernel.Host, index int, name string) bool {
	if h.Links[index].Called(name) {
		return true
	}
	above := map[int]bool{}
	for found := -1; found < len(above) && !above[index]; {
		found = len(above)
		for i, l := range h.Links {
			if l.Called(name) || above[l.Parent] {
				above[i] = true
			}
			if above[i] && l.Master != 0 {
				above[l.Master] = true
			}
		}
	}
	return above[index]
}
