package lease

import "time"

// window is how many of a dead primary's renewals a copy may have missed and still be in step.
const window = uint64(10 * time.Second / RenewEvery)

// progress is what this process has seen of its copy's replication.
type progress struct {
	hasVIP bool
	// passing is the last result of -ready beside the present primary. everInStep outlasts that primary.
	passing, everInStep bool
	// countedAt is when a primary was last seen to serve, or else when the record was first read.
	countedAt time.Time
}

// Mark is the lease as it stood when a run of -ready began.
type Mark struct {
	term, count uint64
	counts      bool
}

// Mark is to be taken as -ready starts. Its result says nothing while no primary serves,
// or while this host has the address that the copy replicates from. Before the job's
// first primary with a lease there may be one without.
func (s State) Mark() Mark {
	return Mark{s.record.Term, s.record.Count, !s.hasVIP && (s.record.Stage == Serving && !s.mine() || s.record.History == "")}
}

// NoteReady takes the result of a run of -ready.
func (s *State) NoteReady(began Mark, passed bool) {
	if now := s.Mark(); !began.counts || !now.counts || now.term != began.term {
		return
	}
	if s.passing = passed; passed {
		s.note(began.count)
	}
}

// Untested reports whether a primary serves that -ready has not been run beside since began.
func (s State) Untested(began Mark) bool {
	now := s.Mark()
	return now.counts && (!began.counts || now.term != began.term)
}

func (s *State) note(count uint64) {
	if s.record.History != "" && !s.Foreign() {
		s.Note.History, s.Note.Count, s.everInStep = s.record.History, max(s.Note.Count, count), true
	}
}

// follow takes a new record.
func (s *State) follow(before Record, now time.Time) {
	r := s.record
	if r.Count != before.Count {
		s.countedAt = now
	}
	s.passing = s.passing && r.Term == before.Term
	wroteIt := r.Holder == s.Process && r.Stage != Unknown
	if wroteIt || r.Stage == PassedOn && s.passing && s.Note.Count+window >= r.Count {
		s.note(r.Count)
	}
}

// outdates reports whether this copy knows of more than a record has, as after an old one was put back.
func (s State) outdates(r Record) bool {
	best := s.rebuilt()
	return best.History != "" && (r.History == "" || r.History == best.History && r.Count < best.Count)
}

// rebuilt returns the newest record that this copy can vouch for.
func (s State) rebuilt() Record {
	if s.Note.Count > s.record.Count && !s.Foreign() {
		return Record{History: s.Note.History, Count: s.Note.Count, Floor: s.Note.Count}
	}
	return s.record
}

// Foreign reports whether this copy's data has nothing to do with the primary's. That takes a lost
// record and a new start from an empty copy. Replication would overwrite the data.
func (s State) Foreign() bool {
	return s.GuardsData && s.Note.History != "" && s.record.History != "" && s.Note.History != s.record.History
}

// Forced reports whether `move -force` has chosen some copy.
func (s State) Forced() bool { return s.record.Forced != "" }

// exempt reports whether the copy may take the lease whatever -ready has said.
// The last primary's Note is too old if its disk has been restored from a backup.
func (s State) exempt() bool {
	r := s.record
	return !s.GuardsData || s.Forced() && r.Forced == s.Allocation || r.History != "" && r.Primary == s.Note.Copy && s.Note.Count+window >= r.Count
}

// InStep reports whether the copy's data is good enough for a primary.
func (s State) InStep() bool {
	r := s.rebuilt()
	return s.exempt() || (r.History == "" || s.Note.History == r.History) && s.Note.Count >= r.Floor
}

// waitsUntil is how long a copy that has restarted since it was in step leaves the lease
// to the last primary, which has every write. After a power cut both may be on their way.
func (s State) waitsUntil() time.Time {
	if s.everInStep || s.exempt() || s.record.History == "" {
		return time.Time{}
	}
	return s.countedAt.Add(2 * s.Duration)
}

func (s State) mayTake(now time.Time) bool { return s.InStep() && !now.Before(s.waitsUntil()) }

// Lags reports whether there is a primary to follow, and -ready does not say that the copy does.
func (s State) Lags(now time.Time) bool {
	return !s.passing && !s.exempt() && !s.hasVIP && (s.record.History == "" || s.rivalLives(now))
}

// Eligible reports whether the VIP may be brought here, since the copy would take the lease once that is free.
func (s State) Eligible(now time.Time) bool {
	return !s.CutOff(now) && !s.Yields() && !s.Lags(now) && s.mayTake(now)
}
