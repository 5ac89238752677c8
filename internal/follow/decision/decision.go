// Package decision has what the rules for following and the rules for gates share:
// the decision on an allocation, and the record of the last action on it.
package decision

import (
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Action is what to ask of Nomad.
type Action string

// The actions.
const (
	Leave   Action = ""
	Stop    Action = "stop"
	Restart Action = "restart"
	// Reevaluate stops an allocation that has already stopped. That changes
	// nothing but makes an evaluation, for which the watcher has no other right.
	Reevaluate Action = "reevaluate"
)

// Decision is the verdict on one allocation.
type Decision struct {
	Allocation model.Allocation
	Reason     verdict.Reason
	Action     Action
	// Detail is the Refusal's, for a follower that has nowhere to go.
	Detail string
	// Again is when time alone could change the verdict; zero for never.
	Again time.Time
	// NeedsCluster tells the watcher to keep fetching other nodes and deployments.
	NeedsCluster bool
	// TasksToVerify are tasks whose state, as the servers have it, calls for the
	// restart but may be stale. The restart goes ahead only if the Nomad client
	// confirms the state of at least one.
	TasksToVerify []string
	// UnlessRunning are tasks to ask the client about next. One that runs cancels the restart,
	// and its answer makes the client report anew. If none does, the allocation may have ended
	// unreported. The restart then goes ahead, since only Nomad's refusal of it shows that.
	UnlessRunning []string

	Repeats int // how many such actions in a row have not helped
}

// Acting reports whether an action is due, is under way, or is waiting to be tried again.
func (d Decision) Acting() bool {
	return d.Action != Leave || d.Reason == verdict.Stopping || d.Reason == verdict.Restarting || d.Reason == verdict.BackingOff || d.Reason == verdict.AwaitingPlacement
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Sooner returns the earlier of two times, of which zero means never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// FindVIP returns the state of the VIP that a gate, guard or `run` names, or else
// why that is not known.
//
// Only Nomad can expand its variables. A name that still has one could mean any
// VIP, so it has an answer only while all of them are held, or none is.
func FindVIP(kernel *vip.Reading, name string) (vip.State, verdict.Reason) {
	if !strings.Contains(name, "${") {
		if state, ok := kernel.Find(vip.CleanName(name)); ok {
			return state, ""
		}
		return vip.State{}, verdict.VIPUnwatched
	}
	if len(kernel.States) == 0 || kernel.Partial {
		return vip.State{}, verdict.VIPUnwatched
	}
	newest := kernel.States[0]
	for _, s := range kernel.States {
		if s.Held() != newest.Held() {
			return vip.State{}, verdict.VIPAmbiguous
		}
		if s.Since.After(newest.Since) {
			newest = s
		}
	}
	return newest, ""
}
