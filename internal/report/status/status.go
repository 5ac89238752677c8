// Package status judges a snapshot of the cluster for `nomad-vip status`: who holds
// each VIP, whether a failover would work, and where the jobs are. It does no I/O.
package status

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/report/page"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Status is the cluster on one screen. Its JSON only ever gains fields.
type Status struct {
	// OK is false when there are Problems.
	OK       bool        `json:"ok"`
	VIPs     []VIP       `json:"vips"`
	Jobs     []Placement `json:"jobs"`
	Problems []string    `json:"problems"`
	Notes    []string    `json:"notes"`
	// ProblemCodes has a word for each of Problems, in the same order.
	ProblemCodes []ProblemCode `json:"problem_codes"`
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
	Node    string                `json:"node"`
	NodeID  string                `json:"node_id"`
	State   NodeState             `json:"state"`
	Held    bool                  `json:"held"`
	Claimed bool                  `json:"claimed"`
	Stale   bool                  `json:"stale"`
	Watcher snapshot.WatcherState `json:"watcher"`
	// Silent means that Nomad calls the node ready, but cannot reach it.
	Silent bool `json:"silent"`
	// Keepalived, Priority and Steering are what the host last told the servers. Steering is empty if it told them nothing.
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

// Judge returns the status of a cluster.
func Judge(read snapshot.Cluster) Status {
	c := newCluster(read)
	s := Status{VIPs: []VIP{}, Problems: []string{}, Notes: []string{}, ProblemCodes: []ProblemCode{}}
	switch {
	case c.NomadErr != nil:
		s.problem(ProblemNomadUnread, "this is by Consul alone, so nothing is known of backups and jobs: "+c.NomadErr.Error())
	case len(c.byVIP) == 0:
		s.problem(ProblemNoVIPs, "no node declares a VIP: run `nomad-vip doctor` on a host that runs keepalived")
	}
	const byNomadAlone = "this is by Nomad alone, which lags by up to 10 s, and by more just after an outage of its servers. "
	switch {
	case c.ConsulErr != nil:
		s.Notes = append(s.Notes, byNomadAlone+"Consul was not read: "+c.ConsulErr.Error())
	case len(c.Records) == 0:
		s.Notes = append(s.Notes, byNomadAlone+"Consul shows no keys under the prefix")
	}
	if c.JobsErr != nil {
		s.Notes = append(s.Notes, "jobs may be missing: "+c.JobsErr.Error())
	}

	placed := c.placements()
	for _, name := range slices.Sorted(maps.Keys(c.byVIP)) {
		v := c.judgeVIP(name, c.byVIP[name])
		if other := c.heldUnderAnotherName(v); other != "" {
			v.Detail = "its address is held under the name " + other + ": give the vrrp_instance one name on every host, and reload keepalived"
		}
		if v.Detail != "" {
			s.problem(ProblemCode(v.State), "VIP "+name+": "+v.Detail)
		}
		v.LastMove = lastMove(c.byVIP[name])
		c.reportFlapping(&s, name, c.byVIP[name])
		c.judgeFailover(&s, &v, c.byVIP[name], placed)
		if note := c.holderKeyNote(v); note != "" {
			s.Notes = append(s.Notes, note)
		}
		s.VIPs = append(s.VIPs, v)
	}
	s.Jobs = make([]Placement, len(placed))
	for i, d := range placed {
		if s.Jobs[i] = d.Placement; d.State == verdict.Stuck {
			s.problem(ProblemCode(d.Reason), page.Group(d.group)+": "+d.Detail)
		}
	}
	c.reportLostNames(&s)
	c.reportNodes(&s)
	s.OK = len(s.Problems) == 0
	return s
}
