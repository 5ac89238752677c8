package inspect

import (
	"maps"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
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
		for _, s := range n.VIPs() {
			set[s.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

// candidatesFor returns the ready nodes that declare one VIP.
func (snap *Snapshot) candidatesFor(name string) []nomad.Node {
	return where(snap.candidates(), func(n nomad.Node) bool {
		_, declares := n.VIP(name)
		return declares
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
	return vip.CleanName(text), text != "" && !hasVariable(text)
}

// only returns a group that has these constraints and nothing else.
func only(constraints ...model.Constraint) model.Group {
	return model.Group{Constraints: constraints}
}

// placedByVIP reports whether a move of some VIP changes where the group may run.
func placedByVIP(g model.Group) bool {
	return len(g.Devices) > 0 || slices.ContainsFunc(g.Constraints, movesWithVIP)
}

func runTasks(g model.Group) []model.Task {
	return where(g.Tasks, func(t model.Task) bool { return t.Run != nil })
}

// runsOnHolder reports whether the group runs a program only where some VIP is.
func runsOnHolder(g model.Group) bool {
	return g.StandsBy() || followsHolder(g) ||
		slices.ContainsFunc(runTasks(g), func(t model.Task) bool { return !t.Run.Backup && !t.Run.Promotes })
}

func (snap *Snapshot) isSelf(n nomad.Node) bool { return snap.Self != nil && snap.Self.ID == n.ID }
