// Package lease decides which one copy of a job may be active. It does no I/O and reads no clock.
//
// The lease is a Record in a Nomad variable, which is only ever written by check-and-set. Its holder
// counts the lease's duration from when it sent its last write, and every other copy from when it
// first saw that write. So the holder's time runs out first, and the clocks need agree only in their rate.
// instep.go says which copies have data that is good enough to take it.
package lease

import (
	"cmp"
	"errors"
	"time"
)

const (
	// Default is the lease of a job with hooks.
	Default = 15 * time.Second
	// Shortest leaves time for a second try at each renewal.
	Shortest = 5 * time.Second
	// RenewEvery leaves the default lease 11.75 s for each renewal. An agent answers nothing for
	// the 10 s in which it dials a dead server, as it often does after the leader's death.
	RenewEvery = time.Second

	// A write that has no answer is sent again after resendAfter, and one that has failed after retryAfter.
	resendAfter = time.Second
	retryAfter  = 250 * time.Millisecond
	// A holder that has not written for silentAfter is taken for dead, though its lease still stands.
	silentAfter = 5 * time.Second
	// WatchWait is how long a read may wait for a change. A copy that has had no answer for cutOffAfter could not take the lease.
	WatchWait   = 3 * time.Second
	cutOffAfter = 8 * time.Second
	// yieldFor is how long a host stays out of VRRP once it has had the VIP beside a live holder.
	yieldFor = 30 * time.Second
)

// Config is what a copy knows from its start.
type Config struct {
	Duration time.Duration
	// Process is random, and new at each start.
	Process, Allocation string
	// GuardsData means that only a copy which is in step may take the lease.
	GuardsData bool
}

// State is all that one copy knows. It is a plain value.
type State struct {
	Config
	// Note is to be saved whenever it changes.
	Note Note

	// index is the variable's, which was first seen at seenAt. heardAt is the time of the last answer, or zero.
	index           uint64
	seenAt, heardAt time.Time
	// record is the last good one, and problem says why the variable does not hold that now.
	record  Record
	problem error

	// renewed is when the last write of this copy's present hold was sent, or zero. No write before gaveUp counts.
	renewed, gaveUp time.Time
	served          bool
	// writeAt is when the next write may be sent.
	writeAt time.Time

	// rivalled counts another holder's renewals since this host got the VIP.
	rivalled   int
	yieldUntil time.Time

	progress
}

// errLost is the problem of a variable that is missing, or older than what this copy has seen.
var errLost = errors.New("it is missing, as for a new job, or out of date")

// Observe takes the answer to a read or a write that was sent at askedAt.
func (s *State) Observe(stored Stored, askedAt, now time.Time) {
	known := s.Known()
	if s.heardAt = now; known && (stored.Index == s.index || stored.Index < s.index && askedAt.Before(s.seenAt)) {
		return
	}
	r, err := Decode[Record](stored.Text)
	if stored.Index == 0 || err == nil && s.outdates(r) {
		err = errLost
	}
	s.index, s.seenAt, s.problem, s.writeAt = stored.Index, now, err, time.Time{}
	if !known {
		s.countedAt = now
	}
	if err != nil {
		return
	}
	before, sent := s.record, time.Unix(0, r.Sent)
	switch s.record = r; {
	case s.mine() && sent.After(s.gaveUp):
		s.renewed = sent
	case r.Stage != Unknown || !s.InStep():
		s.renewed = time.Time{}
	}
	if r.Stage == Serving && !s.mine() {
		s.rivalled++
	}
	s.served = s.served && r.Term == before.Term
	s.follow(before, now)
}

// WriteFailed takes the failure of a write, which may still be carried out.
func (s *State) WriteFailed(now time.Time) {
	if retry := now.Add(retryAfter); retry.Before(s.writeAt) {
		s.writeAt = retry
	}
}

// Known reports whether Nomad has ever answered.
func (s State) Known() bool { return !s.heardAt.IsZero() }

// Problem says why the variable holds no good record, or is nil.
func (s State) Problem() error { return s.problem }

func (s State) mine() bool {
	return s.record.Holder == s.Process && !s.record.Stage.free() && s.record.Stage != Unknown
}

// Unreturned reports whether the variable still names this copy as the holder.
func (s State) Unreturned() bool { return s.problem == nil && s.mine() }

// Held reports whether this copy may be active. Once that ends, it has until KillAt to stop being so.
func (s State) Held(now time.Time) bool { return now.Before(s.after(85)) }

// KillAt is when whatever may still be active is killed, and DieAt when the supervisor itself is.
// What remains of the lease allows for clocks that run apart. Both are zero without a lease.
func (s State) KillAt() time.Time { return s.after(93) }

// DieAt is explained at KillAt.
func (s State) DieAt() time.Time { return s.after(96) }

func (s State) after(percent time.Duration) time.Time {
	if s.renewed.IsZero() {
		return time.Time{}
	}
	return s.renewed.Add(s.Duration / 100 * percent)
}

func (s State) expiresAt() time.Time { return s.seenAt.Add(s.record.Duration) }

// rivalLives reports whether another copy holds the lease and has renewed it lately.
func (s State) rivalLives(now time.Time) bool {
	return !s.mine() && (s.record.Stage == Serving || s.record.Stage == Pausing) && now.Before(s.seenAt.Add(silentAfter))
}

// CutOff reports whether Nomad has been silent for too long to count on a write.
func (s State) CutOff(now time.Time) bool { return !now.Before(s.heardAt.Add(cutOffAfter)) }

// Yields reports whether this host should keep away from the VIP, since the active copy's host has it too.
func (s State) Yields() bool { return !s.yieldUntil.IsZero() }

// Input is the copy at one moment.
type Input struct {
	Now    time.Time
	HasVIP bool
	// Wanted means that the copy would be active if it had the lease, and Exposed that it may be active now.
	Wanted, Exposed bool
	// Stage is for the record while the copy holds the lease, and Ending for when it gives it up.
	Stage, Ending Stage
}

// Decide returns what to write, if anything. The write must fail unless the variable still has the Index.
// It must be called after each other change of the State or the Input, and at WakeAt.
func (s *State) Decide(in Input) (write Stored, ok bool) {
	s.hasVIP = in.HasVIP
	s.served = s.served || s.mine() && in.Stage == Serving
	switch {
	case !s.rivalLives(in.Now), s.Yields() && !in.Now.Before(s.yieldUntil):
		s.rivalled, s.yieldUntil = 0, time.Time{}
	case !in.HasVIP:
		s.rivalled = 0
	case s.rivalled >= 3 && !s.Yields(): // a holder that had lost the VIP would have said so by now
		s.yieldUntil = in.Now.Add(yieldFor)
	}
	if !s.Known() || in.Now.Before(s.writeAt) || errors.Is(s.problem, ErrLaterFormat) || s.Foreign() {
		return Stored{}, false
	}
	r, ok := s.next(in)
	if !ok {
		return Stored{}, false
	}
	if r.Stage.free() {
		s.renewed, s.gaveUp = time.Time{}, in.Now
	}
	r.Sent, s.writeAt = in.Now.UnixNano(), in.Now.Add(resendAfter)
	return Stored{s.index, Encode(r)}, true
}

func (s State) next(in Input) (r Record, write bool) {
	r = s.record
	switch holds := s.mine() || r.Stage == Unknown && s.Held(in.Now); {
	case s.problem != nil:
		// Nobody takes a lease that is missing. Its holder may not have noticed yet.
		r = s.rebuilt()
		r.Stage, r.Duration = Unknown, max(r.Duration, s.Duration)
		if errors.Is(s.problem, ErrDamaged) { // so the job is not new, and a copy that has noted nothing is not in step
			r.Floor = max(r.Floor, 1)
		}
		return r, true
	case holds && (in.Wanted || in.Exposed):
		write = r.Stage != in.Stage || !in.Now.Before(s.renewed.Add(RenewEvery))
		r.Stage = in.Stage
	case holds && s.served:
		r.Stage, write = in.Ending, true
	case holds:
		r.Stage, write = Failed, true
	case in.Wanted && (r.Stage.free() || !in.Now.Before(s.expiresAt())) && s.mayTake(in.Now):
		r.Stage, r.Term, r.Forced, write = Starting, r.Term+1, "", true
	}
	r.Holder, r.Duration, r.Primary = s.Process, s.Duration, s.Note.Copy
	if r.Stage == Serving || r.Stage == PassedOn || r.Stage == Kept {
		r.History, r.Count = cmp.Or(r.History, s.Process), r.Count+1
		if r.Floor = max(r.Floor, max(r.Count, window)-window); r.Stage != Serving {
			r.Floor = r.Count
		}
	}
	return r, write
}

// WakeAt returns the next time at which an answer of the State may change by itself, or zero.
func (s State) WakeAt(now time.Time) (first time.Time) {
	for _, at := range []time.Time{
		s.writeAt, s.renewed.Add(RenewEvery), s.after(85), s.KillAt(), s.expiresAt(),
		s.seenAt.Add(silentAfter), s.heardAt.Add(cutOffAfter), s.yieldUntil, s.waitsUntil(),
	} {
		if at.After(now) && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}
