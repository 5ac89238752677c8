package doctor

import (
	"fmt"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/report/page"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func copyMissing(h Host) []Finding {
	var findings []Finding
	for _, job := range h.Jobs {
		for _, g := range job.Groups {
			if !job.Due || g.Count == 0 || placedByVIP(g) {
				continue
			}
			for _, name := range snapshot.AwaitedVIPs(g.Group, nomad.Node{}) {
				// A name that still has a variable has no candidates, and so no findings.
				findings = append(findings, missingCopies(job, g, name, h.candidatesFor(name))...)
			}
		}
	}
	return findings
}

// missingCopies does not report ineligible nodes, and those that the job leaves to another of its groups.
func missingCopies(job nomad.Job, g nomad.Group, name string, candidates []nomad.Node) []Finding {
	needs := model.Group{Datacenters: g.Datacenters, Pool: g.Pool, Constraints: g.AllConstraints}
	admitted := where(candidates, func(n nomad.Node) bool { return placement.Accepts(n.Node, needs) })
	bare := where(admitted, func(n nomad.Node) bool { return !slices.Contains(g.LiveOn, n.ID) })
	excluded := where(candidates, func(n nomad.Node) bool {
		_, hasOtherGroup := job.Nodes[n.ID]
		return n.Eligible && !placement.Accepts(n.Node, needs) && !hasOtherGroup
	})
	seen := func(nodes []nomad.Node) string {
		return fmt.Sprintf("%s: it has no copy on %s, where VIP %s can go", page.Group(g.Group), nodeNames(nodes), name)
	}

	var findings []Finding
	if len(bare) > 0 {
		fix := "see in `nomad job status` why it is not placed there; if a copy is on a node that is no candidate, add a constraint that " +
			"${attr." + attribute.Key(name, attribute.FieldHeld) + "} is_set"
		if g.Type == "service" && g.Count < len(admitted) {
			fix = fmt.Sprintf("raise its count from %d to %d, the number of candidates", g.Count, len(admitted))
		}
		findings = append(findings, broken(seen(bare), fix))
	}
	if len(excluded) > 0 {
		findings = append(findings, advice(seen(excluded), "widen its constraints, datacenters or node pool, which keep it from there"))
	}
	return findings
}

// copiesNotDistinct does not report a group with a static port, which keeps its copies apart as well.
func copiesNotDistinct(_ Host, g nomad.Group) []Finding {
	apart := len(g.StaticPorts) > 0 || slices.ContainsFunc(g.AllConstraints, func(c model.Constraint) bool {
		return c.Operator == "distinct_hosts" && c.Right != "false" || c.Operator == "distinct_property"
	})
	if !snapshot.WaitsEverywhere(g.Group) || g.Type != "service" || g.Count < 2 || apart {
		return nil
	}
	return []Finding{advice("Nomad may put several of its copies on one candidate, and none on another", "add constraint { distinct_hosts = true }")}
}

// gateBypassed does not report a task that only runs `true`, which is how an image is pulled ahead of time.
func gateBypassed(_ Host, g nomad.Group) []Finding {
	var findings []Finding
	for _, t := range g.Tasks {
		detail := g.Details[t.Name]
		if !g.StandsBy() || t.Hook != "prestart" || t.Run != nil || slices.Contains(g.DriverTasks, t.Name) || detail.DoesNothing {
			continue
		}
		what, fix := "the prestart task "+t.Name, "if it must run only on the holder, make it a main task, or a step of one"
		if detail.ConnectProxy {
			what, fix = "the Connect proxy "+t.Name, "give the service a check, so that the mesh sends nothing to a waiting copy"
		}
		findings = append(findings, advice("the gate does not hold back "+what+", which starts on every candidate", fix))
	}
	return findings
}

// deploysSystemJobs reports whether Nomad is of a release that waits for a system job's health.
func (h Host) deploysSystemJobs() bool {
	recent := only(model.Constraint{Left: "${attr.nomad.version}", Operator: "version", Right: ">= 1.11"})
	return slices.ContainsFunc(h.Nodes, func(n nomad.Node) bool { return placement.Meets(n.Node, recent) })
}

func standbyUpdateStalls(h Host, g nomad.Group) []Finding {
	const cause = "a standby never becomes healthy, so an update will stall"
	nodes := slices.DeleteFunc(h.Candidates(), func(n nomad.Node) bool { return !placement.Accepts(n.Node, g.Group) })
	switch {
	case !g.StandsBy():
	case g.Type == "service" && g.MaxParallel > 0:
		return []Finding{advice(cause, "add update { max_parallel = 0 }")}
	case g.Type == "system" && h.deploysSystemJobs() && g.MaxParallel < len(nodes):
		return []Finding{advice(cause, fmt.Sprintf("add update { max_parallel = %d }, or any number that is no less than its nodes", max(len(nodes), 100)))}
	}
	return nil
}

// drainStalls rests on how Nomad drains: it stops a copy only while more than
// count - max_parallel copies have had their health decided.
func drainStalls(h Host, g nomad.Group) []Finding {
	if g.Type != "service" || g.Migrate == nil || g.Migrate.MaxParallel >= g.Count {
		return nil
	}
	waitsForChecks := g.Migrate.HealthCheck == "checks" && slices.ContainsFunc(h.activeOnlyChecks(g), countsForHealth)
	if !g.StandsBy() && !waitsForChecks {
		return nil
	}
	return []Finding{advice("a waiting copy never becomes healthy, so a drain of any candidate will stall",
		fmt.Sprintf(`give it a migrate block with max_parallel = %d and health_check = "task_states"`, g.Count))}
}
