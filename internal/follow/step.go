package follow

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// MaxInFlight keeps a node full of allocations below the agent's limit of
// connections per client.
const MaxInFlight = 32

// Snapshot is the servers' last answers about one node.
type Snapshot struct {
	Node        model.Node
	Allocations []model.Allocation
	// Held names the VIPs that the node held when the queries were last started.
	Held []string
	// Lost means that a query is failing or has been started anew, so the answers may be old.
	Lost bool
}

// ReadBefore reports whether a VIP has come or gone since the queries were
// started. They must then be started anew, because one may have hung since the
// failure that moved the VIP.
func (s Snapshot) ReadBefore(kernel *vip.Reading) bool {
	return kernel != nil && !slices.Equal(s.Held, kernel.HeldNames())
}

// Follower is the state of the loop that stops and restarts a node's
// allocations. The zero value is ready for use.
type Follower struct {
	// DryRun decides as usual, but begins no action.
	DryRun bool

	memory   Memory
	inFlight int
	seeking  []model.Group
	// plan replaces Plan in the simulations that break it on purpose.
	plan func(World, *Memory) []decision.Decision
}

// Step is what the loop has to do after one pass.
type Step struct {
	// Verdicts has one decision for each allocation that uses a VIP.
	Verdicts []decision.Decision
	// Changed are the verdicts whose reason is new.
	Changed []decision.Decision
	// Begin are the actions to start. Each must be followed by a call to Ended.
	Begin []decision.Decision
	// Again is when time alone could change a verdict; zero for never.
	Again time.Time
	// Seeking are the groups that look for another node. The cluster is read only
	// while there are some.
	Seeking []model.Group
	// ReadCluster asks for the cluster to be read anew, for the groups in Seeking.
	ReadCluster bool
}

// Step makes one pass. cluster is nil until it has been read since the last ReadCluster.
func (f *Follower) Step(now time.Time, kernel *vip.Reading, servers Snapshot, cluster *Cluster) Step {
	w := World{Now: now, Kernel: kernel, Node: servers.Node, Allocations: servers.Allocations, Cluster: cluster}
	s := Step{Verdicts: f.verdicts(w)}
	// Old answers are good enough to tell that an allocation is out of place, but not to act on.
	if !servers.Lost && !servers.ReadBefore(kernel) {
		if s.ReadCluster = f.seek(s.Verdicts); s.ReadCluster && cluster != nil {
			w.Cluster = nil // it was read for other groups
			s.Verdicts = f.verdicts(w)
		}
		s.Changed = f.memory.Note(s.Verdicts, now)
		s.Begin = f.begin(s.Verdicts, now)
	}
	s.Seeking = f.seeking
	for _, d := range s.Verdicts {
		if d.Again.After(now) {
			s.Again = decision.Sooner(s.Again, d.Again)
		}
	}
	for _, a := range w.Allocations {
		if a.ReplaceBy.After(now) { // it has no verdict until then
			s.Again = decision.Sooner(s.Again, a.ReplaceBy)
		}
	}
	return s
}

func (f *Follower) verdicts(w World) []decision.Decision {
	if f.plan != nil {
		return f.plan(w, &f.memory)
	}
	return Plan(w, &f.memory)
}

// seek records which groups look for another node, and reports whether one is new.
func (f *Follower) seek(verdicts []decision.Decision) (anyNew bool) {
	type version struct {
		model.GroupID
		model.Revision
	}
	before, now := map[version]bool{}, map[version]bool{}
	for _, g := range f.seeking {
		before[version{g.ID(), g.Revision}] = true
	}
	f.seeking = nil
	for _, d := range verdicts {
		g := d.Allocation.Group
		if v := (version{g.ID(), g.Revision}); d.NeedsCluster && !now[v] {
			now[v], anyNew = true, anyNew || !before[v]
			f.seeking = append(f.seeking, g)
		}
	}
	return anyNew
}

func (f *Follower) begin(verdicts []decision.Decision, now time.Time) (begun []decision.Decision) {
	for _, d := range verdicts {
		if d.Action != decision.Leave && !f.DryRun && f.inFlight < MaxInFlight {
			f.inFlight++
			f.memory.Began(d, now)
			begun = append(begun, d)
		}
	}
	return begun
}

// Ended records the outcome of an action, and reports whether the next pass is
// due. A pass after each of many calls would cost the square of their number.
func (f *Follower) Ended(allocation string, outcome decision.Outcome, now time.Time) (due bool) {
	f.inFlight--
	f.memory.Ended(allocation, outcome, now)
	return f.inFlight <= MaxInFlight/2
}
