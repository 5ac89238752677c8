package report

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// runner is a group whose task has `run web`, as the examples write it.
func runner() nomadapi.Group {
	g := constrained("", "", "")
	g.Count, g.AllConstraints = 2, []decide.Constraint{{Operator: "distinct_hosts", Right: "true"}}
	g.MaxParallel, g.HealthCheck, g.Migrate = 1, "task_states", &nomadapi.Migrate{MaxParallel: 2, HealthCheck: "task_states"}
	g.Tasks[0].Run = &decide.Run{Program: "/usr/local/bin/nomad-vip", VIP: "web", KillTimeout: 5 * time.Second}
	g.Details = map[string]nomadapi.TaskDetail{"main": {KillTimeout: 5 * time.Second}}
	g.Checks = []nomadapi.Check{{Service: "site"}}
	return g
}

func shared(g *nomadapi.Group) {
	g.Tasks, g.DriverTasks = append(g.Tasks, decide.Task{Name: "vip", Hook: "prestart", Sidecar: true, Share: true}), []string{"vip"}
}

func running(changes ...func(*nomadapi.Group)) func(*Host) {
	return with(runner(), func(g *nomadapi.Group) {
		for _, change := range changes {
			change(g)
		}
	})
}

func renamed(h *Host) {
	for i, n := range h.Nodes {
		h.Nodes[i] = node(n.Name, "www=192.0.2.100")
		h.Nodes[i].Attributes["vip.www.former_names"] = "web"
	}
}

var nameDiagnoses = []diagnosis{
	{`broken unknown_vip: "db" of task main`, running(func(g *nomadapi.Group) { g.Tasks[0].Run.VIP = "db" })},
	{"", running(func(g *nomadapi.Group) { g.Tasks[0].Run.VIP, g.Tasks[0].Run.DeclaresVIPs = "db", true })},
	{"", running(func(g *nomadapi.Group) { g.Tasks[0].Run.VIP = "web_${node.region}" })},
	{"broken unknown_vip: first mend keepalived.conf on n2", all(with(constrained("${attr.vip.db.held}", "=", "true"), nil), func(h *Host) {
		h.Nodes[1].Attributes[attribute.List] = attribute.ListPartial
	})},
	{"broken vip_renamed: ${attr.vip.web.held}, but web has been renamed to www", all(renamed, with(follower(), nil))},
	{"advice vip_renamed: of task gate", all(renamed, with(standby(), nil))},
	{"advice vip_renamed: of task main", all(renamed, running(shared))},
	{"broken vip_renamed: of task main", all(renamed, running())},
}

func beforeGate(detail nomadapi.TaskDetail) func(*Host) {
	return with(standby(), func(g *nomadapi.Group) {
		g.Tasks, g.Details = append(g.Tasks, decide.Task{Name: "early", Hook: "prestart"}), map[string]nomadapi.TaskDetail{"early": detail}
	})
}

func disconnecting(g nomadapi.Group, d nomadapi.Disconnect) func(*Host) {
	return with(g, func(g *nomadapi.Group) { g.Disconnect = d })
}

func onlyOnN1(g *nomadapi.Group) { g.LiveOn = g.LiveOn[:1] }

func pinnedToN1(g *nomadapi.Group) {
	g.AllConstraints = append(g.AllConstraints, decide.Constraint{Left: "${node.unique.name}", Operator: "=", Right: "n1"})
}

var copyDiagnoses = []diagnosis{
	{"broken copy_missing: raise its count from 1 to 2", with(standby(), onlyOnN1)},
	{"broken copy_missing: no copy on n2, where VIP web can gosee in `nomad job status`", running(onlyOnN1)},
	{"advice copy_missing: widen its constraints", running(onlyOnN1, pinnedToN1)},
	{"", all(running(onlyOnN1, pinnedToN1), func(h *Host) { h.Jobs[1].Nodes = map[string]bool{"id-n2": false} })},
	{"", all(running(onlyOnN1), func(h *Host) { h.Nodes[1].Eligible = false })},
	{"", running(func(g *nomadapi.Group) { g.Count, g.LiveOn = 0, nil })},
	{"advice copies_not_distinct: distinct_hosts", running(func(g *nomadapi.Group) { g.AllConstraints[0].Right = "false" })},
	{"", running(func(g *nomadapi.Group) { g.AllConstraints, g.StaticPorts = nil, staticPort })},
	{"advice gate_bypassed: the prestart task early", beforeGate(nomadapi.TaskDetail{})},
	{"advice gate_bypassed: the Connect proxy early", beforeGate(nomadapi.TaskDetail{ConnectProxy: true})},
	{"", beforeGate(nomadapi.TaskDetail{DoesNothing: true})},
	{"advice drain_stalls: max_parallel = 2", with(standby(), func(g *nomadapi.Group) {
		g.Count, g.StaticPorts, g.Migrate = 2, staticPort, &nomadapi.Migrate{MaxParallel: 1, HealthCheck: "task_states"}
	})},
	{"advice drain_stalls: task_states", running(func(g *nomadapi.Group) { *g.Migrate = nomadapi.Migrate{MaxParallel: 1, HealthCheck: "checks"} })},
	{"", running(func(g *nomadapi.Group) { g.Migrate.MaxParallel = 1 })},
	{"broken hostname_unsupported: task vip", running(shared, func(g *nomadapi.Group) { g.Hostname = "h" })},
	{"", with(follower(), func(g *nomadapi.Group) { g.Hostname = "h" })},
	{"broken disconnect_defeats_follow: for 1h0m0s", disconnecting(follower(), nomadapi.Disconnect{LostAfter: time.Hour})},
	{"advice disconnect_defeats_follow: not to be replaced", disconnecting(follower(), nomadapi.Disconnect{NoReplacement: true})},
	{"", disconnecting(runner(), nomadapi.Disconnect{LostAfter: time.Hour})},
}

func restarting(g *nomadapi.Group)     { g.Checks[0].Restarts = true }
func waitsForChecks(g *nomadapi.Group) { g.HealthCheck = "checks" }
func withSidecar(g *nomadapi.Group) {
	g.Tasks = append(g.Tasks, decide.Task{Name: "exporter", Hook: "poststart", Sidecar: true})
}

func ownNetwork(g *nomadapi.Group) {
	g.Details["main"] = nomadapi.TaskDetail{KillTimeout: time.Minute, OwnNetwork: true}
}

var runDiagnoses = []diagnosis{
	{"", running()},
	{"", running(shared, ownNetwork)},
	{"", all(running(), func(h *Host) { delete(h.Health.Targets, "nomad"); h.Grants.Namespaces = nil })},
	{"broken share_missing: not on the host's network", running(ownNetwork)},
	{"broken share_missing: puts there", running(func(g *nomadapi.Group) { g.Tasks[0].Run.Program = "/alloc/vip/nomad-vip" })},
	{"broken share_missing: puts there", running(func(g *nomadapi.Group) { g.Tasks[0].Run.Program = "${NOMAD_ALLOC_DIR}/vip/nomad-vip" })},
	{"", running(func(g *nomadapi.Group) { g.Tasks[0].Run.Program = "/opt/vip/nomad-vip" })},
	{"broken share_missing: has -steer", all(steering(vip.SteeringFit), running(func(g *nomadapi.Group) { g.Tasks[0].Run.Steer = true }))},
	{"broken share_not_sidecar: task vip", running(shared, func(g *nomadapi.Group) { g.Tasks[1].Sidecar = false })},
	{"broken share_not_sidecar: task vip", running(shared, func(g *nomadapi.Group) { g.Tasks[1].Hook = "poststart" })},
	{"broken vip_task_invalid: task vip", running(shared, func(g *nomadapi.Group) { g.Tasks[1].ExitWithout = "web" })},

	{"broken run_check_restarts: service site", running(restarting, shared)},
	{"broken run_check_restarts: service site", running(restarting, withSidecar, func(g *nomadapi.Group) { g.Checks[0].Task = "main" })},
	{"", running(restarting, withSidecar)},
	{"", running(restarting, waitsForChecks, func(g *nomadapi.Group) { g.Tasks[0].Run.Promotes = true })},
	{"", running(restarting, func(g *nomadapi.Group) { g.Checks[0].Address = "${attr.vip.web.address}" })},
	{"", running(restarting, func(g *nomadapi.Group) { g.Checks[0].Address = "192.0.2.100" })},
	{"", running(restarting, func(g *nomadapi.Group) { g.Checks[0].Script = true })},
	{"advice run_update_stalls: task_states", running(waitsForChecks)},
	{"advice run_update_stalls: task_states", running(waitsForChecks, asSystemJob)},
	{"", running(waitsForChecks, func(g *nomadapi.Group) { g.Checks[0].IgnoredOnUpdate = true })},
	{"", running(waitsForChecks, func(g *nomadapi.Group) { g.Checks = nil })},
	{"advice run_kill_timeout: after 5s, before the 20s", running(func(g *nomadapi.Group) { g.Tasks[0].Run.KillTimeout = 20 * time.Second })},
	{"advice run_follows: no copy waits", running(onlyOnN1, func(g *nomadapi.Group) { g.Constraints = follower().Constraints })},
	{"", running(func(g *nomadapi.Group) { g.Constraints = constrained("${attr.vip.web.held}", "is_set", "").Constraints })},
	{"advice ports_unreachable: task main", running(func(g *nomadapi.Group) { g.StaticPorts, g.PortMappers = staticPort, []string{"main"} })},
}
