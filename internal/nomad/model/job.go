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
	// Submitted is when this version of the job was.
	Submitted time.Time

	Count           int
	Update, Migrate Rollout
	Disconnect      Disconnect
	// Bridged means that it has a network namespace of its own.
	Bridged  bool
	Hostname string
	Services []Service
	Checks   []Check
}

// Rollout is an update or a migrate block. It is zero where a group has none.
type Rollout struct {
	MaxParallel, Canary int
	HealthCheck         string
}

// Disconnect is a disconnect block, or the older keys max_client_disconnect and prevent_reschedule_on_lost.
type Disconnect struct {
	LostAfter     time.Duration
	NoReplacement bool
	// StopAfter is how long it runs on a client that has lost the servers, or 0 for ever.
	StopAfter time.Duration
}

// Service is one that Nomad registers for each allocation.
type Service struct {
	// Task is empty for a group's service that names none, and Address unless the job gives one.
	Name, Task, Address string
	// InTask means that it is registered only while its task runs.
	InTask bool
	// InNomad means that Nomad is its provider, and not Consul. Checked means that it has a check.
	InNomad, Checked bool
}

// Check is a check of a service.
type Check struct {
	// Task is empty for a group's check that names none.
	Service, Task string
	// Address is the service's, where the job gives one.
	Address                           string
	Script, Restarts, IgnoredOnUpdate bool
}

// Task is a task of a Group.
type Task struct {
	Name, Driver string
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
	// Watch has the arguments of a `nomad-vip watch`, from that word on, and is nil for any other task.
	Watch []string

	// KillSignal is as the job has it, or empty.
	KillSignal  string
	KillTimeout time.Duration
	// OwnNetwork means that it does not see the host's addresses, and MapsPorts that its container publishes ports.
	OwnNetwork, MapsPorts bool
	ConnectProxy          bool
	// Identity means that it is given its workload identity.
	Identity bool
	// TemplatesRead has "Nomad" and "Consul" if its templates ask those servers.
	TemplatesRead []string
	// DoesNothing means that its whole command line is `true`.
	DoesNothing bool
}

// Run is the command line of a `nomad-vip run`, as the job has it. In VIP, the
// variables that the job alone settles are expanded.
type Run struct {
	Program, VIP            string
	Backup, Steer, Promotes bool
	// DeclaresVIPs means that it has a -vip or -keepalived-conf of its own.
	DeclaresVIPs bool
	// Ready, Releases and OwnStateDir mean that it has -ready, -release and -state-dir.
	Ready, Releases, OwnStateDir bool
	KillTimeout, Lease           time.Duration
	// StopSignal means that it has -stop-signal, and MissesStop that it would not take the task's KillSignal for a request to stop.
	StopSignal, MissesStop bool
}

// Follows reports whether the group is placed by a VIP.
func (g Group) Follows() bool { return len(g.Constraints)+len(g.Devices) > 0 }

// StandsBy reports whether the group has a gate.
func (g Group) StandsBy() bool {
	return slices.ContainsFunc(g.Tasks, func(t Task) bool { return t.WaitFor != "" })
}

// Runs reports whether a task of the group is `nomad-vip run`.
func (g Group) Runs() bool {
	return slices.ContainsFunc(g.Tasks, func(t Task) bool { return t.Run != nil })
}

// Shares reports whether the group has a share task.
func (g Group) Shares() bool {
	return slices.ContainsFunc(g.Tasks, func(t Task) bool { return t.Share })
}

// Watcher returns the task that runs `nomad-vip watch`, or nil.
func (g Group) Watcher() *Task {
	if i := slices.IndexFunc(g.Tasks, func(t Task) bool { return t.Watch != nil }); i >= 0 {
		return &g.Tasks[i]
	}
	return nil
}

// UsesVIP is also true for a group with only a share task, in which a script may start a `run`.
func (g Group) UsesVIP() bool {
	return g.Follows() || g.StandsBy() || g.Runs() || g.Shares() && g.Watcher() == nil
}

// AllConstraints returns those of job, group and tasks, whatever they name.
func (g Group) AllConstraints() []Constraint {
	return slices.Concat(g.Constraints, g.Needs.Constraints)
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
	Constraints []Constraint
	Drivers     []string
	HostVolumes []HostVolume
	// CSI means that it has a CSI volume.
	CSI bool
	// NetworkMode is bridge or cni/NAME, or empty for a mode that every node has.
	NetworkMode string
	Ports       []Port
	// OtherDevices are those that are not VIPs.
	OtherDevices []Devices
}

// HostVolume is one that a node has, or a group asks for.
type HostVolume struct {
	Name     string
	ReadOnly bool
	// PerAlloc means that Name still lacks the allocation's index, as in data[0].
	PerAlloc bool
}

// Devices is a number of devices of one model. A request may leave Vendor and Model empty, to take any.
type Devices struct {
	Vendor, Type, Model string
	Count               int
}

// Resources are amounts of what a node shares out. CPU is in MHz, and Cores are whole ones.
type Resources struct{ CPU, Cores, MemoryMB, DiskMB int }

// Port is a port on a host network. Number is 0 for a dynamic one.
type Port struct {
	HostNetwork string
	Number      int
}
