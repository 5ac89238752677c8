package judge

import (
	"maps"
	"slices"
)

// Allowance is a fault of Nomad, Consul, keepalived or the client that excuses one
// kind of effect. The rule that grants it checks its cause and its ceiling in time.
type Allowance string

// The allowances.
const (
	WithheldEvaluation Allowance = "Nomad withheld an evaluation"
	DelayedRead        Allowance = "Nomad waited to read a replaced allocation again"
	UnknownLeader      Allowance = "a Nomad server had lost sight of its leader"
	Revived            Allowance = "Nomad revived an ended allocation"
	Stray              Allowance = "Nomad lost track of a task that it was starting"
	HungAgent          Allowance = "an agent hung as it stopped"
	FailedAgent        Allowance = "Nomad exited as its plugin was killed while it loaded"
	LostServer         Allowance = "Nomad gave up an allocation on a sound node after it had lost a server"
	UnseenEnd          Allowance = "Nomad lost sight of a task that it was restarting"
	PortInUse          Allowance = "Nomad started a task while its predecessor still had the port"
	KilledAtStart      Allowance = "Nomad stopped a watcher before it could handle the signal"
	LateRestart        Allowance = "Nomad carried out a restart after its call had timed out"
	UnloggedStop       Allowance = "a watcher was struck before it had logged a stop"
	HeldWrite          Allowance = "Consul held a write until it had a leader"
	StaleARP           Allowance = "the client's ARP entry named the wrong side of a split brain"
	FrozenSteering     Allowance = "the holder's plugin was frozen, and could not hand over"
	TiedElection       Allowance = "two backups took over together"
)

// spare is how often a run of any length may use each allowance.
const spare = 2

// faultsPerUse is how many faults earn an allowance one more use. The
// causes are races, so one that is common points to a fault that the excuse hides.
var faultsPerUse = map[Allowance]int{
	WithheldEvaluation: 50, DelayedRead: 50, UnknownLeader: 100, Revived: 100,
	Stray: 25, HungAgent: 50, FailedAgent: 100, LostServer: 50, UnseenEnd: 100,
	PortInUse: 25, KilledAtStart: 25, LateRestart: 50, UnloggedStop: 50, HeldWrite: 50,
	StaleARP: 25, FrozenSteering: 50, TiedElection: 10,
}

// Tally adds up a run. Its zero value is a run that has not begun.
type Tally struct {
	Faults int
	// Rounds counts the rounds that have used each allowance.
	Rounds map[Allowance]int
	Acts   map[string]int
}

// Add counts a round, and returns a finding for each allowance that it has used above the ceiling.
func (t *Tally) Add(round Round, v Verdict) []Finding {
	if t.Rounds == nil {
		t.Rounds, t.Acts = map[Allowance]int{}, map[string]int{}
	}
	t.Faults += round.Faults
	for act, n := range v.Acts {
		t.Acts[act] += n
	}
	used := map[Allowance]bool{}
	for _, e := range v.Excuses {
		used[e.Allowance] = true
	}
	var over Verdict
	for _, a := range slices.Sorted(maps.Keys(used)) {
		t.Rounds[a]++
		if most := spare + t.Faults/faultsPerUse[a]; t.Rounds[a] > most {
			over.fail(OverCeiling, "%s in %d rounds, and %d faults allow %d", a, t.Rounds[a], t.Faults, most)
		}
	}
	return over.Findings
}
