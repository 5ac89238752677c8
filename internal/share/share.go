// Package share is the two ends of a share task: the plugin's, which puts a copy of
// the binary and a socket in an allocation's directory, and that of the processes
// in the allocation.
//
// Each side writes lines of JSON, and each line replaces the one before. A process
// from one release talks to the plugin of every later one, so fields are only
// ever added to View and Report, and to what they contain.
package share

import (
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
}

// Report is what a process that steers says. It has one of the two.
type Report struct {
	Run *Run `json:"run,omitempty"`
	// Advice comes from the watcher, by VIP.
	Advice map[string]Advice `json:"advice,omitempty"`
}

// Run is the state of a `run -steer`.
type Run struct {
	VIP   string `json:"vip"`
	Task  string `json:"task"`
	Phase Phase  `json:"phase"`
}
