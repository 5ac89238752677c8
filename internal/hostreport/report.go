// Package hostreport is what a host says about itself: how it stands with each VIP,
// and how each allocation there does. It does no I/O.
//
// The plugin makes the report (package collect) and publishes it as a node attribute,
// which reaches the servers in 5 to 10 s. The watcher copies it to a Nomad variable
// (package relay), which takes milliseconds. A reader takes the newer of the two.
package hostreport

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Report is one host's word. Its times are by that host's clock.
type Report struct {
	Format int `json:"format"`
	// Boot is the kernel's boot ID. Serial grows with each change during one boot.
	Boot   string `json:"boot"`
	Serial int64  `json:"serial"`
	// Size is set, and all below it left out, when the whole would be over the limit.
	Size int `json:"size,omitempty"`
	// Silent is set, and all below it left out, by a watcher that no longer hears from the plugin.
	Silent bool `json:"silent,omitempty"`

	VIPs        map[string]VIP `json:"vips,omitempty"`
	Allocations []Allocation   `json:"allocations,omitempty"`
	// Watched means that a watcher tells the plugin its verdicts, and Advised that it also tells of the other hosts.
	Watched bool `json:"watched,omitempty"`
	Advised bool `json:"advised,omitempty"`
	// LacksRule is the ACL rule without which the watcher cannot write the variable.
	LacksRule string `json:"lacks_rule,omitempty"`
}

// VIP is how the host stands with one VIP.
type VIP struct {
	Held bool `json:"held"`
	// Since is when Held last changed or, if the host has not seen it change, was first read.
	Since time.Time `json:"since"`
	vip.Standing
	Fitness Fitness `json:"fitness,omitzero"`
}

// Allocation is an allocation that uses a VIP.
type Allocation struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Group     string `json:"group"`
	// Version is the job's. Only a watcher knows it.
	Version *uint64 `json:"version,omitempty"`

	Reason verdict.Reason `json:"reason,omitempty"`
	// Detail names what a follower lacks on the node that it should go to.
	Detail string `json:"detail,omitempty"`
	// Since is when it got its reason. A change from one moving reason to another does not count.
	Since time.Time `json:"since,omitzero"`
	// Served is when it last stopped serving. Its reason says whether it serves now.
	Served time.Time `json:"served,omitzero"`
	// Ended means that no process tells of it any more, so only Served still holds.
	Ended bool `json:"ended,omitempty"`

	// Runs are the `run` processes in it that have told the plugin of themselves.
	Runs []Run `json:"runs,omitempty"`
}

// GroupID names the allocation's group.
func (a Allocation) GroupID() model.GroupID {
	return model.GroupID{Job: model.JobID{Namespace: a.Namespace, Name: a.Job}, Name: a.Group}
}

// Serves reports whether the allocation does its work now.
func (a Allocation) Serves() bool { return !a.Ended && a.Reason.Serves() }

// Run is a `nomad-vip run`, with the flags that others need to know of.
type Run struct {
	VIP          string `json:"vip"`
	Task         string `json:"task"`
	Backup       bool   `json:"backup,omitempty"`
	Steer        bool   `json:"steer,omitempty"`
	Promotes     bool   `json:"promotes,omitempty"`
	DeclaresVIPs bool   `json:"declares_vips,omitempty"`
	// Lease is the path of its lease's variable, or empty if it has none.
	Lease      string     `json:"lease,omitempty"`
	LeaseState LeaseState `json:"lease_state,omitempty"`
}

// LeaseState is how a `run` stands with its job's lease. It is empty while that cannot be read.
type LeaseState string

// The states.
const (
	LeaseHeld LeaseState = "held"
	// LeaseInStep may take the lease once it is free, and LeaseBehind may not.
	LeaseInStep LeaseState = "in_step"
	LeaseBehind LeaseState = "behind"
)

// Leased is a `run` with a lease, and its allocation.
type Leased struct {
	Allocation
	Run
}

// Leases returns the host's runs that have a lease. A nil Report has none.
func (r *Report) Leases() (all []Leased) {
	if r == nil {
		return nil
	}
	for _, a := range r.Allocations {
		for _, run := range a.Runs {
			if run.Lease != "" && !a.Ended {
				all = append(all, Leased{a, run})
			}
		}
	}
	return all
}
