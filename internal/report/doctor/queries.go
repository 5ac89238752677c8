package doctor

import (
	"maps"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// where returns a new list of the items that pass a test.
func where[T any](items []T, passes func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !passes(item) })
}

// names returns the VIPs that these nodes declare, sorted.
func names(nodes []nomad.Node) []string {
	set := map[string]bool{}
	for _, n := range nodes {
		for _, s := range snapshot.VIPsOf(n) {
			set[s.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

// candidatesFor returns the ready nodes that declare one VIP.
func (h Host) candidatesFor(name string) []nomad.Node {
	return where(h.Candidates(), func(n nomad.Node) bool {
		return slices.ContainsFunc(snapshot.VIPsOf(n), func(s vip.State) bool { return s.Name == name })
	})
}

func nodeNames(nodes []nomad.Node) string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.Name
	}
	return vip.Abridge(list)
}

// literalName returns the VIP that a task's text names. That is not known if the
// text has a variable, which only the task's own client can expand.
func literalName(text string) (name string, known bool) {
	return vip.CleanName(text), text != "" && !snapshot.HasVariable(text)
}

// only returns a group that has these constraints and nothing else.
func only(constraints ...model.Constraint) model.Group {
	return model.Group{Constraints: constraints}
}

// placedByVIP reports whether a move of some VIP changes where the group may run.
func placedByVIP(g nomad.Group) bool {
	return len(g.Devices) > 0 || slices.ContainsFunc(g.Constraints, snapshot.MovesWithVIP)
}

func runTasks(g nomad.Group) []model.Task {
	return where(g.Tasks, func(t model.Task) bool { return t.Run != nil })
}

// runsOnHolder reports whether the group runs a program only where some VIP is.
func runsOnHolder(g nomad.Group) bool {
	return g.StandsBy() || snapshot.FollowsHolder(g.Group) ||
		slices.ContainsFunc(runTasks(g), func(t model.Task) bool { return !t.Run.Backup && !t.Run.Promotes })
}

func hasShareTask(g nomad.Group) bool {
	return slices.ContainsFunc(g.Tasks, func(t model.Task) bool { return t.Share })
}

func (h Host) isSelf(n nomad.Node) bool { return h.Self != nil && h.Self.ID == n.ID }
