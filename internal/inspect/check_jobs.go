package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// heldValue finds a comparison that comes out the same for true and for false.
func heldValue(exam *examination, g model.Group) {
	for _, c := range g.Constraints {
		compares := slices.Contains([]string{"=", "==", "is", "!=", "not"}, c.Operator) && !strings.HasPrefix(c.Right, "${")
		if c.HeldKey() != "" && compares && c.Right != "true" && c.Right != "false" {
			exam.broken(fmt.Sprintf("%s is compared with %q, which it never is", c.Left, c.Right), `write "true" or "false"`)
		}
	}
}

func followInvalid(exam *examination, g model.Group) {
	if g.Follows() && g.Mode() == "" {
		exam.broken(fmt.Sprintf("vip_follow is %q, so it is never moved", g.Follow), "write auto, strict or off")
	}
}

func vipTaskInvalid(exam *examination, g model.Group) {
	for _, t := range g.Tasks {
		roles := where([]bool{t.WaitFor != "", t.ExitWithout != "", t.Share}, func(set bool) bool { return set })
		if t.Driver == attribute.Driver && len(roles) != 1 {
			exam.broken("task "+t.Name+" needs exactly one of wait_for, exit_without and share, and will fail",
				"give a gate wait_for, a guard exit_without, and a share task share = true")
		}
	}
}

func gateNotPrestart(exam *examination, g model.Group) {
	for _, t := range g.Tasks {
		if t.WaitFor != "" && (t.Hook != "prestart" || t.Sidecar) {
			exam.broken("the gate "+t.Name+" holds nothing back, so the other tasks run on every node",
				`give it lifecycle { hook = "prestart" }, without sidecar`)
		}
	}
}

func shareNotSidecar(exam *examination, g model.Group) {
	for _, t := range g.Tasks {
		if t.Share && (t.Hook != "prestart" || !t.Sidecar) {
			exam.broken("the share task "+t.Name+" is not a prestart sidecar, so the other tasks start before it is ready, or never",
				`give it a lifecycle block with hook = "prestart" and sidecar = true`)
		}
	}
}

// hostnameUnsupported rests on a rule of Nomad's: with a hostname, every driver
// of the group must make the network itself, and only one may.
func hostnameUnsupported(exam *examination, g model.Group) {
	i := slices.IndexFunc(g.Tasks, func(t model.Task) bool { return t.Driver == attribute.Driver })
	if g.Hostname != "" && i >= 0 {
		exam.broken("its network block sets hostname, so Nomad fails every allocation on account of the vip task "+g.Tasks[i].Name,
			"take hostname out of the network block")
	}
}

// disconnectDefeatsFollow does not report a reconcile strategy, which acts only with lost_after.
func disconnectDefeatsFollow(exam *examination, g model.Group) {
	const fix = "take the disconnect block, max_client_disconnect and prevent_reschedule_on_lost out of the group"
	switch {
	case g.Type != "service" || !placedByVIP(g):
	case g.Disconnect.LostAfter > 0:
		exam.broken(fmt.Sprintf("with lost_after, it can stay on a dead holder for %s instead of following the VIP", g.Disconnect.LostAfter), fix)
	case g.Disconnect.NoReplacement: // without lost_after, Nomad 1.9 and 1.11 replace it all the same
		exam.advice("it asks not to be replaced when its node is lost, which is how it would follow the VIP off a dead holder", fix)
	}
}

// heldIsSet does not report a group that waits on every candidate, for which is_set picks out the candidates.
func heldIsSet(exam *examination, g model.Group) {
	for _, c := range g.Constraints {
		narrowed := slices.ContainsFunc(g.Constraints, func(other model.Constraint) bool {
			return other.HeldKey() == c.HeldKey() && other.Operator != "is_set"
		})
		if c.Operator == "is_set" && c.HeldKey() != "" && !narrowed && !waitsEverywhere(g) {
			exam.advice(c.Left+` is_set also matches "false", so it may run on any candidate`,
				`to run on the holder, drop the operator and write value = "true"`)
		}
	}
}

func heldAmbiguous(exam *examination, g model.Group) {
	asksAny := slices.ContainsFunc(g.Constraints, func(c model.Constraint) bool {
		return c.HeldKey() == attribute.AnyHeld && !strings.HasSuffix(c.Operator, "_set")
	})
	anywhere := model.Group{Datacenters: g.Datacenters, Pool: g.Pool}
	known := names(accepting(exam.candidates(), anywhere))
	if asksAny && len(known) > 1 {
		exam.advice("vip.held is true on a node that holds any of "+vip.Abridge(known),
			"name the one that you mean, such as "+attribute.Key(known[0], attribute.FieldHeld))
	}
}

func portsUnreachable(exam *examination, g model.Group) {
	promotes := slices.ContainsFunc(runTasks(g), func(t model.Task) bool { return t.Run.Promotes })
	if !runsOnHolder(g) && !promotes || len(g.Needs.Ports) == 0 {
		return
	}
	var seen []string
	if !slices.ContainsFunc(g.Needs.Ports, isStatic) {
		seen = append(seen, "it has only dynamic ports, whose numbers change when it moves")
	}
	for _, port := range g.Needs.Ports {
		if isStatic(port) && port.HostNetwork != "default" {
			seen = append(seen, fmt.Sprintf("port %d is on host_network %q, whose addresses are fixed when the agent starts", port.Number, port.HostNetwork))
		}
	}
	for _, t := range g.Tasks {
		if t.MapsPorts && !g.Bridged {
			seen = append(seen, "the ports of task "+t.Name+" are published on the node's own address, not on the VIP")
		}
	}
	candidates := exam.candidates()
	if i := slices.IndexFunc(candidates, func(n nomad.Node) bool { return n.HasHostNetworks }); i >= 0 && g.Bridged {
		seen = append(seen, "since "+candidates[i].Name+" defines a host_network, bridge ports there are on the node's own address, not on the VIP")
	}
	if len(seen) > 0 {
		exam.advice(strings.Join(seen, "; "), "to answer on the VIP, use host networking, a static port and a wildcard bind")
	}
}

func isStatic(p model.Port) bool { return p.Number != 0 }
