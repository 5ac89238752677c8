package judge

import (
	"fmt"
	"slices"
	"time"
)

const (
	// Convergence is how long after the last fault everything must agree.
	Convergence = 45 * time.Second
	// LongestPause is how much longer one of Nomad's pauses may make that. Its leader waits that
	// long for a server that has taken an evaluation, and schedules nothing else of that job. A client
	// that fails to read the allocation that a new one replaces waits up to that long to try again.
	// A server that has not heard of its leader is put right when it next compares members with a peer.
	LongestPause = time.Minute
	// CatchUp is how long a pause still counts after it was last seen: time for an attribute, a stop and a start.
	CatchUp = 20 * time.Second
	// overdue is how long an evaluation must have been due to count as withheld, and not just as queued.
	overdue = 10 * time.Second
)

// Kind is a way to disagree with the kernel.
type Kind string

// The kinds of disagreement.
const (
	// Unplaced is a job that lacks a running allocation on the host, or with no host on any that would do.
	Unplaced Kind = "is not placed"
	// Misplaced is a live allocation that should have ended.
	Misplaced Kind = "is misplaced"
	WrongTask Kind = "has a task in the wrong state"
	PortShut  Kind = "does not serve"
	PortOpen  Kind = "serves"

	KeyMissing   Kind = "lacks a key"
	KeyWrong     Kind = "has a wrong key"
	WrongAddress Kind = "has not one holder"
	WrongNode    Kind = "is seen wrongly by the servers"
	// Unready is a host that could serve, and says that it could not.
	Unready        Kind = "is not ready"
	WrongTrackFile Kind = "has a wrong track file"
	NoPlugin       Kind = "has no plugin"
	NoWatcher      Kind = "has no watcher that answers"
	WatcherCutOff  Kind = "has a watcher that cannot reach Nomad"
	WrongMetric    Kind = "has a wrong metric"
	// Unmet is anything else that the run has waited for, such as an answer from Nomad.
	Unmet Kind = "keeps the run waiting"
)

// Disagreement is one thing that is not as it should be. Host and Job are "" where they do not apply.
type Disagreement struct {
	Kind      Kind
	Host, Job string
	Detail    string
}

func (d Disagreement) String() string {
	subject := d.Job + d.Host
	if d.Job != "" && d.Host != "" {
		subject = d.Job + " on " + d.Host
	} else if subject == "" {
		subject = "the cluster"
	}
	if d.Detail == "" {
		return fmt.Sprintf("%s %s", subject, d.Kind)
	}
	return fmt.Sprintf("%s %s (%s)", subject, d.Kind, d.Detail)
}

// Pause is Nomad's own evidence that it stands still.
type Pause struct {
	// Cause is WithheldEvaluation, DelayedRead, UnknownLeader or Revived.
	Cause     Allowance
	Host, Job string
	// Due is when a pending evaluation could first have been scheduled.
	Due time.Time
}

// Look is the whole cluster at one time.
type Look struct {
	At            time.Time
	Disagreements []Disagreement
	Pauses        []Pause
}

// Wait is a time in which the cluster had to come right.
type Wait struct {
	// From is the end of the faults, or with Despite the start of one that lasts.
	From    time.Time
	Despite bool
	// Looks begin CatchUp before the limit, so a prompt wait has none.
	Looks []Look
}

func (t *trial) waits() {
	for _, w := range t.round.Waits {
		t.wait(w)
	}
}

// wait fails on the first look past the limit that has a disagreement which no pause explains.
func (t *trial) wait(w Wait) {
	lastSeen := map[Pause]time.Time{}
	excused := map[Allowance]Disagreement{}
	for i, look := range w.Looks {
		for _, p := range look.Pauses {
			if t.hasCause(p, w, look.At) {
				lastSeen[p] = look.At
			}
		}
		late := look.At.Sub(w.From)
		if late <= Convergence {
			continue
		}
		// An effect outlasts its cause: a port opens some time after its job has been placed.
		var recent, unexplained []Disagreement
		for _, earlier := range w.Looks[:i+1] {
			for _, d := range earlier.Disagreements {
				if look.At.Sub(earlier.At) <= CatchUp && !slices.Contains(recent, d) {
					recent = append(recent, d)
				}
			}
		}
		for _, d := range look.Disagreements {
			explained := d.Kind == Unready && slices.ContainsFunc(SteeredJobs, func(job string) bool { return t.mayBeBroken(d.Host, job, look.At) })
			for p, seen := range lastSeen {
				if late <= Convergence+LongestPause && look.At.Sub(seen) <= CatchUp && p.explains(d, recent) {
					explained, excused[p.Cause] = true, d
				}
			}
			if !explained {
				unexplained = append(unexplained, d)
			}
		}
		if len(unexplained) > 0 {
			t.fail(Diverges, "at %s, after %s: %v", Clock(look.At), late.Round(time.Second), unexplained)
			return
		}
	}
	for _, cause := range []Allowance{WithheldEvaluation, DelayedRead, UnknownLeader, Revived} {
		if d, used := excused[cause]; used {
			t.excuse(cause, "after %s, %s", Convergence, d)
		}
	}
}

// hasCause reports whether a fault accounts for a pause. Each needs the loss of a server.
func (t *trial) hasCause(p Pause, w Wait, seen time.Time) bool {
	switch p.Cause {
	case WithheldEvaluation:
		return t.serverWasLost(nomadAbsent...) && seen.Sub(p.Due) >= overdue
	case UnknownLeader:
		return t.serverWasLost(nomadAbsent...) && !w.Despite // while a fault lasts, a server may well lack its leader
	case Revived:
		return t.MayRevive(t.round.Period)
	}
	return t.serverWasLost(nomadAbsent...)
}

// MayRevive reports whether, in a period or just before it, a server can have held up a client's report.
func (r *Record) MayRevive(p Period) bool {
	held := onAny(r.Hosts, func(host string) periods { return r.when(host, NomadFrozen, LinkDown, NoCarrier) })
	return held.touches(p.widened(LongestPause, 0))
}

// explains reports whether a pause accounts for a disagreement, either
// itself or through another.
func (p Pause) explains(d Disagreement, all []Disagreement) bool {
	return p.causes(d) || slices.ContainsFunc(all, func(root Disagreement) bool {
		return root.leadsTo(d) && p.explains(root, all)
	})
}

func (p Pause) causes(d Disagreement) bool {
	here := d.Host == p.Host
	switch p.Cause {
	case WithheldEvaluation:
		return d.Job == p.Job && (d.Kind == Unplaced || d.Kind == Misplaced)
	case DelayedRead:
		return d.Job == p.Job && d.Kind == Unplaced && (here || d.Host == "")
	case UnknownLeader: // that server fails every call, and its host's watcher can ask no other
		return here && (d.Kind == WatcherCutOff || d.needsWatcher())
	case Revived: // if it has a static port, Nomad places nothing more on its node
		return d.Kind == Misplaced && here && d.Job == p.Job || d.Kind == Unplaced && (here || d.Host == "")
	}
	return false
}

// needsWatcher reports whether only a call of the host's watcher would end a disagreement.
func (d Disagreement) needsWatcher() bool {
	return d.Kind == Misplaced && follows(d.Job) || d.Kind == WrongTask && d.Job == StandbyJob
}

// leadsTo reports whether one disagreement brings another with it.
func (d Disagreement) leadsTo(effect Disagreement) bool {
	sameHost, sameJob := effect.Host == d.Host, effect.Job == d.Job
	switch {
	case d.Kind == Unplaced && d.Job == WatcherJob:
		return sameHost && (effect.Kind == NoWatcher || effect.Kind == KeyMissing || effect.needsWatcher() || sameJob && effect.Kind == WrongTask)
	case d.Kind == Unplaced:
		return sameHost && (sameJob && (effect.Kind == PortShut || effect.Kind == WrongTask) || slices.Contains(SteeredJobs, d.Job) && effect.Kind == Unready)
	case d.Kind == Misplaced && follows(d.Job): // a service job's successor waits for it
		return sameJob && (sameHost && effect.Kind == PortOpen || effect.Kind == Unplaced && d.Job != SystemJob)
	case d.Kind == WrongTask:
		return sameHost && sameJob && (effect.Kind == PortOpen || effect.Kind == PortShut)
	}
	return false
}
