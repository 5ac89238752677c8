// Package steering decides what one host tells its keepalived about one VIP, or about
// the VIPs of one sync group. It does no I/O and reads no clock.
//
// keepalived still elects the holder. Steering has two means. Every host compares itself
// with the others' reports (compare.go) and sets its priority by that, which picks the next
// holder. And the holder hands the VIP over (handover.go): it goes into FAULT until the
// address has gone, which works with nopreempt too.
package steering

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// The values of a track file. keepalived adds the value times the weight to the priority.
const (
	ValueFault     = -254
	valueAvoided   = -1
	ValueNoOpinion = 0
	valueFit       = 1
	valueTop       = 2
)

// election is how long a backup may be waiting to take over. A change of its priority
// meanwhile would put its timer back to three advert intervals.
const election = 4 * time.Second

// Input is the host at one moment.
type Input struct {
	Now  time.Time
	Held bool
	// News is what the runs have said since the last step, in order.
	News []News
	// Advice is nil unless a watcher is connected and can reach the servers. Watcher is nil unless one is connected.
	Advice  *share.Advice
	Watcher *share.Watcher
	// Followers means that a move would stop a job here: one that follows the VIP, or has a gate for it.
	Followers bool
	// Repaired means that keepalived has just loaded its config, or that the track file can be written again.
	Repaired bool
}

// State is all that steering remembers. The zero value has no opinion. The next
// plugin reads it from a file, so a field keeps its tag when it is renamed.
type State struct {
	Copies []Copy `json:"Copies"`
	Held   bool   `json:"Held"`

	// These come from the watcher. All but Followers are kept while it is away. Drained stays set until the node is eligible again.
	Peers      []share.Peer `json:"Peers"`
	Ineligible bool         `json:"Avoided"`
	Drained    bool         `json:"Drained"`
	Followers  bool         `json:"Followers"`
	// Request is the serial of the last request. Chosen means that it names this host, and still stands.
	Request uint64 `json:"Request"`
	Chosen  bool   `json:"Chosen"`
	// Paused means that the host hands nothing over, asks for nothing and keeps its Value.
	Paused bool `json:"Paused,omitempty"`

	// Value is what the track file holds, but for the moment of a handover. It does not change until FrozenUntil.
	Value       int       `json:"Value"`
	FrozenUntil time.Time `json:"FrozenUntil"`
	// Vacant means that no host is known to hold the VIP.
	Vacant bool `json:"Vacant"`
	// Asks is why this host wants the VIP, and Shown is the state for `status`.
	Asks  vip.Cause         `json:"Asks"`
	Shown vip.SteeringState `json:"Shown"`
	// Better means that this host beats the holder, by current reports.
	Better bool `json:"Better"`
	// Rivalled means that a copy here holds its lease, and another host also reports that it has the VIP. Announce
	// is set then and for one more step, so that clients which learnt the other host's MAC address come back.
	Rivalled bool `json:"Rivalled"`
	Announce bool `json:"-"`

	Handover
}

// Step returns the state after in. It must be called on every change, at WakeAt, and about once a second.
func Step(s State, in Input) State {
	before := s
	s.Held, s.Followers = in.Held, in.Followers
	live := s.hearAdvice(in.Advice)
	s.Copies = updateCopies(s, in)

	c := s.compare(live)
	s.Chosen = s.Chosen && !s.Ineligible && (s.Held || c.fit() && !before.Held)
	s.Asks, s.Better = s.asks(c), live && c.holder != nil && c.beats(c.self, *c.holder)
	s.setValue(c, live && !s.Held && c.holder == nil, before.Held, in.Now)
	s.Shown = s.shown(c)
	rivalled := s.hasPrimary() && live && slices.ContainsFunc(c.peers, func(p share.Peer) bool { return p.Held })
	s.Rivalled, s.Announce = rivalled, s.Held && (rivalled || s.Rivalled)
	s.Handover = s.decideHandover(c, in, before, live)
	return s
}

// hearAdvice reports whether the peers' reports are current.
func (s *State) hearAdvice(a *share.Advice) (live bool) {
	if a == nil {
		return false
	}
	s.Ineligible, s.Drained = a.Ineligible, a.Ineligible && (s.Drained || a.Draining)
	if r := a.Request; r != nil && r.Serial != s.Request {
		recovered := s.Chosen && s.Request == 0 // FromValue could not know which request chose this host
		s.Request, s.Chosen, s.Tried = r.Serial, r.Target == share.ThisHost || recovered, nil
	}
	if a.Request != nil {
		s.Paused = a.Request.Paused
	}
	if a.Peers != nil {
		s.Peers = a.Peers
	}
	return a.Peers != nil
}

// asks returns why this host wants the VIP though it is no better than the holder.
func (s *State) asks(c comparison) vip.Cause {
	switch {
	case s.Held || s.Paused || c.holder == nil && !s.Chosen:
		return ""
	case s.Chosen:
		return vip.CauseRequest
	case c.fit() && slices.ContainsFunc(s.Copies, func(own Copy) bool { return own.wantsTrial(*c.holder) }):
		return vip.CauseUpdate
	}
	return ""
}

// keeps reports whether the holder must not be preempted: it is trying a new version or a broken copy, or another host's copy has been broken.
func (s *State) keeps(c comparison) bool {
	trying := func(own Copy) bool { return own.up() && (own.Stage != "" || own.Broken && !own.Unsteered) }
	return s.Held && (slices.ContainsFunc(s.Copies, trying) ||
		anyCopy(c.peers, func(p hostreport.Copy) bool { return p.Failures >= brokenAt && p.State != hostreport.CopyDown }))
}

// hasPrimary reports whether the host has the VIP, and a copy that an unprepared move could cost writes.
func (s *State) hasPrimary() bool {
	return s.Held && slices.ContainsFunc(s.Copies, func(own Copy) bool { return own.HoldsLease || own.Release != "" })
}

// Yields reports whether keepalived is to stay in FAULT, because another host has the VIP too and holds a lease.
func (s *State) Yields() bool {
	return slices.ContainsFunc(s.Copies, func(own Copy) bool { return own.Yields && !own.Unsteered })
}

func (s *State) setValue(c comparison, vacant, wasHeld bool, now time.Time) {
	if vacant != s.Vacant {
		if s.Vacant, s.FrozenUntil = vacant, (time.Time{}); vacant {
			s.FrozenUntil = now.Add(election)
		}
	}
	switch {
	case s.hasPrimary(): // no peer may preempt it
		s.Value = valueTop
	case s.Paused:
	case now.Before(s.FrozenUntil) && wasHeld == s.Held:
	case s.sparesFollowers(c) && !c.fit(): // a lower priority would let a peer preempt
	case c.fit() && (s.Chosen || s.Asks != "" || s.keeps(c)):
		s.Value = valueTop
	case c.fit() && len(steeredJobs(c.self)) > 0, !s.Held && c.nextInLine():
		s.Value = valueFit
	case s.Ineligible:
		s.Value = valueAvoided
	default:
		s.Value = ValueNoOpinion
	}
}

func (s *State) shown(c comparison) vip.SteeringState {
	has := func(test func(Copy) bool) bool {
		return slices.ContainsFunc(s.Copies, func(own Copy) bool { return !own.Unsteered && !own.Ended && test(own) })
	}
	switch {
	case s.Chosen:
		return vip.SteeringChosen
	case c.fit() && len(steeredJobs(c.self)) > 0:
		return vip.SteeringFit
	case s.Ineligible:
		return vip.SteeringAvoided
	case has(func(own Copy) bool { return own.Broken }):
		return vip.SteeringBroken
	case has(func(own Copy) bool { return !own.up() && (own.Failures > 0 || own.Phase != share.Starting) }):
		return vip.SteeringFailing
	}
	return vip.SteeringNoOpinion
}

// Fitness returns what the host reports to the others.
func (s State) Fitness() hostreport.Fitness {
	f := hostreport.Fitness{Value: s.Value, Asks: s.Asks, Better: s.Better, Followers: s.Followers, Refused: s.RefusedAt.UTC().Truncate(time.Millisecond)}
	for _, c := range s.Copies {
		f.Copies = append(f.Copies, c.reported())
	}
	return f
}

// Resume returns the state for a plugin that has just restarted. Its runs count
// as they did until they have had time to connect again, so that nothing moves.
func (s State) Resume(now time.Time) State {
	s.Fault, s.Releasing, s.Copies = "", "", slices.Clone(s.Copies)
	for i, c := range s.Copies {
		if c.connected() {
			s.Copies[i].ExpiresAt = now.Add(reconnect)
		}
	}
	return s
}

// FromValue returns the state for a plugin that has restarted and knows only what a
// track file holds. It keeps that value for as long as Resume would.
func FromValue(value int, held bool, now time.Time) State {
	if value < valueAvoided || value > valueTop {
		return State{}
	}
	return State{Held: held, Value: value, FrozenUntil: now.Add(reconnect), Chosen: value == valueTop, Ineligible: value == valueAvoided}
}
