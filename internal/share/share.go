// Package share is the two ends of a share task: the plugin's, which puts a copy of
// the binary and a socket in an allocation's directory, and that of the processes
// in the allocation.
//
// Each side writes lines of JSON, and each line replaces the one before. A process
// from one release talks to the plugin of every later one, so fields are only
// ever added to View and Message, and to what they contain.
package share

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// The names under the allocation's shared directory.
const (
	dirName    = "vip"
	binaryName = "nomad-vip"
	socketName = "socket"
	viewName   = "view.json"
)

// KeepAlive is how often the plugin repeats its View to the watcher, which can so tell that it has stopped.
const KeepAlive = 10 * time.Second

// View is what the plugin says.
type View struct {
	// Network identifies the host's network namespace. A process that is in it
	// can read the kernel itself, and needs only Declared.
	Network   string                  `json:"network"`
	Declared  vip.Declaration         `json:"declared"`
	Reading   vip.Reading             `json:"reading"`
	Standings map[string]vip.Standing `json:"standings,omitempty"`
	// Refusal says why this allocation may not steer, or is empty.
	Refusal string `json:"refusal,omitempty"`
	// Released tells a run that is stopping not to wait for the VIP to leave.
	Released bool `json:"released,omitempty"`
	// Rejected says why this version of the job has failed its trial, or is empty.
	// A `run -steer` exits 1 with it, unless its host holds the VIP.
	Rejected string `json:"rejected,omitempty"`
	// Standbys asks a run to prepare a handover, and is how many other copies must then have its writes.
	Standbys int `json:"standbys,omitempty"`
	// Report is the host's, encoded. Only the watcher gets it.
	Report json.RawMessage `json:"report,omitempty"`
}

// Message is what a process in the allocation says.
type Message struct {
	// Run comes from a `run -steer`, and UnsteeredRun from any other.
	Run          *Run `json:"run,omitempty"`
	UnsteeredRun *Run `json:"unsteered_run,omitempty"`
	// The rest comes from the watcher. Advice is by VIP.
	Advice  map[string]Advice `json:"advice,omitempty"`
	Watcher *Watcher          `json:"watcher,omitempty"`
}

// Run is the state of a `run`.
type Run struct {
	hostreport.Run
	Phase Phase `json:"phase"`
	Role
}

// Role is what a run with -ready, -release or a lease says beside its phase.
type Role struct {
	// Obstacle is why it is not ready, or not active on the holder, if that is no fault of its program.
	Obstacle verdict.Reason `json:"obstacle,omitempty"`
	Release  Release        `json:"release,omitempty"`
	// Yields means that this host must give the VIP up, since another has it too and holds the lease.
	Yields bool `json:"yields,omitempty"`
}

// Release says whether a handover must wait for a run's -release. It is empty if not.
type Release string

// ReleaseFailed lasts until the plugin has stopped asking.
const (
	ReleaseNeeded Release = "needed"
	ReleaseFailed Release = "failed"
)

// ReleaseLimit is how long -release may run. Clients cannot write meanwhile.
const ReleaseLimit = 10 * time.Second

// Watcher is the watcher's part of the host's report.
type Watcher struct {
	// Allocations have no times. One with a share task and no verdict has no reason either.
	Allocations []hostreport.Allocation `json:"allocations,omitempty"`
	LacksRule   string                  `json:"lacks_rule,omitempty"`
	// The rest is for steering. Versions has each live allocation with a share task, by ID.
	Versions map[string]Version `json:"versions,omitempty"`
	// Followed has the VIPs whose move would stop a job here: one that follows the VIP, or has a gate or guard for it. "" is any VIP.
	Followed []string `json:"followed,omitempty"`
}

// Session is one process's connection. Its fields come from Nomad, not from the process.
type Session struct {
	Namespace, Job, Group, Allocation string
	// Accepted orders the connections as they were made, even if the plugin was frozen then.
	Accepted time.Time
}

// Phase is how far a `run` is from serving for the VIP.
type Phase string

// The phases. After Stopping only Failing can follow, and after that nothing.
const (
	// Starting could not take over yet: the VIP has not been read, Verify has
	// not passed, or the hook for the present state has still to succeed.
	Starting Phase = "starting"
	// Ready could take over. It lasts through the first tries of Promote.
	Ready Phase = "ready"
	// Active has started Command, or with hooks has promoted it.
	Active Phase = "active"
	// Proven has been active for ten seconds, and Check, if any, has passed.
	Proven Phase = "proven"
	// Failing means that Command ended by itself, or that Verify or Check
	// failed. It is reported before anything is cleaned up.
	Failing Phase = "failing"
	// Stopping means that a stop signal has come.
	Stopping Phase = "stopping"
)

// Known is false for any other word, such as one from a later release.
func (p Phase) Known() bool {
	return slices.Contains([]Phase{Starting, Ready, Active, Proven, Failing, Stopping}, p)
}
