package judge

import "time"

const (
	// longestVacancy is how long the VIP may have no holder while some host is free
	// to take it: keepalived's own three adverts and a bit, and time for a busy machine.
	longestVacancy = 6 * time.Second
	// longestStart is how long a holder that could serve may leave clients without an answer.
	longestStart = reaction
	// longestOutage is how long steering may, while any host could serve.
	longestOutage = 10 * time.Second
	// arpLife is how long the lab's client keeps an ARP entry that no longer answers.
	arpLife = 7 * time.Second
)

// free returns when a host's keepalived could take the VIP.
func (r *Record) free(host string) periods { return r.when(host, barring...).not() }

// able returns when a host would serve if it had the VIP.
func (r *Record) able(host string) periods {
	return r.when(host, HasRun).without(r.when(host, ProgramBroken, PoweredOff))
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

// outages fails if run's port was silent while the holder could serve, or with steering while any host could.
func (t *trial) outages() {
	silent := t.when(Everyone, RunSilent).within(t.round.Period)
	t.Acts["outages of run"] += len(silent)
	frozen := onAny(t.Hosts, func(host string) periods { return t.held(host).and(t.frozenPlugin(host)) })
	for _, host := range t.Hosts {
		served := silent.and(t.able(host))
		misled := excusable{StaleARP, t.misled(host)}
		if t.outage(host+" held the VIP and could serve", served.and(t.held(host)), longestStart, misled) {
			return
		}
		if t.Steering && t.outage(host+" could take the VIP and serve", served.and(t.free(host)), longestOutage, misled, excusable{FrozenSteering, frozen}) {
			return
		}
	}
}

// excusable is the times for which an allowance applies.
type excusable struct {
	allowance Allowance
	times     periods
}

// outage fails if a silence is over its limit once the excusable times are taken out, and reports whether it did.
func (t *trial) outage(though string, silences periods, limit time.Duration, excuses ...excusable) (failed bool) {
	for _, silence := range silences.longerThan(limit) {
		rest := periods{silence}
		for _, e := range excuses {
			rest = rest.without(e.times)
		}
		if len(rest.longerThan(limit)) > 0 {
			t.fail(FailsClients, "%s, for %s, run's port gave no answer, though %s", silence, silence.length().Round(100*time.Millisecond), though)
			return true
		}
		for _, e := range excuses {
			if e.times.touches(silence) {
				t.excuse(e.allowance, "%s run's port gave no answer, though %s", silence, though)
			}
		}
	}
	return false
}

// misled returns when the client called another host that had the address beside this
// one, or had just had it, and could not serve. No host can see or mend that.
func (r *Record) misled(host string) periods {
	return onAny(r.others(host), func(rival string) periods {
		split := r.when(host, HasAddress).and(r.when(rival, HasAddress))
		return split.prolonged(arpLife).and(r.when(rival, InARPCache)).without(r.held(rival).and(r.able(rival)))
	})
}

// frozenPlugin returns when nothing steered on a host, up to the ceiling.
func (r *Record) frozenPlugin(host string) periods {
	frozen := r.when(host, PluginFrozen)
	return frozen.without(frozen.lasted(longestDelay))
}
