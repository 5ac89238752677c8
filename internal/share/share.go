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

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// The names under the allocation's shared directory.
const (
	dirName    = "vip"
	binaryName = "nomad-vip"
	socketName = "socket"
)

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
}

// Watcher is the watcher's part of the host's report.
type Watcher struct {
	// Allocations have no times. One with a share task and no verdict has no reason either.
	Allocations []hostreport.Allocation `json:"allocations,omitempty"`
	LacksRule   string                  `json:"lacks_rule,omitempty"`
}

// Session is one process's connection. Its fields come from Nomad, not from the process.
type Session struct{ Namespace, Job, Group, Allocation string }
