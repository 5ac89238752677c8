package hostreport

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Fitness is what steering compares the hosts by, for one VIP.
type Fitness struct {
	// Value is what keepalived has from the track file.
	Value int `json:"value,omitempty"`
	// Asks is why the host wants the VIP, which it does not hold: a request to move, or an update.
	Asks vip.Cause `json:"asks,omitempty"`
	// Better means that the host has read the holder's report, and finds itself better.
	Better bool   `json:"better,omitempty"`
	Copies []Copy `json:"copies,omitempty"`
	// Followers means that the host has a job which follows the VIP or has a gate for it, and so suffers from each move.
	Followers bool `json:"followers,omitempty"`
	// Refused is when a job's -release last kept the host from handing over.
	Refused time.Time `json:"refused,omitzero"`
}

// Copy is one `run` for the VIP.
type Copy struct {
	// Job names the task and its job, and is the same on every host.
	Job   string    `json:"job"`
	State CopyState `json:"state"`
	// Unsteered means that it has no -steer, and so is no reason to move the VIP.
	Unsteered bool `json:"unsteered,omitempty"`
	// Version is the Raft index of the job's version, or 0 without a watcher.
	Version uint64 `json:"version,omitempty"`
	// OnTrial means that a deployment has brought this version, and no copy of it has proven itself.
	OnTrial bool `json:"on_trial,omitempty"`
	// Failures counts those in a row, and FailedAt is the time of the last.
	Failures int       `json:"failures,omitempty"`
	FailedAt time.Time `json:"failed_at,omitzero"`
}

// CopyState says whether a copy can serve. A word from a later release counts as CopyDown.
type CopyState string

// The states of a copy.
const (
	// CopyReady would serve, or has begun to. CopyProven has served for ten seconds.
	CopyReady  CopyState = "ready"
	CopyProven CopyState = "proven"
	// CopyBroken would start its program, but that has kept failing.
	CopyBroken CopyState = "broken"
	CopyDown   CopyState = "down"
)

// Ready reports whether the copy can be counted on.
func (c Copy) Ready() bool { return c.State == CopyReady || c.State == CopyProven }
