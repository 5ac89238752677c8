// Package steering decides what one host tells its keepalived about one VIP, or about
// the VIPs of one sync group. It does no I/O and reads no clock.
//
// keepalived still elects the holder. Steering has two means. It raises or lowers
// the host's priority, which picks the next holder. And it hands the VIP over: it
// puts the holder in FAULT until the address has gone, which works with nopreempt too.
package steering

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/backoff"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// The values of a track file. keepalived adds the value times the weight to the priority.
const (
	ValueFault     = -254
	valueAvoided   = -1
	ValueNoOpinion = 0
	valueFit       = 1
	valueChosen    = 2
)

const (
	// FaultLimit ends a handover that keepalived does not answer.
	FaultLimit = time.Second
	// owedFor is how long after a crash the VIP is still handed over. A run
	// can see the VIP arrive, and crash, before the plugin has seen it.
	owedFor = time.Second

	// The holder gives the target of a move yieldAfter to raise its priority. A busy target
	// can be later, so a host that gets the VIP instead, within yieldFor, passes it on. Each
	// host does that once, and therefore not before passOnAfter.
	yieldAfter  = 500 * time.Millisecond
	passOnAfter = 3 * time.Second
	yieldFor    = 4 * time.Second
	// chosenFor is how long the target waits for the VIP.
	chosenFor = 10 * time.Second

	// unfitFor is how long a holder may be unfit for no known cause, as while it starts.
	unfitFor = 2 * time.Second
	// adviceLag is how old the advice may be. A VIP comes to a host that is unfit or
	// avoided only if no better one could take it, whatever the advice still says.
	adviceLag = 15 * time.Second
	// A handover has worked if the VIP stays away for workedAfter. If it comes back
	// sooner, the advice was wrong, and each try costs clients. The next is after
	// firstRetry, which doubles, and after mostTries there is none until the advice changes.
	workedAfter  = 10 * time.Second
	firstRetry   = 30 * time.Second
	longestRetry = 16 * time.Minute
	mostTries    = 6
)

// Input is the host at one moment.
type Input struct {
	Now  time.Time
	Held bool
	// News is what the runs have said since the last step, in order.
	News []News
	// Advice is nil unless a watcher is connected and can reach the servers.
	Advice *share.Advice
}

// State is all that steering remembers. The zero value has no opinion. The next
// plugin reads it from a file, so a field keeps its tag when it is renamed.
type State struct {
	Copies []Copy `json:"Copies"`
	// Fitness is what the copies make of the host.
	Fitness vip.SteeringState `json:"Fitness"`
	Held    bool              `json:"Held"`
	// ChangedAt is when Fitness or Held last changed, and LeftAt when the VIP last left.
	ChangedAt time.Time `json:"ChangedAt"`
	LeftAt    time.Time `json:"LeftAt"`
	// SettledAt is when the advice will have caught up with the VIP's arrival.
	SettledAt time.Time `json:"SettledAt"`
	// Avoided outlasts the watcher, which a drain stops too.
	Avoided bool `json:"Avoided"`

	// Request is the serial of the last request, which was seen at RequestedAt.
	// Chosen and Yielding are what it still asks of this host, the latter from YieldAt.
	Request     uint64    `json:"Request"`
	RequestedAt time.Time `json:"RequestedAt"`
	YieldAt     time.Time `json:"YieldAt"`
	Chosen      bool      `json:"Chosen"`
	Yielding    bool      `json:"Yielding"`

	// Owed is why the host has just stopped being fit, until it has handed over.
	Owed   vip.Cause `json:"Owed"`
	OwedAt time.Time `json:"OwedAt"`
	// Fault is the cause of the handover that is under way. The last one began at FaultAt.
	Fault   vip.Cause `json:"Fault"`
	FaultAt time.Time `json:"FaultAt"`
	// Tries counts the handovers that have not worked, and TriedPeers were fit at the last.
	Tries      int      `json:"Tries"`
	TriedPeers []string `json:"TriedPeers"`
}

// Step returns the state after in.
func Step(s State, in Input) State {
	before := s
	s.Held = in.Held
	s.hearCopies(in)
	if s.Held != before.Held || s.Fitness != before.Fitness {
		s.ChangedAt = in.Now
	}
	if before.Held && !s.Held {
		s.LeftAt, s.Chosen, s.Owed = in.Now, false, ""
	}
	if s.Held && !before.Held {
		s.SettledAt = in.Now.Add(adviceLag)
	}
	if a := in.Advice; a != nil {
		// The last host that can serve is not avoided.
		s.Avoided = a.Ineligible && a.OtherEligible && (!s.fit() || len(a.FitPeers) > 0)
	}
	if s.Avoided && !before.Avoided && before.Held {
		s.SettledAt = in.Now // a drain that has just begun is news
	}
	s.hearRequest(in, before.fit() && !s.fit())
	if s.maySucceedNow(in, before) {
		s.Tries = 0
	}

	if !s.Held || !in.Now.Before(s.FaultAt.Add(FaultLimit)) {
		s.Fault = ""
	}
	if cause := s.causeToHandOver(in); cause != "" {
		s.Fault, s.FaultAt, s.Tries, s.TriedPeers = cause, in.Now, s.Tries+1, nil
		if s.Yielding = false; in.Advice != nil {
			s.TriedPeers = in.Advice.FitPeers
		}
	}
	if s.Held || s.Owed != vip.CauseCrash || !in.Now.Before(s.OwedAt.Add(owedFor)) {
		s.Owed = ""
	}
	return s
}

func (s *State) fit() bool { return s.Fitness == vip.SteeringFit }

func (s *State) hearCopies(in Input) {
	s.Copies = slices.DeleteFunc(slices.Clone(s.Copies), func(c Copy) bool { return !c.counts(in.Now.Add(-crashMemory)) })
	s.Fitness = fitness(s.Copies, in.Now)
	for _, news := range in.News {
		wasFit := s.fit()
		s.Copies = hear(s.Copies, news, in.Now)
		switch s.Fitness = fitness(s.Copies, in.Now); {
		case s.fit():
			s.Owed = ""
		case !wasFit, news.Phase == share.Starting:
		case news.Phase != share.Stopping:
			s.Owed, s.OwedAt = vip.CauseCrash, in.Now
		case s.Avoided || in.Advice != nil && in.Advice.Ineligible:
			s.Owed, s.OwedAt = vip.CauseDrain, in.Now
		default:
			s.Owed, s.OwedAt = vip.CauseUpdate, in.Now
		}
	}
}

func (s *State) hearRequest(in Input, lostFitness bool) {
	if a := in.Advice; a != nil && a.Request != nil && s.Chosen && s.Request == 0 && a.Request.Target != share.OtherHost {
		s.Request = a.Request.Serial // FromValue could not know which request chose this host
	}
	if a := in.Advice; a != nil && a.Request != nil && a.Request.Serial != s.Request {
		s.Request, s.RequestedAt = a.Request.Serial, in.Now
		s.Chosen, s.Yielding = a.Request.Target == share.ThisHost, a.Request.Target == share.OtherHost
		if s.YieldAt = in.Now.Add(passOnAfter); s.Held {
			s.YieldAt = in.Now.Add(yieldAfter)
		}
	}
	waited := in.Now.Sub(s.RequestedAt)
	failing := lostFitness || s.Fitness == vip.SteeringFailing || s.Fitness == vip.SteeringBroken
	s.Chosen = s.Chosen && !failing && !s.Avoided && (s.Held || waited < chosenFor)
	s.Yielding = s.Yielding && waited < yieldFor
}

// maySucceedNow reports whether the handovers that failed say nothing about the next.
func (s *State) maySucceedNow(in Input, before State) bool {
	worked := !before.Held && in.Now.Sub(s.LeftAt) >= workedAfter
	needless := !s.Avoided && (before.Avoided || s.Held && s.fit() && s.Fault == "")
	newPeer := in.Advice != nil && slices.ContainsFunc(in.Advice.FitPeers, func(id string) bool { return !slices.Contains(s.TriedPeers, id) })
	return worked || needless || newPeer
}

// causeToHandOver returns why a handover is to begin now, if one is.
func (s *State) causeToHandOver(in Input) vip.Cause {
	a := in.Advice
	switch {
	case !s.Held || s.Fault != "" || s.Chosen:
		return ""
	case a != nil && !a.OtherEligible && !a.LastResort:
		return "" // the VIP would have no holder, or go to a drained host and stay
	case s.Owed != "" && (knowsFitHost(a) || !s.givenUp(a)):
		// This needs no advice, and does not wait for it: a peer may have become fit
		// since, and the service here is lost either way.
		return s.Owed
	case s.Yielding && !in.Now.Before(s.YieldAt):
		return vip.CauseRequest
	case s.Tries >= mostTries || in.Now.Before(s.retryAt()) || in.Now.Before(s.SettledAt):
		return ""
	case s.Avoided && (a != nil || !s.fit()):
		// A drain stops the watcher too. With nopreempt, nothing else would bring the VIP back from here.
		return vip.CauseDrain
	case !s.fit() && knowsFitHost(a) && !in.Now.Before(s.ChangedAt.Add(unfitFor)):
		return vip.CauseNotFit
	}
	return ""
}

// givenUp reports whether the program is taken to crash on every host, unless one is known to be fit.
func (s *State) givenUp(a *share.Advice) bool {
	return s.Fitness == vip.SteeringBroken && (a != nil || slices.ContainsFunc(s.Copies, func(c Copy) bool { return c.Suspect }))
}

func (s *State) retryAt() time.Time {
	if s.Tries == 0 {
		return time.Time{}
	}
	return s.FaultAt.Add(backoff.Nth(s.Tries-1, firstRetry, longestRetry))
}

// WakeAt returns the next time after now at which a step could differ with no
// other change, or zero if there is none.
func (s State) WakeAt(now time.Time) (next time.Time) {
	times := []time.Time{
		s.FaultAt.Add(FaultLimit), s.OwedAt.Add(owedFor), s.ChangedAt.Add(unfitFor), s.retryAt(), s.SettledAt,
		s.YieldAt, s.RequestedAt.Add(yieldFor), s.RequestedAt.Add(chosenFor),
	}
	for _, c := range s.Copies {
		times = append(times, c.CountsUntil)
	}
	for _, t := range times {
		if t.After(now) && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	return next
}

// Resume returns the state for a plugin that has just restarted. Its runs count
// as they did until they have had time to connect again, so that nothing moves.
func (s State) Resume(now time.Time) State {
	s.Fault, s.Copies = "", slices.Clone(s.Copies)
	for i, c := range s.Copies {
		if c.CountsUntil.IsZero() {
			s.Copies[i].CountsUntil = now.Add(awaitReturn)
		}
	}
	return s
}

// FromValue returns the state for a plugin that has restarted and knows only what a
// track file holds. It keeps that value for as long as Resume would.
func FromValue(value int, now time.Time) State {
	s := State{Chosen: value == valueChosen, Avoided: value == valueAvoided}
	if value == valueFit || s.Chosen {
		s.Copies = []Copy{{Phase: share.Ready}}
	}
	return s.Resume(now)
}

// HandingOver reports whether a run that is stopping should still wait for the VIP to leave.
func (s State) HandingOver() bool { return s.Fault != "" || s.Owed != "" }

// Steering returns the state as `status` shows it.
func (s State) Steering() vip.SteeringState {
	switch {
	case s.Chosen:
		return vip.SteeringChosen
	case s.Avoided:
		return vip.SteeringAvoided
	case s.Fitness == "":
		return vip.SteeringNoOpinion
	}
	return s.Fitness
}

// Value returns what the track file holds, but for the moment of a handover.
func (s State) Value() int {
	return map[vip.SteeringState]int{vip.SteeringChosen: valueChosen, vip.SteeringAvoided: valueAvoided, vip.SteeringFit: valueFit}[s.Steering()]
}
