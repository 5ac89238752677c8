package report

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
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
	// Since is nil unless there is one holder. Unless SinceExact, that may have held it longer.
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

// NodeState is a candidate's standing in Nomad.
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
	// Keepalived, Priority and Steering are the host's last word. Steering is empty if it has given none.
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
	Way        string          `json:"way"`
	Node       string          `json:"node"`
	Allocation string          `json:"allocation"`
	State      decide.Progress `json:"state"`
	Reason     decide.Reason   `json:"reason"`
	// Detail is set when it is stuck.
	Detail string `json:"detail"`
}

// Judge returns the status of a cluster.
func Judge(c Cluster) Status {
	stakes := c.stakes()
	s := Status{VIPs: []VIP{}, Problems: []string{}, Notes: []string{}, ProblemCodes: []ProblemCode{}}
	switch {
	case c.NomadErr != nil:
		s.problem(ProblemNomadUnread, "this is by Consul alone, so nothing is known of backups and jobs: "+c.NomadErr.Error())
	case len(stakes) == 0:
		s.problem(ProblemNoVIPs, "no node declares a VIP: run `nomad-vip doctor` on a host that runs keepalived")
	}
	switch {
	case c.ConsulErr != nil:
		s.Notes = append(s.Notes, "this is by Nomad alone, which lags by up to 10 s. Consul was not read: "+c.ConsulErr.Error())
	case len(c.Records) == 0:
		s.Notes = append(s.Notes, "this is by Nomad alone, which lags by up to 10 s. Consul shows no keys under the prefix")
	}
	if c.JobsErr != nil {
		s.Notes = append(s.Notes, "jobs may be missing: "+c.JobsErr.Error())
	}

	placed := c.placements(stakes)
	for _, name := range slices.Sorted(maps.Keys(stakes)) {
		v := c.judgeVIP(name, stakes[name])
		if other := heldUnderAnotherName(v, stakes); other != "" {
			v.Detail = "its address is held under the name " + other + ": give the vrrp_instance one name on every host, and reload keepalived"
		}
		if v.Detail != "" {
			s.problem(ProblemCode(v.State), "VIP "+name+": "+v.Detail)
		}
		v.LastMove = lastMove(stakes[name])
		c.reportFlapping(&s, name, stakes[name])
		c.judgeFailover(&s, &v, stakes[name], placed)
		if note := c.keyNote(v); note != "" {
			s.Notes = append(s.Notes, note)
		}
		s.VIPs = append(s.VIPs, v)
	}
	s.Jobs = make([]Placement, len(placed))
	for i, d := range placed {
		if s.Jobs[i] = d.Placement; d.State == decide.Stuck {
			s.problem(ProblemCode(d.Reason), groupName(d.group.Job, d.Group)+": "+d.Detail)
		}
	}
	c.reportLostNames(&s, stakes)
	c.reportNodes(&s, stakes)
	s.OK = len(s.Problems) == 0
	return s
}

// jobName leaves out the default namespace.
func jobName(id decide.JobID) string {
	if id.Namespace == "default" {
		return id.Name
	}
	return id.Namespace + "/" + id.Name
}

// groupName leaves out a group that is named after its job.
func groupName(id decide.JobID, group string) string {
	if group == id.Name {
		return "job " + jobName(id)
	}
	return "job " + jobName(id) + ", group " + group
}
