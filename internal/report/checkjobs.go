package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// eachGroup makes a check of one that looks at a single group.
func eachGroup(find func(Host, nomadapi.Group) []Finding) func(Host) []Finding {
	return func(h Host) []Finding {
		var findings []Finding
		for _, g := range h.groups() {
			for _, f := range find(h, g) {
				f.Evidence = groupName(g.Job, g.Name) + ": " + f.Evidence
				findings = append(findings, f)
			}
		}
		return findings
	}
}

// names returns the VIPs that these nodes declare, sorted.
func names(nodes []nomadapi.Node) []string {
	set := map[string]bool{}
	for _, n := range nodes {
		for _, s := range published(n) {
			set[s.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

// heldKey returns the constraint's key if that is vip.held or vip.NAME.held.
func heldKey(c decide.Constraint) string {
	for _, key := range c.Keys() {
		if _, field := attribute.SplitKey(key); key == attribute.AnyHeld || field == attribute.FieldHeld {
			return key
		}
	}
	return ""
}

func only(constraints ...decide.Constraint) decide.Group {
	return decide.Group{Constraints: constraints}
}

// unknownVIP counts down nodes too: an outage is not a mistake in a job.
func unknownVIP(h Host, g nomadapi.Group) []Finding {
	if h.Nodes == nil {
		return nil
	}
	onSomeNode := func(has func(nomadapi.Node) bool) bool { return slices.ContainsFunc(h.Nodes, has) }
	declared := names(h.Nodes)
	var unknown []string
	targets := slices.Clone(g.Targets)
	for _, c := range g.Constraints {
		targets = append(targets, c.Left, c.Right)
	}
	for _, target := range targets {
		// A VIP need not have an interface, so its held key is asked for instead.
		isSet := decide.Constraint{Left: strings.Replace(target, ".interface}", ".held}", 1), Operator: "is_set"}
		ours := slices.Contains(g.Targets, target) || len(isSet.Keys()) > 0
		if ours && !onSomeNode(func(n nomadapi.Node) bool { return n.Meets(only(isSet)) }) {
			unknown = append(unknown, "no node has "+target)
		}
	}
	for _, d := range g.Devices {
		if !onSomeNode(func(n nomadapi.Node) bool {
			_, has := n.Devices[d.Name]
			return has || d.Name == "" && len(n.Devices) > 0
		}) {
			unknown = append(unknown, "no node has the device "+strings.TrimSuffix(attribute.DeviceVendor+"/"+attribute.DeviceType+"/"+d.Name, "/"))
		}
	}
	for _, t := range g.Tasks {
		for _, name := range []string{t.WaitFor, t.ExitWithout} {
			if name != "" && !strings.Contains(name, "${") && !slices.Contains(declared, vip.CleanName(name)) {
				unknown = append(unknown, fmt.Sprintf("task %s names the VIP %q, which no node declares", t.Name, name))
			}
		}
	}
	var findings []Finding
	for _, seen := range unknown {
		findings = append(findings, broken(seen, "correct the name: the declared ones are "+vip.Abridge(declared)+
			". Attributes need the plugin, devices nomad-vip-device, and meta `watch -node-meta`"))
	}
	return findings
}

// heldValue finds a comparison that comes out the same for true and for false.
func heldValue(_ Host, g nomadapi.Group) []Finding {
	var findings []Finding
	for _, c := range g.Constraints {
		compares := slices.Contains([]string{"=", "==", "is", "!=", "not"}, c.Operator) && !strings.HasPrefix(c.Right, "${")
		if heldKey(c) != "" && compares && c.Right != "true" && c.Right != "false" {
			findings = append(findings, broken(fmt.Sprintf("%s is compared with %q, which it never is", c.Left, c.Right), `write "true" or "false"`))
		}
	}
	return findings
}

// verdict returns what a watcher makes of the group, whatever its node holds.
func verdict(g decide.Group) decide.Reason {
	world := decide.World{Kernel: &vip.Reading{}, Allocations: []decide.Allocation{{Group: g, Live: true}}}
	for _, d := range decide.Plan(world, &decide.Memory{}) {
		return d.Reason
	}
	return ""
}

func followInvalid(_ Host, g nomadapi.Group) []Finding {
	if g.Tasks = nil; verdict(g.Group) != decide.FollowInvalid {
		return nil
	}
	return []Finding{broken(fmt.Sprintf("vip_follow is %q, so it is never moved", g.Follow), "write auto, strict or off")}
}

func vipTaskInvalid(_ Host, g nomadapi.Group) []Finding {
	var findings []Finding
	for _, t := range g.Tasks {
		if slices.Contains(g.DriverTasks, t.Name) && (t.WaitFor == "") == (t.ExitWithout == "") {
			findings = append(findings, broken("task "+t.Name+" has both wait_for and exit_without, or neither, and will fail",
				"give a gate wait_for, and a guard exit_without"))
		}
	}
	return findings
}

func gateNotPrestart(_ Host, g nomadapi.Group) []Finding {
	var findings []Finding
	for _, t := range g.Tasks {
		if verdict(decide.Group{Tasks: []decide.Task{t}}) == decide.GateNotPrestart {
			findings = append(findings, broken("the gate "+t.Name+" holds nothing back, so the other tasks run on every node",
				`give it lifecycle { hook = "prestart" }, without sidecar`))
		}
	}
	return findings
}

// heldIsSet spares a standby group, for which is_set picks out the candidates.
func heldIsSet(_ Host, g nomadapi.Group) []Finding {
	var findings []Finding
	for _, c := range g.Constraints {
		narrowed := slices.ContainsFunc(g.Constraints, func(other decide.Constraint) bool {
			return heldKey(other) == heldKey(c) && other.Operator != "is_set"
		})
		if c.Operator == "is_set" && heldKey(c) != "" && !narrowed && !g.StandsBy() {
			findings = append(findings, advice(c.Left+` is_set also matches "false", so it may run on any candidate`,
				`to run on the holder, drop the operator and write value = "true"`))
		}
	}
	return findings
}

func heldAmbiguous(h Host, g nomadapi.Group) []Finding {
	i := slices.IndexFunc(g.Constraints, func(c decide.Constraint) bool {
		return heldKey(c) == attribute.AnyHeld && !strings.HasSuffix(c.Operator, "_set")
	})
	if i < 0 {
		return nil
	}
	anywhere := decide.Group{Datacenters: g.Datacenters, Pool: g.Pool}
	declared := names(slices.DeleteFunc(h.candidates(), func(n nomadapi.Node) bool { return !n.Accepts(anywhere) }))
	if len(declared) < 2 {
		return nil
	}
	return []Finding{advice("vip.held is true on a node that holds any of "+vip.Abridge(declared),
		"name the one that you mean, such as "+attribute.Key(declared[0], attribute.FieldHeld))}
}

// runsOnHolder reports whether the group runs its tasks only where some VIP is.
func runsOnHolder(g nomadapi.Group) bool {
	return g.StandsBy() || len(g.Devices) > 0 || slices.ContainsFunc(g.Constraints, func(c decide.Constraint) bool {
		meets := func(held string) bool {
			values := map[string]string{heldKey(c): held}
			return decide.Node{Attributes: values, Meta: values}.Meets(only(c))
		}
		return meets("true") && !meets("false")
	})
}

func portsUnreachable(h Host, g nomadapi.Group) []Finding {
	if !runsOnHolder(g) || len(g.StaticPorts)+len(g.DynamicPorts) == 0 {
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
	candidates := h.candidates()
	if i := slices.IndexFunc(candidates, func(n nomadapi.Node) bool { return n.HasHostNetworks }); i >= 0 && g.Bridged {
		seen = append(seen, "since "+candidates[i].Name+" defines a host_network, bridge ports there are on the node's own address, not on the VIP")
	}
	if len(seen) == 0 {
		return nil
	}
	return []Finding{advice(strings.Join(seen, "; "), "to answer on the VIP, use host networking, a static port and a wildcard bind")}
}

// deploysSystemJobs is met by the releases that wait for a system job's health.
var deploysSystemJobs = only(decide.Constraint{Left: "${attr.nomad.version}", Operator: "version", Right: ">= 1.11"})

func standbyUpdateStalls(h Host, g nomadapi.Group) []Finding {
	const cause = "a standby never becomes healthy, so an update will stall"
	nodes := slices.DeleteFunc(h.candidates(), func(n nomadapi.Node) bool { return !n.Accepts(g.Group) })
	deploys := slices.ContainsFunc(h.Nodes, func(n nomadapi.Node) bool { return n.Meets(deploysSystemJobs) })
	switch {
	case !g.StandsBy():
	case g.Type == "service" && g.MaxParallel > 0:
		return []Finding{advice(cause, "add update { max_parallel = 0 }")}
	case g.Type == "system" && deploys && g.MaxParallel < len(nodes):
		return []Finding{advice(cause, fmt.Sprintf("add update { max_parallel = %d }, or any number that is no less than its nodes", max(len(nodes), 100)))}
	}
	return nil
}
