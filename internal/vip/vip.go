// Package vip has the values that every part shares: a VIP, the set of VIPs that
// a host declares, and a Reading of which ones it holds. It does no I/O.
//
// The packages below it have one job each. source finds out which VIPs are
// declared, kernel reads addresses, and monitor turns both into Readings. saved
// keeps the declared set for the next process, and attribute is the form in
// which Nomad carries a Reading.
package vip

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
)

// VIP is a named group of addresses that move together.
type VIP struct {
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	// Interface, when set, narrows the VIP to that link and those stacked on it.
	Interface string `json:"interface,omitempty"`
	// Links replaces Interface for the addresses that keepalived puts elsewhere.
	Links map[netip.Addr]string `json:"links,omitempty"`
	// Placement narrows a VIP from keepalived's config to the copies of its addresses that keepalived adds.
	keepalived.Placement
	// IgnoredPrefixes are copies that are known to be the host's own. Node attributes carry
	// these instead of Prefixes, since they lag too far to follow an edit of a prefix length.
	IgnoredPrefixes []netip.Prefix `json:"ignored_prefixes,omitempty"`
	// RequireKeepalived discounts addresses while no keepalived runs.
	RequireKeepalived bool `json:"require_keepalived,omitempty"`
	// FormerNames are those that its vrrp_instance had before it was renamed.
	FormerNames []string `json:"former_names,omitempty"`
	// Instance is its vrrp_instance, or nil for a VIP that is only listed.
	Instance *keepalived.Instance `json:"instance,omitempty"`
}

// LinkFor returns the link on which an address counts, or "" for any but loopback.
func (v VIP) LinkFor(ip netip.Addr) string {
	if link, ok := v.Links[ip]; ok {
		return link
	}
	return v.Interface
}

// AllowsPrefix reports whether an address counts with this prefix length.
func (v VIP) AllowsPrefix(p netip.Prefix) bool {
	if slices.ContainsFunc(v.Prefixes, func(own netip.Prefix) bool { return own.Addr() == p.Addr() }) {
		return slices.Contains(v.Prefixes, p)
	}
	return !slices.Contains(v.IgnoredPrefixes, p)
}

// Overlaps reports whether two VIPs, perhaps of two hosts, have an address in common.
func (v VIP) Overlaps(other VIP) bool {
	return slices.ContainsFunc(v.Addresses, func(ip netip.Addr) bool { return slices.Contains(other.Addresses, ip) })
}

// WellFormed checks a VIP that comes from another process.
func (v VIP) WellFormed() bool {
	return v.Name == CleanName(v.Name) && len(v.Addresses) > 0 && !slices.Contains(v.Addresses, netip.Addr{})
}

// Declaration is the set of VIPs to watch.
type Declaration struct {
	VIPs []VIP `json:"vips"`
	// Problem says why the source cannot be read. VIPs is then the last good set.
	Problem string `json:"problem,omitempty"`
	// Partial means that there has been no good set yet, so VIPs may lack some.
	Partial bool `json:"partial,omitempty"`
	// Origin describes the settings of a set that comes from keepalived's config.
	// It is empty for any other set.
	Origin string `json:"origin,omitempty"`
	// LoadedBy names the VRRP sockets of the keepalived that runs this set. A
	// reload opens new ones, and the set is then out of date until it is read again.
	LoadedBy string `json:"loaded_by,omitempty"`
}

// FromKeepalived reports whether a reload of keepalived can change the set.
func (d Declaration) FromKeepalived() bool { return d.Origin != "" }

// JoinAddresses writes addresses or prefixes as attributes list them: with commas between.
func JoinAddresses[A netip.Addr | netip.Prefix](addrs []A) string {
	texts := make([]string, len(addrs))
	for i, addr := range addrs {
		texts[i] = fmt.Sprint(addr)
	}
	return strings.Join(texts, ",")
}
