package share

// Advice is what the watcher knows about one VIP and the plugin cannot see. What
// it says of other hosts is 5 to 10 seconds old.
type Advice struct {
	// Ineligible means that this node is draining or marked ineligible.
	Ineligible bool `json:"ineligible,omitempty"`
	// OtherEligible means that another host is up and eligible, with a keepalived
	// that may take the VIP. FitPeers has the IDs of those that are fit as well.
	OtherEligible bool     `json:"other_eligible,omitempty"`
	FitPeers      []string `json:"fit_peers,omitempty"`
	// LastResort means that an ineligible host says it is fit, as it does while no eligible one is.
	LastResort bool `json:"last_resort,omitempty"`
	// Request is nil while the watcher cannot read the requests.
	Request *Request `json:"request,omitempty"`
}

// Request is the latest `move` or `move -clear`.
type Request struct {
	// Serial grows with each request for any VIP. It is 0 before the first.
	Serial uint64 `json:"serial"`
	// Target is empty after -clear, and for a request that is no longer new or was
	// made before the watcher started. Such a request ends an earlier one and starts nothing.
	Target Target `json:"target,omitempty"`
}

// Target says whom a Request names.
type Target string

// The targets.
const (
	ThisHost  Target = "this_host"
	OtherHost Target = "other_host"
)
