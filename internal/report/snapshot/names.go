package snapshot

import (
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// HasVariable reports whether a name still has one of Nomad's variables in it.
func HasVariable(name string) bool { return strings.Contains(name, "${") }

// NameOn returns the name of the VIP that a task's text means on a node. Variables
// that the node does not define stay in it, and the zero Node defines none.
func NameOn(n nomad.Node, written string) string {
	if written = n.Expand(written); HasVariable(written) {
		return written
	}
	return vip.CleanName(written)
}

// WaitsEverywhere reports whether a group is meant to have a copy on every
// candidate, because it has a gate or a `run`.
func WaitsEverywhere(g model.Group) bool { return g.StandsBy() || g.Runs() }

// AwaitedVIPs returns the VIPs that a group's gates and `run` tasks wait for on a node.
func AwaitedVIPs(g model.Group, n nomad.Node) []string {
	var names []string
	for _, t := range g.Tasks {
		if t.WaitFor != "" {
			names = append(names, NameOn(n, t.WaitFor))
		} else if t.Run != nil {
			names = append(names, NameOn(n, t.Run.VIP))
		}
	}
	return names
}

// NeededVIPs returns the VIPs that a task needs its node to declare, as the job
// writes them. A `run` that declares VIPs with its own flags needs none.
func NeededVIPs(t model.Task) []string {
	written := []string{t.WaitFor, t.ExitWithout}
	if t.Run != nil && !t.Run.DeclaresVIPs {
		written = append(written, t.Run.VIP)
	}
	return slices.DeleteFunc(written, func(text string) bool { return text == "" })
}

// NewNames returns what each node that has seen a VIP renamed now calls it.
func (c Cluster) NewNames(former string) []string {
	var names []string
	for _, n := range c.Nodes {
		for _, s := range VIPsOf(n) {
			if slices.Contains(s.FormerNames, former) {
				names = append(names, s.Name)
			}
		}
	}
	return names
}
