package doctor

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// runner is a group whose task has `run web`, as the examples write it.
func runner() nomad.Group {
	g := reporttest.Constrained("", "", "")
	g.Count, g.AllConstraints = 2, []model.Constraint{{Operator: "distinct_hosts", Right: "true"}}
	g.MaxParallel, g.HealthCheck, g.Migrate = 1, "task_states", &nomad.Migrate{MaxParallel: 2, HealthCheck: "task_states"}
	g.Tasks[0].Run = &model.Run{Program: "/usr/local/bin/nomad-vip", VIP: "web", KillTimeout: 5 * time.Second}
	g.Details = map[string]nomad.TaskDetail{"main": {KillTimeout: 5 * time.Second}}
	g.Checks = []nomad.Check{{Service: "site"}}
	return g
}

func shared(g *nomad.Group) {
	g.Tasks, g.DriverTasks = append(g.Tasks, model.Task{Name: "vip", Hook: "prestart", Sidecar: true, Share: true}), []string{"vip"}
}

func running(changes ...func(*nomad.Group)) func(*Host) {
	return with(runner(), func(g *nomad.Group) {
		for _, change := range changes {
			change(g)
		}
	})
}

func renamed(h *Host) {
	for i, n := range h.Nodes {
		h.Nodes[i] = reporttest.Node(n.Name, "www=192.0.2.100")
		h.Nodes[i].Attributes["vip.www.former_names"] = "web"
	}
}

var nameDiagnoses = []diagnosis{
	{`broken unknown_vip: "db" of task main`, running(func(g *nomad.Group) { g.Tasks[0].Run.VIP = "db" })},
	{"", running(func(g *nomad.Group) { g.Tasks[0].Run.VIP, g.Tasks[0].Run.DeclaresVIPs = "db", true })},
	{"", running(func(g *nomad.Group) { g.Tasks[0].Run.VIP = "web_${node.region}" })},
	{"broken unknown_vip: first mend keepalived.conf on n2", all(with(reporttest.Constrained("${attr.vip.db.held}", "=", "true"), nil), func(h *Host) {
		h.Nodes[1].Attributes[attribute.List] = attribute.ListPartial
	})},
	{"broken vip_renamed: ${attr.vip.web.held}, but web has been renamed to www", all(renamed, with(reporttest.Follower(), nil))},
	{"advice vip_renamed: of task gate", all(renamed, with(reporttest.Standby(), nil))},
	{"advice vip_renamed: of task main", all(renamed, running(shared))},
	{"broken vip_renamed: of task main", all(renamed, running())},
}

func beforeGate(detail nomad.TaskDetail) func(*Host) {
	return with(reporttest.Standby(), func(g *nomad.Group) {
		g.Tasks, g.Details = append(g.Tasks, model.Task{Name: "early", Hook: "prestart"}), map[string]nomad.TaskDetail{"early": detail}
	})
}

func disconnecting(g nomad.Group, d nomad.Disconnect) func(*Host) {
	return with(g, func(g *nomad.Group) { g.Disconnect = d })
}

func onlyOnN1(g *nomad.Group) { g.LiveOn = g.LiveOn[:1] }

func pinnedToN1(g *nomad.Group) {
	g.AllConstraints = append(g.AllConstraints, model.Constraint{Left: "${node.unique.name}", Operator: "=", Right: "n1"})
}

var copyDiagnoses = []diagnosis{
	{"broken copy_missing: raise its count from 1 to 2", with(reporttest.Standby(), onlyOnN1)},
	{"broken copy_missing: no copy on n2, where VIP web can gosee in `nomad job status`", running(onlyOnN1)},
	{"advice copy_missing: widen its constraints", running(onlyOnN1, pinnedToN1)},
	{"", all(running(onlyOnN1, pinnedToN1), func(h *Host) { h.Jobs[1].Nodes = map[string]bool{"id-n2": false} })},
	{"", all(running(onlyOnN1), func(h *Host) { h.Nodes[1].Eligible = false })},
	{"", running(func(g *nomad.Group) { g.Count, g.LiveOn = 0, nil })},
	{"advice copies_not_distinct: distinct_hosts", running(func(g *nomad.Group) { g.AllConstraints[0].Right = "false" })},
	{"", running(func(g *nomad.Group) { g.AllConstraints, g.StaticPorts = nil, staticPort })},
	{"advice gate_bypassed: the prestart task early", beforeGate(nomad.TaskDetail{})},
	{"advice gate_bypassed: the Connect proxy early", beforeGate(nomad.TaskDetail{ConnectProxy: true})},
	{"", beforeGate(nomad.TaskDetail{DoesNothing: true})},
	{"advice drain_stalls: max_parallel = 2", with(reporttest.Standby(), func(g *nomad.Group) {
		g.Count, g.StaticPorts, g.Migrate = 2, staticPort, &nomad.Migrate{MaxParallel: 1, HealthCheck: "task_states"}
	})},
	{"advice drain_stalls: task_states", running(func(g *nomad.Group) { *g.Migrate = nomad.Migrate{MaxParallel: 1, HealthCheck: "checks"} })},
	{"", running(func(g *nomad.Group) { g.Migrate.MaxParallel = 1 })},
	{"broken hostname_unsupported: task vip", running(shared, func(g *nomad.Group) { g.Hostname = "h" })},
	{"", with(reporttest.Follower(), func(g *nomad.Group) { g.Hostname = "h" })},
	{"broken disconnect_defeats_follow: for 1h0m0s", disconnecting(reporttest.Follower(), nomad.Disconnect{LostAfter: time.Hour})},
	{"advice disconnect_defeats_follow: not to be replaced", disconnecting(reporttest.Follower(), nomad.Disconnect{NoReplacement: true})},
	{"", disconnecting(runner(), nomad.Disconnect{LostAfter: time.Hour})},
}

func restarting(g *nomad.Group)     { g.Checks[0].Restarts = true }
func waitsForChecks(g *nomad.Group) { g.HealthCheck = "checks" }
func withSidecar(g *nomad.Group) {
	g.Tasks = append(g.Tasks, model.Task{Name: "exporter", Hook: "poststart", Sidecar: true})
}

func ownNetwork(g *nomad.Group) {
	g.Details["main"] = nomad.TaskDetail{KillTimeout: time.Minute, OwnNetwork: true}
}

var runDiagnoses = []diagnosis{
	{"", running()},
	{"", running(shared, ownNetwork)},
	{"", all(running(), func(h *Host) { delete(h.Health.Targets, "nomad"); h.Grants.Namespaces = nil })},
	{"broken share_missing: not on the host's network", running(ownNetwork)},
	{"broken share_missing: puts there", running(func(g *nomad.Group) { g.Tasks[0].Run.Program = "/alloc/vip/nomad-vip" })},
	{"broken share_missing: puts there", running(func(g *nomad.Group) { g.Tasks[0].Run.Program = "${NOMAD_ALLOC_DIR}/vip/nomad-vip" })},
	{"", running(func(g *nomad.Group) { g.Tasks[0].Run.Program = "/opt/vip/nomad-vip" })},
	{"broken share_missing: has -steer", all(steering(vip.SteeringFit), running(func(g *nomad.Group) { g.Tasks[0].Run.Steer = true }))},
	{"broken share_not_sidecar: task vip", running(shared, func(g *nomad.Group) { g.Tasks[1].Sidecar = false })},
	{"broken share_not_sidecar: task vip", running(shared, func(g *nomad.Group) { g.Tasks[1].Hook = "poststart" })},
	{"broken vip_task_invalid: task vip", running(shared, func(g *nomad.Group) { g.Tasks[1].ExitWithout = "web" })},

	{"broken run_check_restarts: service site", running(restarting, shared)},
	{"broken run_check_restarts: service site", running(restarting, withSidecar, func(g *nomad.Group) { g.Checks[0].Task = "main" })},
	{"", running(restarting, withSidecar)},
	{"", running(restarting, waitsForChecks, func(g *nomad.Group) { g.Tasks[0].Run.Promotes = true })},
	{"", running(restarting, func(g *nomad.Group) { g.Checks[0].Address = "${attr.vip.web.address}" })},
	{"", running(restarting, func(g *nomad.Group) { g.Checks[0].Address = "192.0.2.100" })},
	{"", running(restarting, func(g *nomad.Group) { g.Checks[0].Script = true })},
	{"advice run_update_stalls: task_states", running(waitsForChecks)},
	{"advice run_update_stalls: task_states", running(waitsForChecks, asSystemJob)},
	{"", running(waitsForChecks, func(g *nomad.Group) { g.Checks[0].IgnoredOnUpdate = true })},
	{"", running(waitsForChecks, func(g *nomad.Group) { g.Checks = nil })},
	{"advice run_kill_timeout: after 5s, before the 20s", running(func(g *nomad.Group) { g.Tasks[0].Run.KillTimeout = 20 * time.Second })},
	{"advice run_follows: no copy waits", running(onlyOnN1, func(g *nomad.Group) { g.Constraints = reporttest.Follower().Constraints })},
	{"", running(func(g *nomad.Group) {
		g.Constraints = reporttest.Constrained("${attr.vip.web.held}", "is_set", "").Constraints
	})},
	{"advice ports_unreachable: task main", running(func(g *nomad.Group) { g.StaticPorts, g.PortMappers = staticPort, []string{"main"} })},
}
