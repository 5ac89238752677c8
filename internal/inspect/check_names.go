package inspect

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// mention is one place where a job names a VIP, or one of its attributes or devices.
type mention struct {
	// what is the mention as a finding words it, and name its VIP, if it has one.
	what, name string
	// on reports whether a node has what it asks for.
	on func(nomad.Node) bool
	// survivesRename means that the plugin resolves it, and so knows the VIP's former names.
	survivesRename bool
}

func mentions(g model.Group) []mention {
	var found []mention
	for _, c := range g.AllConstraints() {
		for _, target := range []string{c.Left, c.Right} {
			// A VIP need not have an interface, so its held key is asked for instead.
			isSet := model.Constraint{Left: strings.Replace(target, ".interface}", ".held}", 1), Operator: "is_set"}
			if keys := isSet.Keys(); strings.HasPrefix(target, "${attr.vip.") || len(keys) > 0 {
				name, _ := attribute.SplitKey(strings.Join(keys, ""))
				found = append(found, mention{what: target, name: name, on: func(n nomad.Node) bool { return placement.Meets(n.Node, only(isSet)) }})
			}
		}
	}
	for _, d := range g.Devices {
		found = append(found, mention{
			what: "the device " + path.Join(attribute.DeviceVendor, attribute.DeviceType, d.Name), name: d.Name,
			on: func(n nomad.Node) bool {
				_, has := n.Devices[d.Name]
				return has || d.Name == "" && len(n.Devices) > 0
			},
		})
	}
	for _, t := range g.Tasks {
		for _, text := range neededVIPs(t) {
			if name, known := literalName(text); known {
				found = append(found, mention{
					what: fmt.Sprintf("the VIP %q of task %s", text, t.Name), name: name, survivesRename: t.Run == nil || g.Shares(),
					on: func(n nomad.Node) bool { return slices.Contains(names([]nomad.Node{n}), name) },
				})
			}
		}
	}
	return found
}

// unknownVIP finds names that no node has. Nodes that are down count too, since an
// outage is not a mistake in a job.
func unknownVIP(exam *examination, g model.Group) {
	if exam.Nodes == nil {
		return
	}
	fix := "correct the name, or declare the VIP again: the declared ones are " + vip.Abridge(names(exam.Nodes)) +
		". Attributes need the plugin, devices nomad-vip-device, and meta `watch -node-meta`"
	for _, m := range mentions(g) {
		if !slices.ContainsFunc(exam.Nodes, m.on) && exam.newName(m.name) == "" {
			exam.broken("no node has "+m.what, fix)
		}
	}
}

func vipRenamed(exam *examination, g model.Group) {
	for _, m := range mentions(g) {
		present := exam.newName(m.name)
		if present == "" || slices.ContainsFunc(exam.candidates(), m.on) { // if some still have the old name, vip_disagreement reports that
			continue
		}
		seen := fmt.Sprintf("it uses %s, but %s has been renamed to %s", m.what, m.name, present)
		fix := fmt.Sprintf("write %s in the job and run it again, or give the vrrp_instance its old name back", present)
		if m.survivesRename {
			exam.advice(seen+"; the old name works only on hosts that saw the rename", fix)
		} else {
			exam.broken(seen+", so no new copy of it can start", fix)
		}
	}
}

// newName returns what the first node that has seen a VIP renamed now calls it, or "".
func (snap *Snapshot) newName(former string) string {
	for _, v := range declared(snap.Nodes...) {
		if slices.Contains(v.FormerNames, former) {
			return v.Name
		}
	}
	return ""
}
