package vip

import (
	"net/netip"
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

// State is a VIP and what this host has of it.
type State struct {
	VIP
	Reason Reason `json:"reason"`
	// Link is where the address that decided Reason is; empty when absent.
	Link string `json:"link,omitempty"`
	// LinkFault means that a link which its vrrp_instance tracks is down or missing.
	LinkFault bool `json:"link_fault,omitempty"`
	// Since is when Held last changed, or was first read.
	Since time.Time `json:"since"`
	// Gained tells a VIP that was seen to arrive from one that was already here.
	Gained bool `json:"gained,omitempty"`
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
