package inspect

import (
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// followsHolder reports whether Nomad places the group only where some VIP is.
func followsHolder(g model.Group) bool {
	return len(g.Devices) > 0 ||
		slices.ContainsFunc(g.Constraints, func(c model.Constraint) bool { return placement.MovesWithVIP(c) && placement.MeetsIfHeld(c, true) })
}

// literalName returns the VIP that a task's text names. That is not known if the
// text has a variable, which only the task's own client can expand.
func literalName(text string) (name string, known bool) {
	return vip.CleanName(text), text != "" && !hasVariable(text)
}

// only returns a group that has these constraints and nothing else.
func only(constraints ...model.Constraint) model.Group {
	return model.Group{Constraints: constraints}
}

// placedByVIP reports whether a move of some VIP changes where the group may run.
func placedByVIP(g model.Group) bool {
	return len(g.Devices) > 0 || slices.ContainsFunc(g.Constraints, placement.MovesWithVIP)
}

func runTasks(g model.Group) []model.Task {
	return where(g.Tasks, func(t model.Task) bool { return t.Run != nil })
}

// runsOnHolder reports whether the group runs a program only where some VIP is.
func runsOnHolder(g model.Group) bool {
	return g.StandsBy() || followsHolder(g) ||
		slices.ContainsFunc(runTasks(g), func(t model.Task) bool { return !t.Run.Backup && !t.Run.Promotes })
}

// hasVariable reports whether a name still has one of Nomad's variables in it.
func hasVariable(name string) bool { return strings.Contains(name, "${") }

// nameOn returns the name of the VIP that a task's text means on a node. Variables
// that the node does not define stay in it, and the zero Node defines none.
func nameOn(n nomad.Node, written string) string {
	if written = n.Expand(written); hasVariable(written) {
		return written
	}
	return vip.CleanName(written)
}

// waitsEverywhere reports whether a group is meant to have a copy on every
// candidate, because it has a gate or a `run`.
func waitsEverywhere(g model.Group) bool { return g.StandsBy() || g.Runs() }

// awaitedVIPs returns the VIPs that a group's gates and `run` tasks wait for on a node.
func awaitedVIPs(g model.Group, n nomad.Node) []string {
	var names []string
	for _, t := range g.Tasks {
		if t.WaitFor != "" {
			names = append(names, nameOn(n, t.WaitFor))
		} else if t.Run != nil {
			names = append(names, nameOn(n, t.Run.VIP))
		}
	}
	return names
}

// neededVIPs returns the VIPs that a task needs its node to declare, as the job
// writes them. A `run` that declares VIPs with its own flags needs none.
func neededVIPs(t model.Task) []string {
	written := []string{t.WaitFor, t.ExitWithout}
	if t.Run != nil && !t.Run.DeclaresVIPs {
		written = append(written, t.Run.VIP)
	}
	return slices.DeleteFunc(written, func(text string) bool { return text == "" })
}

// accepting returns the nodes on which Nomad may place a group.
func accepting(nodes []nomad.Node, g model.Group) []nomad.Node {
	return where(nodes, func(n nomad.Node) bool { return placement.Accepts(n.Node, g) })
}
