// Package decide holds every decision that the watcher makes, as functions of
// plain values. It does no I/O and reads no clock, so `status` and the tests
// can ask it the same questions as the watcher.
package decide

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// World is what is known about one node at one moment.
type World struct {
	Now time.Time
	// Kernel is what the node itself sees.
	Kernel *vip.Reading
	// Node is the servers' view of it, which lags by 5 to 10 seconds.
	Node        Node
	Allocations []Allocation
	// Cluster is nil until it has been read. Only a Decision with NeedsCluster
	// depends on it.
	Cluster *Cluster
}

// Cluster is what decides whether a stopped allocation would be placed again.
type Cluster struct {
	Nodes []Node
	// Halted has the jobs whose latest deployment is failed or paused.
	Halted map[JobID]Revision
}

// Node is a Nomad client as the servers see it.
type Node struct {
	ID, Name, Datacenter, Pool, Class string
	// Ready is false for a node that is down, which keeps its last attributes.
	Ready bool
	// Eligible is false while it drains or is marked ineligible.
	Eligible         bool
	Attributes, Meta map[string]string
	// Devices says for each VIP device whether it is healthy, that is, held.
	Devices map[string]bool
	// Room is nil unless the node has been inspected as a destination.
	Room *Room
}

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

// Allocation is an allocation as the servers see it.
type Allocation struct {
	ID, Previous, NodeID string
	Created              uint64 // the Raft index
	Group                Group
	// Live means that it should run and has not ended.
	Live bool
	// Migrating means that a stop or a drain has marked it.
	Migrating bool
	// Lost means that it ended because its node was down.
	Lost bool
	// ReplaceBy is when the reschedule block's delay is sure to be over, for an allocation
	// that has failed and has not been replaced. It is zero for any other.
	ReplaceBy time.Time
	// StoppingAt is when the servers last changed their record of an allocation that
	// they have told to stop, and that has not ended. It is zero for any other.
	StoppingAt time.Time
	Tasks      map[string]TaskState
}

// TaskState is the servers' copy of a task's state, some 200 ms old.
type TaskState struct {
	State  string // pending, running or dead
	Failed bool
	// Started is when it last started, or zero.
	Started time.Time
	// Event is the type of its newest event, which happened At on the node's clock.
	Event string
	At    time.Time
	// Delay is how long after a Restarting event Nomad means to start the task.
	Delay time.Duration
	// Crashes is how many times in a row its restart block has started it again,
	// each time within StableAfter of the last. RetryAt is when the last was due.
	Crashes int
	RetryAt time.Time
	// ReceivedAgain is when a client that had lost its record of the task took it from
	// the servers anew. It is zero if that has not happened, or the task has started since.
	ReceivedAgain time.Time
}

// LastEvent returns the time of the newest event of any task.
func (a Allocation) LastEvent() (newest time.Time) {
	for _, t := range a.Tasks {
		newest = later(newest, t.At)
	}
	return newest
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
