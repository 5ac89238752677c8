package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/report/page"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// eachGroup turns a check of one group into a check of them all.
func eachGroup(find func(Host, nomad.Group) []Finding) func(Host) []Finding {
	return func(h Host) []Finding {
		var findings []Finding
		for _, g := range h.Groups() {
			for _, f := range find(h, g) {
				f.Evidence = page.Group(g.Group) + ": " + f.Evidence
				findings = append(findings, f)
			}
		}
		return findings
	}
}

// heldValue finds a comparison that comes out the same for true and for false.
func heldValue(_ Host, g nomad.Group) []Finding {
	var findings []Finding
	for _, c := range g.Constraints {
		compares := slices.Contains([]string{"=", "==", "is", "!=", "not"}, c.Operator) && !strings.HasPrefix(c.Right, "${")
		if snapshot.HeldKey(c) != "" && compares && c.Right != "true" && c.Right != "false" {
			findings = append(findings, broken(fmt.Sprintf("%s is compared with %q, which it never is", c.Left, c.Right), `write "true" or "false"`))
		}
	}
	return findings
}

// verdictOn returns what a watcher makes of the group, whatever its node holds.
func verdictOn(g model.Group) verdict.Reason {
	world := follow.World{Kernel: &vip.Reading{}, Allocations: []model.Allocation{{Group: g, Live: true}}}
	for _, d := range follow.Plan(world, &follow.Memory{}) {
		return d.Reason
	}
	return ""
}

func followInvalid(_ Host, g nomad.Group) []Finding {
	if g.Tasks = nil; verdictOn(g.Group) != verdict.FollowInvalid {
		return nil
	}
	return []Finding{broken(fmt.Sprintf("vip_follow is %q, so it is never moved", g.Follow), "write auto, strict or off")}
}

func vipTaskInvalid(_ Host, g nomad.Group) []Finding {
	var findings []Finding
	for _, t := range g.Tasks {
		roles := where([]bool{t.WaitFor != "", t.ExitWithout != "", t.Share}, func(set bool) bool { return set })
		if slices.Contains(g.DriverTasks, t.Name) && len(roles) != 1 {
			findings = append(findings, broken("task "+t.Name+" needs exactly one of wait_for, exit_without and share, and will fail",
				"give a gate wait_for, a guard exit_without, and a share task share = true"))
		}
	}
	return findings
}

func gateNotPrestart(_ Host, g nomad.Group) []Finding {
	var findings []Finding
	for _, t := range g.Tasks {
		if verdictOn(model.Group{Tasks: []model.Task{t}}) == verdict.GateNotPrestart {
			findings = append(findings, broken("the gate "+t.Name+" holds nothing back, so the other tasks run on every node",
				`give it lifecycle { hook = "prestart" }, without sidecar`))
		}
	}
	return findings
}

func shareNotSidecar(_ Host, g nomad.Group) []Finding {
	var findings []Finding
	for _, t := range g.Tasks {
		if t.Share && (t.Hook != "prestart" || !t.Sidecar) {
			findings = append(findings, broken("the share task "+t.Name+" is not a prestart sidecar, so the other tasks start before it is ready, or never",
				`give it a lifecycle block with hook = "prestart" and sidecar = true`))
		}
	}
	return findings
}

// hostnameUnsupported rests on a rule of Nomad's: with a hostname, every driver
// of the group must make the network itself, and only one may.
func hostnameUnsupported(_ Host, g nomad.Group) []Finding {
	if g.Hostname == "" || len(g.DriverTasks) == 0 {
		return nil
	}
	return []Finding{broken("its network block sets hostname, so Nomad fails every allocation on account of the vip task "+g.DriverTasks[0],
		"take hostname out of the network block")}
}

// disconnectDefeatsFollow does not report a reconcile strategy, which acts only with lost_after.
func disconnectDefeatsFollow(_ Host, g nomad.Group) []Finding {
	const fix = "take the disconnect block, max_client_disconnect and prevent_reschedule_on_lost out of the group"
	switch {
	case g.Type != "service" || !placedByVIP(g):
	case g.Disconnect.LostAfter > 0:
		return []Finding{broken(fmt.Sprintf("with lost_after, it can stay on a dead holder for %s instead of following the VIP", g.Disconnect.LostAfter), fix)}
	case g.Disconnect.NoReplacement: // without lost_after, Nomad 1.9 and 1.11 replace it all the same
		return []Finding{advice("it asks not to be replaced when its node is lost, which is how it would follow the VIP off a dead holder", fix)}
	}
	return nil
}

// heldIsSet does not report a group that waits on every candidate, for which is_set picks out the candidates.
func heldIsSet(_ Host, g nomad.Group) []Finding {
	var findings []Finding
	for _, c := range g.Constraints {
		narrowed := slices.ContainsFunc(g.Constraints, func(other model.Constraint) bool {
			return snapshot.HeldKey(other) == snapshot.HeldKey(c) && other.Operator != "is_set"
		})
		if c.Operator == "is_set" && snapshot.HeldKey(c) != "" && !narrowed && !snapshot.WaitsEverywhere(g.Group) {
			findings = append(findings, advice(c.Left+` is_set also matches "false", so it may run on any candidate`,
				`to run on the holder, drop the operator and write value = "true"`))
		}
	}
	return findings
}

func heldAmbiguous(h Host, g nomad.Group) []Finding {
	i := slices.IndexFunc(g.Constraints, func(c model.Constraint) bool {
		return snapshot.HeldKey(c) == attribute.AnyHeld && !strings.HasSuffix(c.Operator, "_set")
	})
	if i < 0 {
		return nil
	}
	anywhere := model.Group{Datacenters: g.Datacenters, Pool: g.Pool}
	declared := names(slices.DeleteFunc(h.Candidates(), func(n nomad.Node) bool { return !placement.Accepts(n.Node, anywhere) }))
	if len(declared) < 2 {
		return nil
	}
	return []Finding{advice("vip.held is true on a node that holds any of "+vip.Abridge(declared),
		"name the one that you mean, such as "+attribute.Key(declared[0], attribute.FieldHeld))}
}

func portsUnreachable(h Host, g nomad.Group) []Finding {
	promotes := slices.ContainsFunc(runTasks(g), func(t model.Task) bool { return t.Run.Promotes })
	if !runsOnHolder(g) && !promotes || len(g.StaticPorts)+len(g.DynamicPorts) == 0 {
		return nil
	}
	var seen []string
	if len(g.StaticPorts) == 0 {
		seen = append(seen, "it has only dynamic ports, whose numbers change when it moves")
	}
	for _, port := range g.StaticPorts {
		if port.HostNetwork != "" && port.HostNetwork != "default" {
			seen = append(seen, fmt.Sprintf("port %s is on host_network %q, whose addresses are fixed when the agent starts", port.Label, port.HostNetwork))
		}
	}
	for _, task := range g.PortMappers {
		if !g.Bridged {
			seen = append(seen, "the ports of task "+task+" are published on the node's own address, not on the VIP")
		}
	}
	candidates := h.Candidates()
	if i := slices.IndexFunc(candidates, func(n nomad.Node) bool { return n.HasHostNetworks }); i >= 0 && g.Bridged {
		seen = append(seen, "since "+candidates[i].Name+" defines a host_network, bridge ports there are on the node's own address, not on the VIP")
	}
	if len(seen) == 0 {
		return nil
	}
	return []Finding{advice(strings.Join(seen, "; "), "to answer on the VIP, use host networking, a static port and a wildcard bind")}
}
