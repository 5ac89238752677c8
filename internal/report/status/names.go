package status

import (
	"maps"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/page"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// withNamesOn returns an allocation with the node's variables expanded in its gates and `run` tasks.
func withNamesOn(n nomad.Node, a model.Allocation) model.Allocation {
	a.Group.Tasks = slices.Clone(a.Group.Tasks)
	for i := range a.Group.Tasks {
		if t := &a.Group.Tasks[i]; t.WaitFor != "" {
			t.WaitFor = snapshot.NameOn(n, t.WaitFor)
		} else if t.Run != nil {
			run := *t.Run
			run.VIP = snapshot.NameOn(n, run.VIP)
			t.Run = &run
		}
	}
	return a
}

// answersTo reports whether a gate or a `run` finds the VIP by this name.
func (s candidacy) answersTo(name string) bool {
	return s.Name == name || slices.Contains(s.FormerNames, name)
}

// candidaciesFor returns, in a new slice, the candidacies for the VIP that has a name or had it before a rename.
func (c cluster) candidaciesFor(name string) []candidacy {
	var found []candidacy
	for _, current := range slices.Sorted(maps.Keys(c.byVIP)) {
		for _, s := range c.byVIP[current] {
			if s.answersTo(name) {
				found = append(found, s)
			}
		}
	}
	return found
}

// heldUnderAnotherName returns what the holder of a VIP with no holder calls
// it, as while a rename has reached only some hosts. Otherwise it returns "".
func (c cluster) heldUnderAnotherName(v VIP) string {
	if v.State != NoHolder {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(c.byVIP)) {
		for _, s := range c.byVIP[name] {
			if s.Held() && slices.Contains(v.Addresses, s.Addresses[0]) {
				return name
			}
		}
	}
	return ""
}

// usedNames returns the VIPs that a group's tasks, constraints and devices need on a node.
func usedNames(g model.Group, n nomad.Node) []string {
	var names []string
	for _, t := range g.Tasks {
		for _, written := range snapshot.NeededVIPs(t) {
			names = append(names, snapshot.NameOn(n, written))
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
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || snapshot.HasVariable(name) })
}

// reportLostNames tells of each name that a job uses and no node declares. Down
// nodes count, since an outage is not a mistake in a job.
func (c cluster) reportLostNames(s *Status) {
	if len(c.byVIP) == 0 {
		return
	}
	check := func(g model.Group, n nomad.Node) {
		for _, name := range usedNames(g, n) {
			subject := page.Group(g) + ": it uses the VIP " + name
			switch newNames := c.NewNames(name); {
			case len(c.byVIP[name]) > 0:
			case len(newNames) > 0:
				s.problem(ProblemRenamedVIP, subject+", which is now called "+slices.Min(newNames)+": change the job")
			default:
				s.problem(ProblemUnknownVIP, subject+", which no node declares: the declared names are "+vip.Abridge(slices.Sorted(maps.Keys(c.byVIP))))
			}
		}
	}
	for _, g := range c.Groups() {
		check(g.Group, nomad.Node{})
	}
	for _, a := range c.Allocations {
		if a.Live {
			check(a.Group, c.Node(a.NodeID))
		}
	}
}
