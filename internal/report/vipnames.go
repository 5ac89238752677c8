package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// node returns the node with this ID, or the zero value.
func (c Cluster) node(id string) nomadapi.Node {
	if i := slices.IndexFunc(c.Nodes, func(n nomadapi.Node) bool { return n.ID == id }); i >= 0 {
		return c.Nodes[i]
	}
	return nomadapi.Node{}
}

// unresolved reports whether a name still has one of Nomad's variables in it.
func unresolved(name string) bool { return strings.Contains(name, "${") }

// nameOn returns the name that a task means on a node. Variables that are not the node's stay in it.
func nameOn(n nomadapi.Node, written string) string {
	if unresolved(written) && n.ID != "" {
		values := map[string]string{
			"node.unique.id": n.ID, "node.unique.name": n.Name, "node.datacenter": n.Datacenter, "NOMAD_DC": n.Datacenter,
			"node.class": n.Class, "node.pool": n.Pool,
		}
		for scope, table := range map[string]map[string]string{"attr.": n.Attributes, "meta.": n.Meta} {
			for key, value := range table {
				values[scope+key] = value
			}
		}
		written = nomadapi.Interpolate(written, values)
	}
	if unresolved(written) {
		return written
	}
	return vip.CleanName(written)
}

// withNamesOn returns an allocation with nameOn applied to its gates and `run` tasks.
func withNamesOn(n nomadapi.Node, a decide.Allocation) decide.Allocation {
	a.Group.Tasks = slices.Clone(a.Group.Tasks)
	for i := range a.Group.Tasks {
		if t := &a.Group.Tasks[i]; t.WaitFor != "" {
			t.WaitFor = nameOn(n, t.WaitFor)
		} else if t.Run != nil {
			run := *t.Run
			run.VIP = nameOn(n, run.VIP)
			t.Run = &run
		}
	}
	return a
}

// waitsFor returns the VIPs of a group's gates and `run` tasks on a node.
func waitsFor(g decide.Group, n nomadapi.Node) []string {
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

// answersTo reports whether a gate or a `run` finds the VIP by this name.
func (s stake) answersTo(name string) bool {
	return s.Name == name || slices.Contains(s.FormerNames, name)
}

// stakesIn returns, in a new slice, the stakes in the VIP that has a name or had it before a rename.
func stakesIn(name string, stakes map[string][]stake) []stake {
	var found []stake
	for _, current := range slices.Sorted(maps.Keys(stakes)) {
		for _, s := range stakes[current] {
			if s.answersTo(name) {
				found = append(found, s)
			}
		}
	}
	return found
}

// heldUnderAnotherName returns what the holder of a VIP with no holder calls
// it, as while a rename has reached only some hosts. Otherwise it returns "".
func heldUnderAnotherName(v VIP, stakes map[string][]stake) string {
	if v.State != NoHolder {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(stakes)) {
		for _, s := range stakes[name] {
			if s.Held() && slices.Contains(v.Addresses, s.Addresses[0]) {
				return name
			}
		}
	}
	return ""
}

// usedNames returns every VIP that a group names on a node, in any way, but for a `run`'s own.
func usedNames(g decide.Group, n nomadapi.Node) []string {
	var names []string
	for _, t := range g.Tasks {
		written := []string{t.WaitFor, t.ExitWithout}
		if t.Run != nil && !t.Run.DeclaresVIPs {
			written = append(written, t.Run.VIP)
		}
		for _, name := range written {
			if name != "" {
				names = append(names, nameOn(n, name))
			}
		}
	}
	for _, constraint := range g.Constraints {
		for _, key := range constraint.Keys() {
			name, _ := attribute.SplitKey(key)
			names = append(names, name)
		}
	}
	for _, device := range g.Devices {
		names = append(names, device.Name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || unresolved(name) })
}

// reportLostNames tells of each name that a job uses and no node declares. Down
// nodes count, since an outage is not a mistake in a job.
func (c Cluster) reportLostNames(s *Status, stakes map[string][]stake) {
	if len(stakes) == 0 {
		return
	}
	check := func(g decide.Group, n nomadapi.Node) {
		for _, name := range usedNames(g, n) {
			subject := groupName(g.Job, g.Name) + ": it uses the VIP " + name
			switch found := stakesIn(name, stakes); {
			case len(stakes[name]) > 0:
			case len(found) > 0:
				s.problem(ProblemRenamedVIP, subject+", which is now called "+found[0].Name+": change the job")
			default:
				s.problem(ProblemUnknownVIP, subject+", which no node declares: the declared names are "+vip.Abridge(slices.Sorted(maps.Keys(stakes))))
			}
		}
	}
	for _, g := range c.groups() {
		check(g.Group, nomadapi.Node{})
	}
	for _, a := range c.Allocations {
		if a.Live {
			check(a.Group, c.node(a.NodeID))
		}
	}
}
