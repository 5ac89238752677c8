package judge

import (
	"slices"
	"time"
)

const (
	// RequestLife is how long a request to move the VIP stands before `move` withdraws it.
	RequestLife = 30 * time.Second
	// movesPerRequest lets a third host have the VIP in between, if the target is slow to hear of it.
	movesPerRequest = 2
	// triesPerHost is how often a host with a broken program is worth a handover. Until
	// its program has been started there and has crashed twice, nothing shows that it is broken.
	triesPerHost = 2
	// movesPerVersion is the move to a new version's first copy, and one before it if the holder is replaced first.
	movesPerVersion = 2
	// retryPause is how long nothing must have served on the holder before any other host is worth a try.
	retryPause = 5 * time.Second
	// advert is keepalived's interval. The loser of a split yields at the first that it hears.
	advert = time.Second
)

// delayingAdvice can keep a host's plugin from hearing what its watcher reads in Nomad.
var delayingAdvice = []State{PluginFrozen, WatcherFrozen, NomadFrozen, NomadDown, LinkDown, NoCarrier}

// moves fails each time that a host lost the VIP with no fault or request to account for it.
// Every move has such a loss, also one in which another host takes the VIP first.
func (t *trial) moves() {
	type loss struct {
		host   string
		tenure Period
	}
	var losses []loss
	for _, host := range t.Hosts {
		for _, tenure := range t.when(host, HasAddress) {
			if t.inRound(tenure.To) {
				losses = append(losses, loss{host, tenure})
			}
		}
	}
	slices.SortFunc(losses, func(a, b loss) int { return a.tenure.To.Compare(b.tenure.To) })

	moved := map[Span]int{}
	for _, l := range losses {
		host, at := l.host, l.tenure.To
		reason, better := t.reasonToHandOver(host, at)
		switch {
		case t.when(host, barring...).touches(moment(at).widened(reaction, Recording)), t.lostSplit(host, at):
			t.Acts["moves by keepalived"]++
		case better, t.Steering && (t.wasAskedToMove(host, at, moved) || t.wasIdle(host, l.tenure) || t.wasTrial(host, at, moved)):
			t.Acts["moves by steering"]++
		case t.lostTie(host, l.tenure):
			t.excuse(TiedElection, "%s had the address %s", host, l.tenure)
		case reason != "":
			t.fail(MovesVIP, "at %s %s gave the VIP up as %s, though no other host was better", Clock(at), host, reason)
		default:
			t.fail(MovesVIP, "at %s %s lost the VIP, though it could serve and nothing had struck it", Clock(at), host)
		}
	}
}

// lostSplit reports whether another host had the address too, after a fault had kept their adverts apart.
func (t *trial) lostSplit(host string, at time.Time) bool {
	deaf := []State{Partitioned, KeepalivedFrozen, LinkDown, NoCarrier}
	return slices.ContainsFunc(t.others(host), func(rival string) bool {
		return t.when(rival, HasAddress).touches(moment(at).widened(Recording, Recording)) &&
			t.when(host, deaf...).or(t.when(rival, deaf...)).touches(before(at, reaction))
	})
}

// lostTie reports whether the host and another took a vacant VIP together, and this one yielded at once.
func (t *trial) lostTie(host string, tenure Period) bool {
	return tenure.length() <= advert+Recording && slices.ContainsFunc(t.others(host), func(rival string) bool {
		return slices.ContainsFunc(t.when(rival, HasAddress), func(p Period) bool {
			return p.From.Sub(tenure.From).Abs() <= Recording && p.From.Before(tenure.To) && p.To.After(tenure.To)
		})
	})
}

// reasonToHandOver returns what steering had against the host, or "", and whether another host was better.
func (t *trial) reasonToHandOver(host string, at time.Time) (reason string, better bool) {
	if !t.Steering {
		return "", false
	}
	w := t.window(host, at, PluginFrozen).widened(0, Recording)
	for _, job := range SteeredJobs {
		if !t.able(host, job).covers(w) || t.when(host, ProgramKilled.Of(job), RunKilled.Of(job), RunStopped.Of(job)).touches(w) || t.mayBeBroken(host, job, w.From) {
			reason = "its copy of " + job + " failed"
			if slices.ContainsFunc(t.others(host), func(peer string) bool { return t.promising(peer, job).touches(t.lastHeard(host, peer, at)) }) {
				return reason, true
			}
		}
	}
	if w = t.window(host, at, delayingAdvice...); t.when(host, Ineligible).touches(w) {
		reason = "it was ineligible"
		better = onAny(t.others(host), func(peer string) periods {
			return t.free(peer).without(t.when(peer, Ineligible))
		}).touches(w)
	}
	return reason, better
}

// lastHeard returns the moments that a peer's last report to a host can be of. A fault on either holds the next one up.
func (t *trial) lastHeard(host, peer string, at time.Time) Period {
	return Period{earliest(t.window(host, at, delayingAdvice...).From, t.window(peer, at, delayingAdvice...).From), at.Add(Recording)}
}

// promising returns when a host could take the VIP and, for all that anyone could know, serve.
func (t *trial) promising(host, job string) periods {
	var known []Period
	for _, broken := range t.when(host, ProgramBroken.Of(job)) {
		if tries := t.when(host, HasAddress).within(broken); len(tries) >= triesPerHost {
			known = append(known, Period{tries[triesPerHost-1].From, broken.To})
		}
	}
	return t.free(host).and(t.when(host, HasRun.Of(job))).without(known)
}

// wasAskedToMove reports whether a request for another host stood and had a move left, and counts that move.
func (t *trial) wasAskedToMove(host string, at time.Time, moved map[Span]int) bool {
	heard := t.window(host, at, delayingAdvice...).widened(RequestLife, 0)
	for _, s := range t.Spans {
		if s.State == MoveRequested && s.Host != host && s.period().overlaps(heard) && moved[s] < movesPerRequest {
			moved[s]++
			return true
		}
	}
	return false
}

// wasIdle reports whether nothing had served on the host for a retry's pause, and another could take the VIP.
func (t *trial) wasIdle(host string, tenure Period) bool {
	idle := before(tenure.To, retryPause-Recording)
	return tenure.length() >= idle.length() && onAny(t.others(host), t.free).touches(idle) &&
		!slices.ContainsFunc(SteeredJobs, func(job string) bool { return t.able(host, job).longerThan(reaction).touches(idle) })
}

// wasTrial reports whether a version of this round had a move left, and another host a copy to try, and counts that move.
func (t *trial) wasTrial(host string, at time.Time, moved map[Span]int) bool {
	for _, job := range SteeredJobs {
		most := map[State]int{Deployed.Of(job): movesPerVersion, BadDeployed.Of(job): 2 * movesPerVersion} // its revert is a version too
		ready := onAny(t.others(host), func(peer string) periods { return t.promising(peer, job) }).touches(before(at, reaction))
		for _, s := range t.Spans {
			if ready && moved[s] < most[s.State] && t.inRound(s.From) && s.From.Before(at) {
				moved[s]++
				return true
			}
		}
	}
	return false
}

// MayBeChosen reports whether a host's track file may name it as the target of a move. That
// lasts while the request stands, and then for as long as the host keeps the VIP. A holder has
// the same value while another host's copy has been broken and has not served since.
func (r *Record) MayBeChosen(host string, at time.Time) bool {
	for _, job := range SteeredJobs {
		if slices.ContainsFunc(r.others(host), func(peer string) bool { return len(r.failures(peer, job, at)) >= brokenAt }) {
			return true
		}
	}
	since := at
	for _, tenure := range r.when(host, HasAddress).and(periods{{time.Time{}, at}}) {
		if tenure.To.Equal(at) {
			since = tenure.From
		}
	}
	return r.when(host, MoveRequested).touches(Period{since.Add(-RequestLife), at})
}
