package inspect

import (
	"maps"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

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

// newNames returns what each node that has seen a VIP renamed now calls it.
func (snap *Snapshot) newNames(former string) []string {
	var names []string
	for _, n := range snap.Nodes {
		for _, s := range n.VIPs() {
			if slices.Contains(s.FormerNames, former) {
				names = append(names, s.Name)
			}
		}
	}
	return names
}

// candidaciesOf returns the candidacies for the VIPs that a group uses. One that names none, such as one on
// vip.held, may use any.
func (snap *Snapshot) candidaciesOf(g model.Group) []candidacy {
	names := awaitedVIPs(g, nomad.Node{})
	for _, m := range mentions(g) {
		names = append(names, m.name)
	}
	if found := snap.candidaciesFor(names...); len(found) > 0 {
		return found
	}
	return snap.candidaciesFor(slices.Collect(maps.Keys(snap.byVIP))...)
}
