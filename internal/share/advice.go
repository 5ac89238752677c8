package share

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
)

// Advice is what the watcher has from the servers about one VIP.
type Advice struct {
	// Ineligible means that this node is draining or marked ineligible.
	Ineligible bool `json:"ineligible,omitempty"`
	Draining   bool `json:"draining,omitempty"`
	// Peers are the other hosts that could take the VIP. It is nil, not empty, if they are unknown.
	Peers []Peer `json:"peers"`
	// Request is nil while the watcher cannot read the requests.
	Request *Request `json:"request,omitempty"`
}

// Peer is a host that is up and has reported, and whose keepalived is not known to be stopped or in FAULT.
type Peer struct {
	ID       string `json:"id"`
	Eligible bool   `json:"eligible,omitempty"`
	Held     bool   `json:"held,omitempty"`
	// Arrived is when the VIP last came to it.
	Arrived time.Time `json:"arrived,omitzero"`
	hostreport.Fitness
}

// Request is the latest `move` or `move -clear`, and whether steering is paused.
type Request struct {
	// Serial grows with each request for any VIP. It is 0 before the first.
	Serial uint64 `json:"serial"`
	// Target is ThisHost only while the request is new, and not if it was made before the
	// watcher started. Any other request ends an earlier one and starts nothing here.
	Target string `json:"target,omitempty"`
	// PauseSerial is that of the latest `pause` or `resume`, and Paused says which it was.
	PauseSerial uint64 `json:"pause_serial,omitempty"`
	Paused      bool   `json:"paused,omitempty"`
}

// Merge returns the latest move and the latest pause of two names for one VIP, or of two VIPs in a sync group.
func (r Request) Merge(other Request) Request {
	if other.Serial > r.Serial {
		r.Serial, r.Target = other.Serial, other.Target
	}
	if other.PauseSerial > r.PauseSerial {
		r.PauseSerial, r.Paused = other.PauseSerial, other.Paused
	}
	return r
}

// ThisHost is the Target of a request that starts a move to this host.
const ThisHost = "this_host"

// Version is what the watcher knows of the job version that an allocation runs.
type Version struct {
	// Index is the Raft index at which it was registered, so it grows even through a purge.
	Index uint64 `json:"index"`
	// Deploying means that the allocation was made for an update, whose deployment has yet to call it healthy or not.
	Deploying bool `json:"deploying,omitempty"`
}
