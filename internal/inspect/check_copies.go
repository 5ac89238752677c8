package inspect

import (
	"fmt"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func copyMissing(exam *examination) {
	for _, job := range exam.Jobs {
		for _, g := range job.Groups {
			if !job.Due || g.Count == 0 || placedByVIP(g) {
				continue
			}
			for _, name := range awaitedVIPs(g, nomad.Node{}) {
				// A name that still has a variable has no candidates, and so no findings.
				exam.missingCopies(job, g, name)
			}
		}
	}
}

// missingCopies does not report ineligible nodes, and those that the job leaves to another of its groups.
func (exam *examination) missingCopies(job nomad.Job, g model.Group, name string) {
	candidates := exam.candidatesFor(name)
	needs := model.Group{Datacenters: g.Datacenters, Pool: g.Pool, Constraints: g.AllConstraints()}
	admitted := accepting(candidates, needs)
	bare := where(admitted, func(n nomad.Node) bool {
		return !slices.ContainsFunc(exam.Allocations, func(a model.Allocation) bool { return a.Live && a.NodeID == n.ID && a.Group.ID() == g.ID() })
	})
	excluded := where(candidates, func(n nomad.Node) bool {
		_, hasOtherGroup := job.Nodes[n.ID]
		return n.Eligible && !placement.Accepts(n.Node, needs) && !hasOtherGroup
	})
	seen := func(nodes []nomad.Node) string {
		return fmt.Sprintf("%s: it has no copy on %s, where VIP %s can go", page.Group(g), nodeNames(nodes), name)
	}

	if len(bare) > 0 {
		fix := "see in `nomad job status` why it is not placed there; if a copy is on a node that is no candidate, add a constraint that " +
			"${attr." + attribute.Key(name, attribute.FieldHeld) + "} is_set"
		if g.Type == "service" && g.Count < len(admitted) {
			fix = fmt.Sprintf("raise its count from %d to %d, the number of candidates", g.Count, len(admitted))
		}
		exam.broken(seen(bare), fix)
	}
	if len(excluded) > 0 {
		exam.advice(seen(excluded), "widen its constraints, datacenters or node pool, which keep it from there")
	}
}

// copiesNotDistinct does not report a group with a static port, which keeps its copies apart as well.
func copiesNotDistinct(exam *examination, g model.Group) {
	apart := slices.ContainsFunc(g.Needs.Ports, isStatic) || slices.ContainsFunc(g.AllConstraints(), func(c model.Constraint) bool {
		return c.Operator == "distinct_hosts" && c.Right != "false" || c.Operator == "distinct_property"
	})
	if waitsEverywhere(g) && g.Type == "service" && g.Count > 1 && !apart {
		exam.advice("Nomad may put several of its copies on one candidate, and none on another", "add constraint { distinct_hosts = true }")
	}
}

// gateBypassed does not report a task that only runs `true`, which is how an image is pulled ahead of time.
func gateBypassed(exam *examination, g model.Group) {
	for _, t := range g.Tasks {
		if !g.StandsBy() || t.Hook != "prestart" || t.Run != nil || t.Driver == attribute.Driver || t.DoesNothing {
			continue
		}
		what, fix := "the prestart task "+t.Name, "if it must run only on the holder, make it a main task, or a step of one"
		if t.ConnectProxy {
			what, fix = "the Connect proxy "+t.Name, "give the service a check, so that the mesh sends nothing to a waiting copy"
		}
		exam.advice("the gate does not hold back "+what+", which starts on every candidate", fix)
	}
}

// deploysSystemJobs reports whether Nomad is of a release that waits for a system job's health.
func (snap *Snapshot) deploysSystemJobs() bool {
	recent := only(model.Constraint{Left: "${attr.nomad.version}", Operator: "version", Right: ">= 1.11"})
	return slices.ContainsFunc(snap.Nodes, func(n nomad.Node) bool { return placement.Meets(n.Node, recent) })
}

func standbyUpdateStalls(exam *examination, g model.Group) {
	const cause = "a standby never becomes healthy, so an update will stall"
	nodes := accepting(exam.candidates(), g)
	switch {
	case !g.StandsBy():
	case g.Type == "service" && g.Update.MaxParallel > 0:
		exam.advice(cause, "add update { max_parallel = 0 }")
	case g.Type == "system" && exam.deploysSystemJobs() && g.Update.MaxParallel < len(nodes):
		exam.advice(cause, fmt.Sprintf("add update { max_parallel = %d }, or any number that is no less than its nodes", max(len(nodes), 100)))
	}
}

// drainStalls rests on how Nomad drains: it stops a copy only while more than
// count - max_parallel copies have had their health decided.
func drainStalls(exam *examination, g model.Group) {
	if g.Type != "service" || g.Migrate == (model.Rollout{}) || g.Migrate.MaxParallel >= g.Count {
		return
	}
	waitsForChecks := g.Migrate.HealthCheck == "checks" && slices.ContainsFunc(exam.activeOnlyChecks(g), countsForHealth)
	if g.StandsBy() || waitsForChecks {
		exam.advice("a waiting copy never becomes healthy, so a drain of any candidate will stall",
			fmt.Sprintf(`give it a migrate block with max_parallel = %d and health_check = "task_states"`, g.Count))
	}
}
