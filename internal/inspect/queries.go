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

// declared returns the VIPs that these nodes declare, once for each node.
func declared(nodes ...nomad.Node) (vips []vip.VIP) {
	for _, n := range nodes {
		for _, s := range n.VIPs() {
			vips = append(vips, s.VIP)
		}
	}
	return vips
}

// names returns the names of the VIPs that these nodes declare, sorted.
func names(nodes []nomad.Node) (list []string) {
	for _, v := range declared(nodes...) {
		list = append(list, v.Name)
	}
	slices.Sort(list)
	return slices.Compact(list)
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

func (snap *Snapshot) isSelf(n nomad.Node) bool { return snap.Self != nil && snap.Self.ID == n.ID }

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
