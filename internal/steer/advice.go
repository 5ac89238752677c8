package steer

// Advice is what the watcher knows about one VIP and the plugin cannot see. What
// it says of other hosts is 5 to 10 seconds old.
type Advice struct {
	// Ineligible means that this node is draining or marked ineligible.
	Ineligible bool `json:"ineligible,omitempty"`
	// OtherCandidate means that another host's keepalived may take the VIP.
	// OtherEligible means that such a host is also up and eligible, and FitPeers
	// has the IDs of those that are fit as well.
	OtherCandidate bool     `json:"other_candidate,omitempty"`
	OtherEligible  bool     `json:"other_eligible,omitempty"`
	FitPeers       []string `json:"fit_peers,omitempty"`
	// Request is nil while the watcher cannot read the requests.
	Request *Request `json:"request,omitempty"`
}

// Request is the latest `move` or `move -clear`.
type Request struct {
	// Serial grows with each request for any VIP. It is 0 before the first.
	Serial uint64 `json:"serial"`
	// Target is empty after -clear, and for a request that was made before the
	// watcher started. Such a request ends an earlier one and starts nothing.
	Target Target `json:"target,omitempty"`
}

// Target says whom a Request names.
type Target string

// The targets.
const (
	ThisHost  Target = "this_host"
	OtherHost Target = "other_host"
)
