package inspect

import (
	"net/netip"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Status is the cluster on one screen. Its JSON only ever gains fields.
type Status struct {
	// OK is false when there are Problems.
	OK       bool        `json:"ok"`
	VIPs     []VIP       `json:"vips"`
	Jobs     []Placement `json:"jobs"`
	Leases   []Lease     `json:"leases"`
	Problems []string    `json:"problems"`
	Notes    []string    `json:"notes"`
	// ProblemCodes has a word for each of Problems, in the same order.
	ProblemCodes []string `json:"problem_codes"`
}

// VIPState sums up who holds a VIP.
type VIPState string

// The states of a VIP. The last three are problems.
const (
	Held       VIPState = "held"
	Moving     VIPState = "moving"
	NoHolder   VIPState = "no_holder"
	SplitBrain VIPState = "split_brain"
	StaleNode  VIPState = "stale_node"
)

// VIP is one VIP across the cluster.
type VIP struct {
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	State     VIPState     `json:"state"`
	Holders   []string     `json:"holders"`
	// Since is nil unless there is one holder. If SinceExact is false, that host may have held it for longer.
	Since        *time.Time  `json:"since"`
	SinceExact   bool        `json:"since_exact"`
	ConsulHolder string      `json:"consul_holder"`
	Candidates   []Candidate `json:"candidates"`
	// Detail is set when State is a problem.
	Detail   string   `json:"detail"`
	Failover Failover `json:"failover"`
	// LastMove is nil when no host has told of one.
	LastMove *Move `json:"last_move"`
	// Pinned is the node on which a `move` keeps it, or empty. Paused means that steering is, on some host.
	Pinned string `json:"pinned"`
	Paused bool   `json:"paused"`
}

// NodeState is what Nomad says of a candidate's node.
type NodeState string

// The states of a candidate.
const (
	NodeReady      NodeState = "ready"
	NodeIneligible NodeState = "ineligible"
	NodeDown       NodeState = "down"
	NodeOutside    NodeState = "not_in_nomad"
	NodeUnknown    NodeState = "unknown" // Nomad could not be read
)

// Candidate is a host that declares a VIP.
type Candidate struct {
	Node    string       `json:"node"`
	NodeID  string       `json:"node_id"`
	State   NodeState    `json:"state"`
	Held    bool         `json:"held"`
	Claimed bool         `json:"claimed"`
	Stale   bool         `json:"stale"`
	Watcher WatcherState `json:"watcher"`
	// Silent means that Nomad calls the node ready, but cannot reach it.
	Silent bool `json:"silent"`
	// Keepalived, Priority and Steering are what the host last reported. Steering is empty if it has no report.
	Keepalived vip.KeepalivedState `json:"keepalived"`
	Priority   int                 `json:"priority"`
	Steering   vip.SteeringState   `json:"steering"`
	// Readiness is empty for a holder. Obstacles say why it is not Prepared.
	Readiness Readiness `json:"readiness"`
	Obstacles []string  `json:"obstacles"`
}

// Placement is an allocation that follows, stands by or has a `run`, or the lack of one.
type Placement struct {
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Group     string `json:"group"`
	// Way is "follow", "standby" or "run".
	Way        string           `json:"way"`
	Node       string           `json:"node"`
	Allocation string           `json:"allocation"`
	State      verdict.Progress `json:"state"`
	Reason     verdict.Reason   `json:"reason"`
	// Detail is set when it is stuck.
	Detail string `json:"detail"`
}

// Status returns the view of `nomad-vip status`.
func (snap Snapshot) Status() Status {
	sums := snap.addUp()
	s := Status{VIPs: sums.vips, Leases: sums.leases, Jobs: []Placement{}, Problems: []string{}, Notes: []string{}, ProblemCodes: []string{}}
	for _, row := range sums.rows {
		s.Jobs = append(s.Jobs, row.Placement)
	}
	findings, _ := sums.check(inStatus)
	for _, f := range findings {
		if line := strings.TrimSuffix(f.Evidence+": "+f.Fix, ": "); f.Severity == remark {
			s.Notes = append(s.Notes, line)
		} else {
			s.Problems, s.ProblemCodes = append(s.Problems, line), append(s.ProblemCodes, f.Code)
		}
	}
	s.OK = len(s.Problems) == 0
	return s
}
