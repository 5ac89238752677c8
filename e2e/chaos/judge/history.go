package judge

import (
	"slices"
	"time"
)

const (
	// reaction is how long after a change an act may still rest on the state
	// before it: the deadline of one call.
	reaction = 3 * time.Second
	// Recording is how late the run may itself have seen a change.
	Recording = time.Second
	// longestDelay is the ceiling on how old that state may be, however long a host was frozen or cut off.
	longestDelay = time.Minute
	// agentStart is how long Nomad's agent may take from its start until it has restored its tasks.
	agentStart = 15 * time.Second
)

// State is something that is true of a host for a time.
type State string

// Of returns a state of `run` for one of the SteeredJobs. As it stands, it is the first one's.
func (s State) Of(job string) State {
	if job == SecondJob {
		return s + " (second job)"
	}
	return s
}

// What the kernel and a client of the VIP show.
const (
	HasAddress     State = "has the address"
	HasRun         State = "has a process of run"
	BadVersion     State = "has a version of run's job that cannot serve"
	HangingVersion State = "has a version of run's job that hangs"
	InARPCache     State = "is in the client's ARP entry"
	// HasWaitingClient lasts until the client's end of the connection has closed.
	HasWaitingClient State = "has a client waiting on a connection"
	// These two are states of Everyone.
	RunSilent    State = "gets no answer from run's port"
	ConsulSilent State = "gets no answer from Consul"
)

// Everyone is the host of a state that belongs to none.
const Everyone = "the client"

// The faults that last.
const (
	PoweredOff        State = "is off"
	LinkDown          State = "has its link down"
	NoCarrier         State = "has no carrier"
	Partitioned       State = "is cut off from VRRP"
	InFault           State = "is kept in FAULT"
	KeepalivedStopped State = "has keepalived stopped"
	KeepalivedKilled  State = "has keepalived killed"
	KeepalivedFrozen  State = "has keepalived frozen"
	WatcherFrozen     State = "has the watcher frozen"
	PluginFrozen      State = "has the plugin frozen"
	NomadFrozen       State = "has Nomad frozen"
	NomadDown         State = "has Nomad down"
	ConsulFrozen      State = "has Consul frozen"
	ConsulDown        State = "has Consul down"
	ProgramBroken     State = "has run's program broken"
	Ineligible        State = "is ineligible"
	JobStopped        State = "has run's job stopped" // a state of Everyone
	Draining          State = "is draining"
	Unsteerable       State = "has a track directory that was made again or cannot be written"
)

// The faults that are over at once. Their spans have no length.
const (
	WatcherKilled State = "has its watcher killed"
	PluginKilled  State = "has its plugin killed"
	ProgramKilled State = "has run's program killed"
	RunKilled     State = "has run killed"
	RunStopped    State = "has run stopped"
	KeysRemoved   State = "has its keys or its session removed"
	MoveRequested State = "is the target of a move"
	TrackFileLost State = "has its track file reset or removed"
	// These two are states of Everyone.
	Deployed    State = "deploys a version of run's job"
	BadDeployed State = "deploys a bad version of run's job"
)

// Voiding are the states in which a host's address does not count as held.
var Voiding = []State{PoweredOff, KeepalivedKilled, LinkDown, NoCarrier}

var (
	unplugged = []State{LinkDown, NoCarrier}
	// barring keeps a host's keepalived from taking the VIP.
	barring = slices.Concat(Voiding, []State{InFault, KeepalivedStopped, KeepalivedFrozen})
	// agentEnded costs Nomad's agent what it had in memory.
	agentEnded = []State{PoweredOff, NomadDown}
	// nomadAbsent keeps a host's Nomad client and server from the others.
	nomadAbsent = slices.Concat(agentEnded, unplugged, []State{NomadFrozen})
)

// Span is a time in which a host was in a state. To is zero while it lasts.
type Span struct {
	Host     string
	State    State
	From, To time.Time
}

func (s Span) period() Period {
	if s.To.IsZero() {
		return Period{s.From, forever}
	}
	return Period{s.From, s.To}
}

// Election is a Consul server's taking the lead, by its own log.
type Election struct {
	Host string
	At   time.Time
}

// when returns the times at which a host was in any of the states.
func (r *Record) when(host string, states ...State) periods {
	var found []Period
	for _, s := range r.Spans {
		if s.Host == host && slices.Contains(states, s.State) {
			found = append(found, s.period())
		}
	}
	return union(found...)
}

// onAny returns the times at which something was true of any of the hosts.
func onAny(hosts []string, of func(host string) periods) (set periods) {
	for _, host := range hosts {
		set = set.or(of(host))
	}
	return set
}

func (r *Record) others(than string) []string {
	return slices.DeleteFunc(slices.Clone(r.Hosts), func(host string) bool { return host == than })
}

func (r *Record) held(host string) periods {
	return r.when(host, HasAddress).without(r.when(host, Voiding...))
}

// was reports whether the host held the VIP, or with false lacked it, at any moment of a period.
func (r *Record) was(host string, held bool, p Period) bool {
	if p = p.widened(0, Recording); held {
		return r.held(host).touches(p)
	}
	return !r.held(host).covers(p)
}

// window returns the moments that an act on a host may rest on. It reaches back
// across the delaying states, which are those of that host that can hold such an act up.
func (r *Record) window(host string, at time.Time, delaying ...State) Period {
	w := before(at, reaction)
	delays := r.when(host, delaying...)
	if slices.Contains(delaying, NomadDown) {
		delays = delays.or(r.when(host, NomadDown).prolonged(agentStart))
	}
	delays = delays.without(r.when(host, PoweredOff)) // what was held up is lost with the power
	if i := slices.IndexFunc(delays, w.overlaps); i >= 0 {
		w.From = earliest(w.From, latest(delays[i].From.Add(-reaction), at.Add(-longestDelay)))
	}
	return w
}

// lastElection returns the newest at a time, or the zero value.
func (r *Record) lastElection(at time.Time) (last Election) {
	for _, e := range r.Elections {
		if !e.At.After(at) && e.At.After(last.At) {
			last = e
		}
	}
	return last
}

// struck reports whether a host was in any of the states during the round.
func (t *trial) struck(host string, states ...State) bool {
	return t.when(host, states...).touches(t.round.Period)
}

// serverWasLost reports whether any host, each of which has a server, was in one of the
// states during the round, or so soon before it that Nomad can still be waiting for it.
func (t *trial) serverWasLost(states ...State) bool {
	lost := onAny(t.Hosts, func(host string) periods { return t.when(host, states...) })
	return lost.touches(t.round.widened(LongestPause, 0))
}
