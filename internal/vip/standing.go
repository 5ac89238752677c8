package vip

import "time"

// Standing is how a host stands as a candidate for one VIP, and what the VIP
// has done there lately. The plugin publishes it, with steering on or off.
type Standing struct {
	Keepalived KeepalivedState `json:"keepalived"`
	// Orphaned means that keepalived has stopped and left the VIP's addresses on the host.
	Orphaned bool `json:"orphaned,omitempty"`
	// Priority is the one in keepalived's config, or 0 where that is not known.
	Priority int           `json:"priority,omitempty"`
	Steering SteeringState `json:"steering"`
	// Paused is set once the host has heard of a `pause`.
	Paused bool `json:"paused,omitempty"`
	// Recorded is the time from which Arrivals and Departures are complete.
	Recorded time.Time `json:"recorded,omitzero"`
	// Arrivals are the last few times that the VIP came to this host, oldest first.
	Arrivals []time.Time `json:"arrivals,omitempty"`
	// Left is when it last went, or zero, and Cause is why.
	Left  time.Time `json:"left,omitzero"`
	Cause Cause     `json:"cause,omitempty"`
	// Departures are the last few times that it went, oldest first.
	Departures []Departure `json:"departures,omitempty"`
	// Problem says why keepalived does not hear steering, though it is set up to. It is empty if it does.
	Problem string `json:"problem,omitempty"`
}

// UnheardRequest says what to do about a host that has not heard of a `pause` or a `resume`.
const UnheardRequest = "that takes a watcher there, so end its drain; to move the VIP off it meanwhile, stop its keepalived"

// Departure is one time that a VIP left a host.
type Departure struct {
	At    time.Time `json:"at"`
	Cause Cause     `json:"cause"`
}

// LastArrival returns when the VIP last came to the host, or zero.
func (s Standing) LastArrival() time.Time {
	if n := len(s.Arrivals); n > 0 {
		return s.Arrivals[n-1]
	}
	return time.Time{}
}

// KeepalivedState says whether this host's keepalived could take a VIP.
type KeepalivedState string

// The states of keepalived.
const (
	// KeepalivedRunning runs, and nothing that the instance tracks puts it in FAULT.
	KeepalivedRunning KeepalivedState = "running"
	KeepalivedStopped KeepalivedState = "stopped"
	// KeepalivedFault has a tracked link that is down, or a tracked file with a failing value.
	KeepalivedFault KeepalivedState = "fault"
	// KeepalivedUnknown may be in FAULT: the instance tracks a script or process,
	// or the VIP does not come from keepalived's config.
	KeepalivedUnknown KeepalivedState = "unknown"
)

// CanTakeOver is true unless the host is known to be no candidate.
func (s KeepalivedState) CanTakeOver() bool { return s != KeepalivedStopped && s != KeepalivedFault }

// SteeringState is what steering tells this host's keepalived about a VIP.
type SteeringState string

// The states of steering.
const (
	// SteeringOff has no track_dir.
	SteeringOff SteeringState = "off"
	// SteeringUntracked has one, but the vrrp_instance does not track its file with a positive weight.
	SteeringUntracked SteeringState = "untracked"
	// SteeringNoOpinion has no `run -steer`, or lacks one that another host has.
	SteeringNoOpinion SteeringState = "no_opinion"
	// SteeringFit has a `run -steer` ready, and no host is better.
	SteeringFit SteeringState = "fit"
	// SteeringFailing is not fit, and has a `run -steer` that is stopping, or has failed and is not ready again.
	SteeringFailing SteeringState = "failing"
	// SteeringBroken is not fit, and has one that failed twice in a row without serving for ten seconds.
	SteeringBroken SteeringState = "broken"
	// SteeringAvoided is draining or ineligible.
	SteeringAvoided SteeringState = "avoided"
	// SteeringChosen is the target of a `move`.
	SteeringChosen SteeringState = "chosen"
)

// Works reports whether keepalived listens to steering on the host.
func (s SteeringState) Works() bool { return s != "" && s != SteeringOff && s != SteeringUntracked }

// Cause says why a VIP left a host.
type Cause string

// The causes. Steering is behind the first six.
const (
	CauseRequest        Cause = "request" // nomad-vip move
	CauseDrain          Cause = "drain"   // or the node was marked ineligible
	CauseUpdate         Cause = "update"  // or any other stop of a `run -steer`
	CauseCrash          Cause = "crash"
	CauseNotFit         Cause = "not_fit" // and another host was
	CauseLease          Cause = "lease"   // another host had the VIP too, and a job's lease
	CauseKeepalivedGone Cause = "keepalived_gone"
	CauseLinkDown       Cause = "link_down"
	CauseFault          Cause = "fault" // by a tracked file
	CauseUnknown        Cause = "unknown"
)

// Fit reports whether the host is preferred as a holder.
func (s SteeringState) Fit() bool { return s == SteeringFit || s == SteeringChosen }

// Planned reports whether an operator asked for the move, or for what led to it.
func (c Cause) Planned() bool { return c == CauseRequest || c == CauseDrain || c == CauseUpdate }
