// Package model has Nomad's nodes, jobs and allocations as plain values. Package nomad
// fills them in, and the decisions read them. It does no I/O.
package model

import (
	"slices"
	"strings"
	"time"
)

// JobID names a job.
type JobID struct{ Namespace, Name string }

// Revision is one version of one registration of a job.
type Revision struct{ Created, Version uint64 }

// Group is a task group together with what its job adds to it.
type Group struct {
	Job         JobID
	Revision    Revision
	Name        string
	Type        string // service, system, batch or sysbatch
	Datacenters []string
	Pool        string
	// Follow is the vip_follow meta key as written; the group's beats the job's.
	Follow string
	// Constraints are those of job, group and tasks that name a VIP attribute.
	Constraints []Constraint
	Devices     []DeviceRequest
	Tasks       []Task
	Needs       Needs
	// StopTime is how long ending all its tasks may take.
	StopTime time.Duration
}

// Task is a task of a Group.
type Task struct {
	Name string
	// Hook is empty for a main task, else prestart, poststart or poststop.
	Hook    string
	Sidecar bool
	// WaitFor and ExitWithout are set for a gate and a guard. In an Allocation they
	// are the name that the plugin gave. Until it has, Nomad's variables are not expanded.
	WaitFor, ExitWithout string
	// Share is set for a share task.
	Share bool
	// Run is nil unless the task's process is `nomad-vip run`.
	Run *Run
}

// Run is the command line of a `nomad-vip run`, as the job has it. Nomad's
// variables in it are not expanded.
type Run struct {
	Program, VIP            string
	Backup, Steer, Promotes bool
	// DeclaresVIPs means that it has a -vip or -keepalived-conf of its own.
	DeclaresVIPs bool
	KillTimeout  time.Duration
}

// Follows reports whether the group is placed by a VIP.
func (g Group) Follows() bool { return len(g.Constraints)+len(g.Devices) > 0 }

// StandsBy reports whether the group has a gate.
func (g Group) StandsBy() bool {
	for _, t := range g.Tasks {
		if t.WaitFor != "" {
			return true
		}
	}
	return false
}

// Runs reports whether a task of the group is `nomad-vip run`.
func (g Group) Runs() bool {
	return slices.ContainsFunc(g.Tasks, func(t Task) bool { return t.Run != nil })
}

// The values of vip_follow.
const (
	FollowAuto   = "auto"
	FollowStrict = "strict"
	FollowOff    = "off"
)

// Mode returns the group's vip_follow, or "" if it is none of the three.
func (g Group) Mode() string {
	switch mode := strings.ToLower(strings.TrimSpace(g.Follow)); {
	case mode == FollowAuto, mode == FollowStrict, mode == FollowOff:
		return mode
	case mode != "":
		return ""
	case g.Type == "batch", g.Type == "sysbatch":
		return FollowOff
	}
	return FollowAuto
}

// GroupID names a group.
type GroupID struct {
	Job  JobID
	Name string
}

// ID returns the name of the group and its job.
func (g Group) ID() GroupID { return GroupID{g.Job, g.Name} }

// Needs is what a group asks of a node, besides a VIP.
type Needs struct {
	Resources
	// Constraints are those that name no VIP attribute.
	Constraints          []Constraint
	Drivers, HostVolumes []string
	Ports                []Port
}

// Resources are amounts of what a node shares out. CPU is in MHz, and Cores are whole ones.
type Resources struct{ CPU, Cores, MemoryMB, DiskMB int }

// Port is a port on a host network. Number is 0 for a dynamic one.
type Port struct {
	HostNetwork string
	Number      int
}
