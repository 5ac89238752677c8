package report

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
)

// Status is the cluster on one screen. Its JSON only ever gains fields.
type Status struct {
	// OK is false when there are Problems.
	OK       bool        `json:"ok"`
	VIPs     []VIP       `json:"vips"`
	Jobs     []Placement `json:"jobs"`
	Problems []string    `json:"problems"`
	Notes    []string    `json:"notes"`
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
	// Detail is set for a problem.
	Detail string `json:"detail"`
}

// NodeState is a candidate's standing in Nomad.
type NodeState string

// The states of a candidate.
const (
	NodeReady      NodeState = "ready"
	NodeIneligible NodeState = "ineligible"
	NodeDown       NodeState = "down"
	NodeOutside    NodeState = "not_in_nomad"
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
}

// Placement is an allocation that follows or stands by, or the lack of one.
type Placement struct {
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Group     string `json:"group"`
	// Way is "follow" or "standby".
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
	s := Status{VIPs: []VIP{}, Jobs: c.placements(stakes), Problems: []string{}, Notes: []string{}}
	switch {
	case c.ConsulErr != nil:
		s.Notes = append(s.Notes, "this is by Nomad alone, which lags by up to 10 s. Consul was not read: "+c.ConsulErr.Error())
	case len(c.Records) == 0:
		s.Notes = append(s.Notes, "this is by Nomad alone, which lags by up to 10 s. Consul shows no keys under the prefix")
	}
	if c.JobsErr != nil {
		s.Notes = append(s.Notes, "jobs may be missing: "+c.JobsErr.Error())
	}
	if len(stakes) == 0 {
		s.Problems = append(s.Problems, "no node declares a VIP: run `nomad-vip doctor` on a host that runs keepalived")
	}
	for _, name := range slices.Sorted(maps.Keys(stakes)) {
		v := c.judgeVIP(name, stakes[name])
		s.VIPs = append(s.VIPs, v)
		if v.Detail != "" {
			s.Problems = append(s.Problems, "VIP "+v.Name+": "+v.Detail)
		}
		if note := c.keyNote(v); note != "" {
			s.Notes = append(s.Notes, note)
		}
	}
	for _, p := range s.Jobs {
		if problem := groupName(decide.JobID{Namespace: p.Namespace, Name: p.Job}, p.Group) + ": " + p.Detail; p.State == decide.Stuck {
			s.Problems = append(s.Problems, problem)
		}
	}
	s.Problems = slices.Compact(s.Problems)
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
