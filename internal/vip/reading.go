package vip

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Reading is the state of every watched VIP.
type Reading struct {
	States        []State      `json:"states"`
	HostAddresses []netip.Addr `json:"host_addresses,omitempty"`
	// Problem and Partial are the Declaration's.
	Problem string `json:"problem,omitempty"`
	Partial bool   `json:"partial,omitempty"`
	// Unknown means that the last read of the kernel failed or is slow. The rest is the
	// answer before it: it stands, but nothing may be started or stopped by it.
	Unknown bool `json:"unknown,omitempty"`
}

// Find returns the state of the VIP that has this name, or had it before a rename.
func (r *Reading) Find(name string) (State, bool) {
	for _, s := range r.States {
		if s.Name == name || slices.Contains(s.FormerNames, name) {
			return s, true
		}
	}
	return State{}, false
}

// VIPs returns the VIPs that were read.
func (r *Reading) VIPs() []VIP {
	vips := make([]VIP, len(r.States))
	for i, s := range r.States {
		vips[i] = s.VIP
	}
	return vips
}

// HeldNames returns the names of the VIPs that are held.
func (r *Reading) HeldNames() []string {
	var held []string
	for _, s := range r.States {
		if s.Held() {
			held = append(held, s.Name)
		}
	}
	return held
}

// Undeclared returns the error for a name that Find did not find.
func (r *Reading) Undeclared(name string) error {
	return fmt.Errorf("VIP %.200q is not declared: %s", name, r.Declared())
}

// Declared lists the declared names, for a message.
func (r *Reading) Declared() string {
	if len(r.States) == 0 {
		return "no VIP is declared"
	}
	names := make([]string, len(r.States))
	for i, s := range r.States {
		names[i] = s.Name
	}
	return "the declared names are " + Abridge(names)
}

// Abridge joins names for a one-line message.
func Abridge(names []string) string {
	const most = 16
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Reason says why a VIP is or is not held.
type Reason string

// The reasons. An address that is on the host but does not count has one of
// the middle seven, or is Absent if its prefix length is not keepalived's.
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

// State is a VIP and what this host has of it.
type State struct {
	VIP
	Reason Reason `json:"reason"`
	// Link is where the address that decided Reason is; empty when absent.
	Link string `json:"link,omitempty"`
	// OtherPrefixes are the copies on the VIP's link whose prefix length is not keepalived's.
	OtherPrefixes []netip.Prefix `json:"other_prefixes,omitempty"`
	// Elsewhere lists the addresses that have a copy on a link where they do not count.
	Elsewhere []netip.Addr `json:"elsewhere,omitempty"`
	// Awaits is Absent or Tentative if the VIP is reachable, but that keeps a program from binding its address Awaited.
	Awaits  Reason     `json:"awaits,omitempty"`
	Awaited netip.Addr `json:"awaited,omitzero"`
	// LinkFault means that a link which its vrrp_instance tracks is down or missing.
	LinkFault bool `json:"link_fault,omitempty"`
	// Since is when Held last changed, or was first read.
	Since time.Time `json:"since"`
	// Gained tells a VIP that was seen to arrive from one that was already here.
	Gained bool `json:"gained,omitempty"`
}

// Held reports whether the host holds the VIP.
func (s State) Held() bool { return s.Reason == Held }

// Reachable reports whether clients may come to this host for the VIP, which they also do for an orphan.
func (s State) Reachable() bool { return s.Held() || s.Reason == Orphaned }

// HasOwnCopy reports whether the host has one of the VIP's addresses in a form that does not move with the VIP.
func (s State) HasOwnCopy(ip netip.Addr) bool {
	return slices.Contains(s.Elsewhere, ip) || slices.ContainsFunc(s.OtherPrefixes, func(p netip.Prefix) bool { return p.Addr() == ip })
}

// Summary is a State as `list -json` and /v1/vip/NAME give it.
type Summary struct {
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	Held      bool         `json:"held"`
	Reason    Reason       `json:"reason"`
	Interface string       `json:"interface"`
	// OtherPrefixes is the State's.
	OtherPrefixes []netip.Prefix `json:"other_prefixes,omitempty"`
}

// Summary returns the state for users' scripts.
func (s State) Summary() Summary {
	return Summary{s.Name, s.Addresses, s.Held(), s.Reason, s.Link, s.OtherPrefixes}
}
