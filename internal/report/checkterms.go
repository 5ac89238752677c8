package report

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// where returns a new list of the items that pass a test.
func where[T any](items []T, passes func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !passes(item) })
}

// names returns the VIPs that these nodes declare, sorted.
func names(nodes []nomadapi.Node) []string {
	set := map[string]bool{}
	for _, n := range nodes {
		for _, s := range published(n) {
			set[s.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

// candidatesFor returns the ready nodes that declare one VIP.
func (h Host) candidatesFor(name string) []nomadapi.Node {
	return where(h.candidates(), func(n nomadapi.Node) bool {
		return slices.ContainsFunc(published(n), func(s vip.State) bool { return s.Name == name })
	})
}

func nodeNames(nodes []nomadapi.Node) string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.Name
	}
	return vip.Abridge(list)
}

func jobSubject(id decide.JobID) string {
	if id.Namespace == "default" {
		return "job " + id.Name
	}
	return "job " + id.Namespace + "/" + id.Name
}

func groupSubject(g nomadapi.Group) string {
	if g.Name == g.Job.Name {
		return jobSubject(g.Job)
	}
	return jobSubject(g.Job) + ", group " + g.Name
}

// literalName returns the VIP that a task's text names. That is not known if the
// text has a variable, which only the task's own client can expand.
func literalName(text string) (name string, known bool) {
	return vip.CleanName(text), text != "" && !strings.Contains(text, "${")
}

// heldKey returns the constraint's key if that is vip.held or vip.NAME.held.
func heldKey(c decide.Constraint) string {
	for _, key := range c.Keys() {
		if _, field := attribute.SplitKey(key); key == attribute.AnyHeld || field == attribute.FieldHeld {
			return key
		}
	}
	return ""
}

func only(constraints ...decide.Constraint) decide.Group {
	return decide.Group{Constraints: constraints}
}

// meetsIfHeld evaluates a constraint on a held key for one of its two values.
func meetsIfHeld(c decide.Constraint, held bool) bool {
	values := map[string]string{heldKey(c): strconv.FormatBool(held)}
	return decide.Node{Attributes: values, Meta: values}.Meets(only(c))
}

// movesWithVIP is false for a constraint that only picks out the candidates.
func movesWithVIP(c decide.Constraint) bool { return meetsIfHeld(c, true) != meetsIfHeld(c, false) }

// placedByVIP reports whether a move of some VIP changes where the group may run.
func placedByVIP(g nomadapi.Group) bool {
	return len(g.Devices) > 0 || slices.ContainsFunc(g.Constraints, movesWithVIP)
}

func runTasks(g nomadapi.Group) []decide.Task {
	return where(g.Tasks, func(t decide.Task) bool { return t.Run != nil })
}

// waitsEverywhere reports whether the group is meant to have a copy on every candidate.
func waitsEverywhere(g nomadapi.Group) bool { return g.StandsBy() || len(runTasks(g)) > 0 }

// runsOnHolder reports whether the group runs a program only where some VIP is.
func runsOnHolder(g nomadapi.Group) bool {
	return g.StandsBy() || len(g.Devices) > 0 ||
		slices.ContainsFunc(runTasks(g), func(t decide.Task) bool { return !t.Run.Backup && !t.Run.Promotes }) ||
		slices.ContainsFunc(g.Constraints, func(c decide.Constraint) bool { return movesWithVIP(c) && meetsIfHeld(c, true) })
}

func hasShareTask(g nomadapi.Group) bool {
	return slices.ContainsFunc(g.Tasks, func(t decide.Task) bool { return t.Share })
}
