// Package follow decides which of a node's allocations to stop or restart so that they
// follow its VIPs. It works on plain values, does no I/O and reads no clock.
package follow

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/follow/gate"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Plan decides on every allocation that follows a VIP, stands by for one, or has a `run`.
func Plan(w World, m *Memory) []decision.Decision {
	p := planner{World: w, memory: m, attrs: attribute.Of(w.Kernel), held: map[string]bool{}, newest: map[model.GroupID]uint64{}}
	p.destinations = newDestinations(w, m)
	for _, s := range w.Kernel.States {
		p.held[s.Name] = s.Held()
		p.changed = decision.Later(p.changed, s.Since)
	}
	for _, a := range w.Allocations {
		p.newest[a.Group.ID()] = max(p.newest[a.Group.ID()], a.Created)
	}
	var decisions []decision.Decision
	for _, a := range w.Allocations {
		if d := p.noteCrashes(a, p.decide(a)); d.Reason != "" {
			d.Allocation = a
			decisions = append(decisions, d)
		}
	}
	return decisions
}

// planner is a World with what every decision would otherwise work out again.
type planner struct {
	World
	memory *Memory
	attrs  map[string]string // the VIP attributes by the kernel
	held   map[string]bool
	newest map[model.GroupID]uint64
	// changed is when a VIP last came or went.
	changed      time.Time
	destinations *destinations
}

// decide returns no Reason for an allocation that is none of nomad-vip's business.
func (p planner) decide(a model.Allocation) decision.Decision {
	if !a.Live {
		return p.vacancy(a)
	}
	if onlyRuns(a.Group) {
		return p.runCopy(a)
	}
	var follow decision.Decision
	if a.Group.Follows() {
		follow = p.follow(a)
	}
	if follow.Reason == verdict.InPlace && !a.Group.StandsBy() && !a.MainTasksRun() {
		follow.Reason = verdict.Starting
	}
	if !a.Group.StandsBy() || follow.Reason == verdict.Misplaced || follow.Reason == verdict.Stopping {
		return follow
	}
	d := gate.Planner{Now: p.Now, Kernel: p.Kernel, Node: p.Node, Last: p.memory.attempts[a.ID], History: p.memory.verdicts[a.ID].gate}.Decide(a)
	if follow.Reason != "" && follow.Reason != verdict.InPlace && d.Reason.Progress() == verdict.Settled {
		return follow
	}
	d.NeedsCluster = follow.NeedsCluster
	d.Again = decision.Sooner(d.Again, follow.Again)
	return d
}

// onlyRuns reports whether a group has a `run`, and neither follows nor has a gate.
func onlyRuns(g model.Group) bool { return g.Runs() && !g.Follows() && !g.StandsBy() }

// noteCrashes replaces a verdict that would hide a crash loop, in which a task that does the group's work has crashed
// twice in a row. That also stands while the task runs between two crashes, or each start would reset an alert.
func (p planner) noteCrashes(a model.Allocation, d decision.Decision) decision.Decision {
	var stable time.Time
	runs := a.Group.Runs()
	for _, t := range a.Group.Tasks {
		serves := t.Run != nil || !runs && t.Hook == ""
		if state := a.Tasks[t.Name]; serves && state.Crashes >= 2 && state.State != "dead" {
			stable = decision.Later(stable, state.RetryAt.Add(model.StableAfter))
		}
	}
	hides := d.Reason == verdict.InPlace || d.Reason == verdict.Active || d.Reason == verdict.Starting || a.Live && onlyRuns(a.Group)
	if hides && p.Now.Before(stable) {
		d.Reason, d.Again = verdict.CrashLoop, decision.Sooner(d.Again, stable)
	}
	return d
}

// World is what is known about one node at one moment.
type World struct {
	Now time.Time
	// Kernel is what the node itself sees.
	Kernel *vip.Reading
	// Node is the servers' view of it, which lags by 5 to 10 seconds.
	Node        model.Node
	Allocations []model.Allocation
	// Cluster is nil until it has been read. Only a Decision with NeedsCluster
	// depends on it.
	Cluster *Cluster
}

// Cluster is what decides whether a stopped allocation would be placed again.
type Cluster struct {
	Nodes []model.Node
	// Halted has the jobs whose latest deployment is failed or paused.
	Halted map[model.JobID]model.Revision
}

// runCopy describes a live allocation that waits inside `nomad-vip run`. It starts
// and stops its program itself, so no verdict has an action.
func (p planner) runCopy(a model.Allocation) decision.Decision {
	reason := verdict.Ready
	for _, t := range a.Group.Tasks {
		if t.Run == nil {
			continue
		}
		state, unknown := decision.FindVIP(p.Kernel, p.Node.Expand(t.Run.VIP))
		switch {
		case a.Tasks[t.Name].State != "running":
			return decision.Decision{Reason: verdict.NotRunning}
		case unknown == verdict.VIPUnwatched && !t.Run.DeclaresVIPs:
			return decision.Decision{Reason: verdict.VIPUnwatched}
		case unknown != "" || t.Run.Promotes:
			reason = verdict.Running // only it knows its VIP, or whether its hooks have succeeded
		case state.Held() != t.Run.Backup && reason == verdict.Ready:
			reason = verdict.Active
		}
	}
	return decision.Decision{Reason: reason}
}
