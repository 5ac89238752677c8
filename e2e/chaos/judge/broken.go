package judge

import (
	"slices"
	"time"
)

// A copy is broken after brokenAt failures with no service of provenAfter in between, or after one
// on trial, and for brokenFor after the last.
const (
	brokenAt    = 2
	provenAfter = 10 * time.Second
	brokenFor   = time.Minute
)

// failures returns when the faults can have made a host's copy fail since it last served for long enough, oldest first.
func (r *Record) failures(host, job string, at time.Time) (times []time.Time) {
	past := Period{To: at}
	killed := r.when(host, ProgramKilled.Of(job), RunKilled.Of(job))
	if served := r.held(host).and(r.able(host, job)).without(killed).within(past).longerThan(provenAfter + reaction); len(served) > 0 {
		past.From = served[len(served)-1].To
	}
	for _, p := range killed.within(past) {
		times = append(times, p.To)
	}
	for _, p := range r.held(host).and(r.when(host, ProgramBroken.Of(job))).within(past) {
		times = append(times, p.From, p.To) // it is started again in place
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// mayBeBroken reports whether steering may count a host's copy as not ready, though its program would work.
func (r *Record) mayBeBroken(host, job string, at time.Time) bool {
	times := r.failures(host, job, at)
	return r.Steering && len(times) > 0 && at.Sub(times[len(times)-1]) <= brokenFor+reaction && (len(times) >= brokenAt || r.mayBeOnTrial(job, at))
}

// mayBeOnTrial reports whether no copy that has started since the job's last deployment has served for long enough.
func (r *Record) mayBeOnTrial(job string, at time.Time) bool {
	deployed := r.when(Everyone, Deployed.Of(job), BadDeployed.Of(job)).within(Period{To: at})
	return len(deployed) > 0 && !slices.ContainsFunc(r.Hosts, func(host string) bool {
		copies := slices.DeleteFunc(r.able(host, job), func(p Period) bool { return p.From.Before(deployed[len(deployed)-1].From) })
		return len(copies.and(r.held(host)).within(Period{To: at}).longerThan(provenAfter+reaction)) > 0
	})
}
