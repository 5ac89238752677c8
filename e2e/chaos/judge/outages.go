package judge

import (
	"slices"
	"time"
)

const (
	// longestVacancy is how long the VIP may have no holder while some host is free
	// to take it: keepalived's own three adverts and a bit, and time for a busy machine.
	longestVacancy = 6 * time.Second
	// longestStart is how long a holder that could serve may leave clients without an answer.
	longestStart = reaction
	// longestOutage is how long steering may, while any host could serve.
	longestOutage = 10 * time.Second
	// firstCheck is how long a program has to pass its first -check. Until then one that hangs is like one that is slow to start.
	firstCheck = 30 * time.Second
	// arpLife is how long the client's ARP entry may name the loser of a split brain. The winner announces the VIP every 5 s.
	arpLife = 7 * time.Second
)

// free returns when a host's keepalived could take the VIP.
func (r *Record) free(host string) periods { return r.when(host, barring...).not() }

// able returns when a host would serve a job if it had the VIP.
func (r *Record) able(host, job string) periods {
	return r.when(host, HasRun.Of(job)).without(r.when(host, ProgramBroken.Of(job), BadVersion.Of(job), PoweredOff))
}

func (t *trial) vacancies() {
	vacant := onAny(t.Hosts, t.held).not().within(t.round.Period)
	for _, host := range t.Hosts {
		if long := vacant.and(t.free(host)).longerThan(longestVacancy); len(long) > 0 {
			t.fail(Vacates, "%s the VIP had no holder, though %s could take it", long[0], host)
			return
		}
	}
}

// waitingClients fails if a client went on waiting for a host that had lost the VIP, and could have told it.
func (t *trial) waitingClients() {
	for _, host := range t.Hosts {
		rivals := onAny(t.others(host), func(rival string) periods { return t.when(rival, HasAddress) })
		gone := onAny(t.others(host), t.held).without(t.when(host, HasAddress))
		mute := t.when(host, slices.Concat(nomadAbsent, []State{PluginFrozen, PluginKilled})...).prolonged(agentStart).
			or(t.when(host, HasAddress).and(rivals).longerThan(Recording))
		for _, wait := range t.when(host, HasWaitingClient) {
			stranded := gone.within(wait).within(t.round.Period)
			if len(stranded) == 0 || mute.touches(wait) {
				continue
			}
			if t.Acts["waiting clients reset"]++; len(stranded.longerThan(reaction)) > 0 {
				t.fail(FailsClients, "%s a client waited on %s, which had lost the VIP", stranded.longerThan(reaction)[0], host)
			}
		}
	}
}

// outages fails if a job's port was silent while the holder could serve, or with steering while any host could.
func (t *trial) outages(job string) {
	silent := t.when(Everyone, RunSilent.Of(job)).within(t.round.Period)
	t.Acts["outages of run"] += len(silent)
	frozen := onAny(t.Hosts, func(host string) periods { return t.held(host).and(t.frozenPlugin(host)) })
	for _, host := range t.Hosts {
		served := silent.and(t.able(host, job))
		misled := excusable{StaleARP, t.misled(host, job)}
		if t.outage(job, host+" held the VIP and could serve", served.and(t.held(host)), longestStart, misled) {
			return
		}
		if t.Steering && t.outage(job, host+" could take the VIP and serve", served.and(t.couldGet(host, job)), longestOutage, misled, excusable{FrozenSteering, frozen}) {
			return
		}
	}
}

// couldGet returns when steering could give a host the VIP for a job's sake. It cannot without a track
// directory, nor while the holder's program awaits its first check, nor at the cost of another job.
func (r *Record) couldGet(host, job string) periods {
	kept := onAny(r.others(host), func(holder string) periods {
		tried := r.held(holder).and(r.when(holder, HangingVersion.Of(job)))
		keeps := r.when(holder, Unsteerable).or(tried.without(tried.lasted(firstCheck)))
		for _, other := range SteeredJobs {
			keeps = keeps.or(r.able(holder, other).without(r.able(host, other)))
		}
		return r.held(holder).and(keeps)
	})
	return r.free(host).without(r.when(host, Unsteerable)).without(kept)
}

// excusable is the times for which an allowance applies.
type excusable struct {
	allowance Allowance
	times     periods
}

// outage fails if a silence is over its limit once the excusable times are taken out, and reports whether it did.
func (t *trial) outage(job, though string, silences periods, limit time.Duration, excuses ...excusable) (failed bool) {
	for _, silence := range silences.longerThan(limit) {
		rest := periods{silence}
		for _, e := range excuses {
			rest = rest.without(e.times)
		}
		if len(rest.longerThan(limit)) > 0 {
			t.fail(FailsClients, "%s, for %s, %s gave no answer, though %s", silence, silence.length().Round(100*time.Millisecond), job, though)
			return true
		}
		for _, e := range excuses {
			if e.times.touches(silence) {
				t.excuse(e.allowance, "%s %s gave no answer, though %s", silence, job, though)
			}
		}
	}
	return false
}

// misled returns when the client called another host that had the address beside this
// one, or had just had it, and could not serve. No host can see or mend that.
func (r *Record) misled(host, job string) periods {
	return onAny(r.others(host), func(rival string) periods {
		split := r.when(host, HasAddress).and(r.when(rival, HasAddress))
		return split.prolonged(arpLife).and(r.when(rival, InARPCache)).without(r.held(rival).and(r.able(rival, job)))
	})
}

// frozenPlugin returns when nothing steered on a host, up to the ceiling.
func (r *Record) frozenPlugin(host string) periods {
	frozen := r.when(host, PluginFrozen)
	return frozen.without(frozen.lasted(longestDelay))
}
