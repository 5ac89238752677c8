package steering

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/backoff"
	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

const (
	// FaultLimit ends a handover that keepalived does not answer.
	FaultLimit = time.Second
	// settle is how long the holder waits for the others' reports, unless its program has just failed.
	// When a job is stopped, or starts, they then show that it has there too.
	settle = time.Second
	// roundTrip is how long a new holder waits before any handover, so that it has the reports of the move that brought it the VIP.
	roundTrip = 300 * time.Millisecond
	// followerLag is about what a move costs a job that follows the VIP, and so how long a restart in place may take instead.
	followerLag = 7 * time.Second
	// The holder tries again after firstRetry while nothing serves, or if keepalived has ignored it.
	// The pause before a broken copy's next try doubles with its failures, up to longestRetry.
	firstRetry   = 5 * time.Second
	longestRetry = 30 * time.Second
	// A handover has worked if another host reports the VIP's arrival, or it stays away for workedAfter.
	workedAfter = 10 * time.Second
	// releaseRetry is the pause after a -release has failed, since each try may hold up clients.
	releaseRetry = 10 * time.Second
)

// Handover is what the holder remembers of giving the VIP up.
type Handover struct {
	// Since these times it has held the VIP, has had a host to give it to, and has served nothing. Each is zero otherwise.
	HeldSince   time.Time `json:"HeldSince"`
	BetterSince time.Time `json:"BetterSince"`
	IdleSince   time.Time `json:"IdleSince"`
	// Releasing is the cause of a handover that has waited since ReleaseAt for the jobs' -release.
	Releasing vip.Cause `json:"Releasing"`
	ReleaseAt time.Time `json:"ReleaseAt"`
	// RefusedAt is when that last failed. Refused lasts while the handover is still wanted.
	RefusedAt time.Time `json:"RefusedAt"`
	Refused   bool      `json:"Refused"`
	// Fault is the cause of the handover that is under way. The last one began at FaultAt.
	Fault   vip.Cause `json:"Fault"`
	FaultAt time.Time `json:"FaultAt"`
	// Ignored means that keepalived kept the VIP through the last one.
	Ignored bool `json:"Ignored"`
	// Tried has the hosts that did not take it then. A script may have put them in FAULT, which nobody can see.
	// Blind means that no reports were coming, so one of them may have taken it, or have had a reason not to.
	Tried []string `json:"TriedPeers"`
	Blind bool     `json:"Blind,omitempty"`
	// LastArrival is the newest that any peer has reported.
	LastArrival time.Time `json:"LastArrival"`
}

// decideHandover returns the Handover after one step.
func (s *State) decideHandover(c comparison, in Input, before State, live bool) Handover {
	h, now := s.Handover, in.Now
	if h.Fault != "" && (!s.Held || !now.Before(h.FaultAt.Add(FaultLimit))) {
		h.Fault, h.Ignored = "", s.Held
	}
	h.Ignored = h.Ignored && s.Held && !in.Repaired
	h.forgetTries(*s, before, in, live)

	wanted := func(p share.Peer) bool { return !s.Paused && s.wants(c, p, live) }
	untried := slices.ContainsFunc(c.peers, func(p share.Peer) bool { return wanted(p) && !slices.Contains(h.Tried, p.ID) })
	serves := slices.ContainsFunc(c.self.Copies, hostreport.Copy.Ready)
	h.HeldSince = since(h.HeldSince, s.Held, now)
	h.BetterSince = since(h.BetterSince, s.Held && untried, now)
	h.IdleSince = since(h.IdleSince, s.Held && !serves && !c.followed, now)
	h.Refused = h.Refused && untried && now.Sub(h.RefusedAt) < releaseRetry && (s.hasRelease(share.ReleaseNeeded) || s.hasRelease(share.ReleaseFailed))
	if !s.Held || s.Paused || h.Fault != "" || h.Refused {
		h.Releasing = ""
		return h
	}

	winners := likelyWinners(c.peers)
	// With stale reports the others cannot set their priorities by this host's, so there is no waiting for that.
	aimed := untried && (all(winners, wanted) || !live && !serves)
	urgent := s.hasJustFailed(now) && !s.sparesFollowers(c) || aimed && winners[0].Asks == vip.CauseRequest
	// A peer that still says it holds the VIP has not reported since it gave it up.
	prompt := !now.Before(h.HeldSince.Add(roundTrip)) && all(winners, func(p share.Peer) bool { return !live || p.Value > ValueNoOpinion && !p.Held })
	// A needless move would interrupt the jobs that still serve here. So the holder waits until the peers say that they
	// are better, which shows that they have seen the change here, or until the slowest report must have arrived.
	wait, agreed := settle, all(winners, func(p share.Peer) bool { return p.Better || p.Asks != "" })
	if (serves || c.followed) && live && !s.Ineligible && !agreed {
		wait = attribute.Lag
	} else if s.sparesFollowers(c) {
		wait = followerLag
	}
	settled := untried && !now.Before(h.BetterSince.Add(wait))
	if h.Releasing == "" && (aimed && urgent && prompt || settled && (aimed || !serves) || s.retryIsDue(c, h.IdleSince, now, live)) {
		h.Releasing, h.ReleaseAt = s.cause(c, now), now
	}
	switch {
	case h.Releasing == "":
	case s.hasRelease(share.ReleaseFailed) || !now.Before(h.releaseDeadline()):
		h.Releasing, h.RefusedAt, h.Refused = "", now, true
	case !s.hasRelease(share.ReleaseNeeded):
		h.Fault, h.Releasing, h.FaultAt, h.BetterSince, h.IdleSince, h.Tried = h.Releasing, "", now, time.Time{}, time.Time{}, nil
		h.Blind = !live
		for _, p := range c.peers {
			if wanted(p) {
				h.Tried = append(h.Tried, p.ID)
			}
		}
	}
	return h
}

// forgetTries lets a host be tried again if its last try proves nothing, or another is worth the risk.
func (h *Handover) forgetTries(s, before State, in Input, live bool) {
	age := in.Now.Sub(h.FaultAt)
	worked := !before.Held && age >= workedAfter
	for _, p := range s.Peers {
		if p.Arrived.After(h.LastArrival) {
			h.LastArrival, worked = p.Arrived, true
		}
	}
	provesNothing := in.Repaired || h.Ignored && age >= firstRetry || h.Blind && live
	// A drain leaves nothing to restart in place.
	if worked || provesNothing || s.Drained && !before.Drained {
		h.Tried = nil
	}
	h.Tried = slices.DeleteFunc(slices.Clone(h.Tried), func(id string) bool {
		// A host that stopped being fit during its election lost it for that reason, which is no sign of a FAULT.
		lapsed := age < attribute.Lag && isFit(before.Peers, id) && !isFit(s.Peers, id)
		return lapsed || !slices.ContainsFunc(s.Peers, func(p share.Peer) bool { return p.ID == id })
	})
}

func isFit(peers []share.Peer, id string) bool {
	return slices.ContainsFunc(peers, func(p share.Peer) bool { return p.ID == id && p.Value >= valueFit })
}

func (h Handover) releaseDeadline() time.Time { return h.ReleaseAt.Add(share.ReleaseLimit + settle) }

func (s *State) hasRelease(state share.Release) bool {
	return slices.ContainsFunc(s.Copies, func(own Copy) bool { return own.Release == state })
}

// Standbys returns 0 unless a handover is under way. It then counts the hosts that may get the VIP with a job ready, or is 1.
func (s *State) Standbys(job string) (n int) {
	if s.Releasing == "" && s.Fault == "" {
		return 0
	}
	for _, p := range s.Peers {
		if slices.Contains(jobs(p, hostreport.Copy.Ready), job) {
			n++
		}
	}
	return max(n, 1)
}

// since returns when a condition became true, given what it returned last.
func since(last time.Time, condition bool, now time.Time) time.Time {
	if !condition {
		return time.Time{}
	} else if last.IsZero() {
		return now
	}
	return last
}

func all(peers []share.Peer, test func(share.Peer) bool) bool {
	return !slices.ContainsFunc(peers, func(p share.Peer) bool { return !test(p) })
}

// wants reports whether the holder would give the VIP to a peer.
func (s *State) wants(c comparison, p share.Peer, live bool) bool {
	// Its report may be older than the last move, and ask for a version that is being tried here.
	newer := slices.ContainsFunc(p.Copies, func(theirs hostreport.Copy) bool { return theirs.OnTrial && !hasVersion(c.self, theirs) })
	asks := p.Asks == vip.CauseRequest && !s.Chosen || p.Asks == vip.CauseUpdate && newer
	return c.better(p) || live && asks && c.lacks(p) == 0
}

// likelyWinners returns the peers with the highest track value, one of which keepalived would elect.
func likelyWinners(peers []share.Peer) []share.Peer {
	return slices.DeleteFunc(slices.Clone(peers), func(p share.Peer) bool {
		return slices.ContainsFunc(peers, func(other share.Peer) bool { return other.Value > p.Value })
	})
}

// sparesFollowers reports whether the holder should give its jobs time to restart in place, since a move would stop another.
func (s *State) sparesFollowers(c comparison) bool {
	asked := slices.ContainsFunc(c.peers, func(p share.Peer) bool { return p.Asks != "" })
	return s.Held && c.followed && !s.Ineligible && !asked && !s.hasBrokenCopy()
}

func (s *State) hasBrokenCopy() bool {
	return slices.ContainsFunc(s.Copies, func(own Copy) bool { return own.Broken && !own.Unsteered && !own.Ended })
}

func (s *State) hasJustFailed(now time.Time) bool {
	return slices.ContainsFunc(s.Copies, func(c Copy) bool { return !c.Unsteered && now.Sub(c.FailedAt) < settle })
}

// retryIsDue reports whether nothing has served here for so long that any host which might do better is worth a try.
func (s *State) retryIsDue(c comparison, idleSince, now time.Time, live bool) bool {
	pause, worthIt := firstRetry, !c.fit()
	if next, found := longestBroken(c.peers...); live && found && !worthIt {
		pause, worthIt = backoff.Nth(max(next.Failures-brokenAt, 0), firstRetry, longestRetry), true
	}
	if !live { // as when a drain has stopped the watcher
		worthIt = worthIt || s.Drained || s.hasBrokenCopy()
	}
	trying := slices.ContainsFunc(s.Copies, Copy.up) // a broken copy that has been started again may work now
	return worthIt && !trying && !idleSince.IsZero() && !now.Before(idleSince.Add(pause))
}

// cause returns why the holder gives the VIP up.
func (s *State) cause(c comparison, now time.Time) vip.Cause {
	has := func(test func(Copy) bool) bool { return slices.ContainsFunc(s.Copies, test) }
	asking := slices.IndexFunc(c.peers, func(p share.Peer) bool { return p.Asks != "" })
	switch {
	case s.hasJustFailed(now):
		return vip.CauseCrash
	case s.Ineligible:
		return vip.CauseDrain
	case asking >= 0 && c.peers[asking].Asks == vip.CauseRequest:
		return vip.CauseRequest
	case asking >= 0 || has(func(own Copy) bool { return own.Phase == share.Stopping }):
		return vip.CauseUpdate
	case has(func(own Copy) bool { return own.Failures > 0 && (own.Broken || !own.up()) }):
		return vip.CauseCrash
	}
	return vip.CauseNotFit
}

// WakeAt returns when a step is due sooner than in a second, or zero.
func (h Handover) WakeAt(now time.Time) time.Time {
	switch at := h.BetterSince.Add(settle); {
	case h.Fault != "":
		return h.FaultAt.Add(FaultLimit)
	case h.Releasing != "":
		return h.releaseDeadline()
	case !at.After(now):
	case h.HeldSince.Add(roundTrip).After(now):
		return h.HeldSince.Add(roundTrip)
	default:
		return at
	}
	return time.Time{}
}

// HandingOver reports whether a run that is stopping should still wait for the VIP to leave.
func (h Handover) HandingOver(now time.Time) bool { return !h.WakeAt(now).IsZero() }
