package inspect

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// runner is a group whose task has `run web`, as the examples write it.
func runner() model.Group {
	g := constrained("", "", "")
	g.Count, g.Needs.Constraints = 2, []model.Constraint{{Operator: "distinct_hosts", Right: "true"}}
	g.Update, g.Migrate = model.Rollout{MaxParallel: 1, HealthCheck: "task_states"}, model.Rollout{MaxParallel: 2, HealthCheck: "task_states"}
	g.Tasks[0].Run = &model.Run{Program: "/usr/local/bin/nomad-vip", VIP: "web", KillTimeout: 5 * time.Second}
	g.Tasks[0].KillTimeout = 5 * time.Second
	g.Checks = []model.Check{{Service: "site"}}
	return g
}

func shared(g *model.Group) {
	g.Tasks = append(g.Tasks, model.Task{Name: "vip", Driver: "vip", Hook: "prestart", Sidecar: true, Share: true})
}

func running(changes ...func(*model.Group)) func(*Snapshot) {
	return with(runner(), func(g *model.Group) {
		for _, change := range changes {
			change(g)
		}
	})
}

func renamed(h *Snapshot) {
	for i, n := range h.Nodes {
		h.Nodes[i] = node(n.Name, "www=192.0.2.100")
		h.Nodes[i].Attributes["vip.www.former_names"] = "web"
	}
}

var nameDiagnoses = []diagnosis{
	{`broken unknown_vip: "db" of task main`, running(func(g *model.Group) { g.Tasks[0].Run.VIP = "db" })},
	{"", running(func(g *model.Group) { g.Tasks[0].Run.VIP, g.Tasks[0].Run.DeclaresVIPs = "db", true })},
	{"", running(func(g *model.Group) { g.Tasks[0].Run.VIP = "web_${node.region}" })},
	{"broken plugin_unhealthy: node n2: keepalived's config cannot be read", all(with(constrained("${attr.vip.db.held}", "=", "true"), nil), func(h *Snapshot) {
		h.Nodes[1].Attributes[attribute.List] = attribute.ListPartial
	})},
	{"broken vip_renamed: ${attr.vip.web.held}, but web has been renamed to www", all(renamed, with(follower(), nil))},
	{"advice vip_renamed: of task gate", all(renamed, with(standby(), nil))},
	{"advice vip_renamed: of task main", all(renamed, running(shared))},
	{"broken vip_renamed: of task main", all(renamed, running())},
}

func beforeGate(detail model.Task) func(*Snapshot) {
	return with(standby(), func(g *model.Group) {
		detail.Name, detail.Hook = "early", "prestart"
		g.Tasks = append(g.Tasks, detail)
	})
}

func disconnecting(g model.Group, d model.Disconnect) func(*Snapshot) {
	return with(g, func(g *model.Group) { g.Disconnect = d })
}

func onlyOnN1(h *Snapshot) { h.Allocations = h.Allocations[:1] }

func pinnedToN1(g *model.Group) {
	g.Needs.Constraints = append(g.Needs.Constraints, model.Constraint{Left: "${node.unique.name}", Operator: "=", Right: "n1"})
}

var copyDiagnoses = []diagnosis{
	{"broken copy_missing: raise its count from 1 to 2", all(with(standby(), nil), onlyOnN1)},
	{"broken copy_missing: no copy on n2, where VIP web can gosee in `nomad job status`", all(running(), onlyOnN1)},
	{"advice copy_missing: widen its constraints", all(running(pinnedToN1), onlyOnN1)},
	{"", all(all(running(pinnedToN1), onlyOnN1), func(h *Snapshot) { h.Jobs[1].Nodes = map[string]bool{"id-n2": false} })},
	{"advice run_update_stalls: only 1 of its 2", all(all(running(), onlyOnN1), func(h *Snapshot) { h.Nodes[1].Eligible = false })},
	{"", all(running(func(g *model.Group) { g.Count = 0 }), onlyOnN1)},
	{"advice copies_not_distinct: distinct_hosts", running(func(g *model.Group) { g.Needs.Constraints[0].Right = "false" })},
	{"", running(func(g *model.Group) { g.Needs.Constraints, g.Needs.Ports = nil, staticPort })},
	{"advice gate_bypassed: the prestart task early", beforeGate(model.Task{})},
	{"advice gate_bypassed: the Connect proxy early", beforeGate(model.Task{ConnectProxy: true})},
	{"", beforeGate(model.Task{DoesNothing: true})},
	{"advice drain_stalls: max_parallel = 2", with(standby(), func(g *model.Group) {
		g.Count, g.Needs.Ports, g.Migrate = 2, staticPort, model.Rollout{MaxParallel: 1, HealthCheck: "task_states"}
	})},
	{"advice drain_stalls: task_states", running(func(g *model.Group) { g.Migrate = model.Rollout{MaxParallel: 1, HealthCheck: "checks"} })},
	{"", running(func(g *model.Group) { g.Migrate.MaxParallel = 1 })},
	{"broken hostname_unsupported: task vip", running(shared, func(g *model.Group) { g.Hostname = "h" })},
	{"", with(follower(), func(g *model.Group) { g.Hostname = "h" })},
	{"broken disconnect_defeats_follow: for 1h0m0s", disconnecting(follower(), model.Disconnect{LostAfter: time.Hour})},
	{"advice disconnect_defeats_follow: not to be replaced", disconnecting(follower(), model.Disconnect{NoReplacement: true})},
	{"", disconnecting(runner(), model.Disconnect{LostAfter: time.Hour})},
}

func restarting(g *model.Group)     { g.Checks[0].Restarts = true }
func waitsForChecks(g *model.Group) { g.Update.HealthCheck = "checks" }
func withSidecar(g *model.Group) {
	g.Tasks = append(g.Tasks, model.Task{Name: "exporter", Hook: "poststart", Sidecar: true})
}

func ownNetwork(g *model.Group) {
	g.Tasks[0].OwnNetwork = true
}

var runDiagnoses = []diagnosis{
	{"", running()},
	{"", running(shared, ownNetwork)},
	{"", all(running(), func(h *Snapshot) { delete(h.Health.Targets, "nomad"); h.Grants.Namespaces = nil })},
	{"broken share_missing: not on the host's network", running(ownNetwork)},
	{"broken share_missing: puts there", running(func(g *model.Group) { g.Tasks[0].Run.Program = "/alloc/vip/nomad-vip" })},
	{"broken share_missing: puts there", running(func(g *model.Group) { g.Tasks[0].Run.Program = "${NOMAD_ALLOC_DIR}/vip/nomad-vip" })},
	{"", running(func(g *model.Group) { g.Tasks[0].Run.Program = "/opt/vip/nomad-vip" })},
	{"broken share_missing: has -steer", all(steering(vip.SteeringFit), running(func(g *model.Group) { g.Tasks[0].Run.Steer = true }))},
	{"broken share_not_sidecar: task vip", running(shared, func(g *model.Group) { g.Tasks[1].Sidecar = false })},
	{"broken share_not_sidecar: task vip", running(shared, func(g *model.Group) { g.Tasks[1].Hook = "poststart" })},
	{"broken vip_task_invalid: task vip", running(shared, func(g *model.Group) { g.Tasks[1].ExitWithout = "web" })},

	{"broken run_check_restarts: service site", running(restarting, shared)},
	{"broken run_check_restarts: service site", running(restarting, withSidecar, func(g *model.Group) { g.Checks[0].Task = "main" })},
	{"", running(restarting, withSidecar)},
	{"", running(restarting, waitsForChecks, func(g *model.Group) { g.Tasks[0].Run.Promotes = true })},
	{"", running(restarting, func(g *model.Group) { g.Checks[0].Address = "${attr.vip.web.address}" })},
	{"", running(restarting, func(g *model.Group) { g.Checks[0].Address = "192.0.2.100" })},
	{"", running(restarting, func(g *model.Group) { g.Checks[0].Script = true })},
	{"advice run_update_stalls: task_states", running(waitsForChecks)},
	{"advice run_update_stalls: task_states", running(waitsForChecks, asSystemJob)},
	{"", running(waitsForChecks, func(g *model.Group) { g.Checks[0].IgnoredOnUpdate = true })},
	{"", running(waitsForChecks, func(g *model.Group) { g.Checks = nil })},
	{"advice run_update_stalls: only 2 of its 3", running(func(g *model.Group) { g.Count, g.Migrate.MaxParallel = 3, 3 })},
	{"", running(func(g *model.Group) { g.Count, g.Migrate.MaxParallel, g.Update.MaxParallel = 3, 3, 2 })},
	{"broken run_update_stalls: VIP web has 2", running(func(g *model.Group) { g.Update.Canary = 1 })},
	{`broken run_stop_signal: with "SIGUSR1"`, running(func(g *model.Group) { g.Tasks[0].KillSignal, g.Tasks[0].Run.MissesStop = "SIGUSR1", true })},
	{"", running(func(g *model.Group) { g.Tasks[0].Driver, g.Tasks[0].Run.StopSignal = "podman", true })},
	{"advice run_stop_signal: STOPSIGNAL", running(func(g *model.Group) { g.Tasks[0].Driver = "docker" })},
	{"", running(func(g *model.Group) { g.Tasks[0].Driver, g.Tasks[0].KillSignal = "docker", "SIGTERM" })},
	{"advice run_stop_signal: STOPSIGNAL", running(func(g *model.Group) { g.Tasks[0].Driver, g.Tasks[0].KillSignal = "podman", "SIGTERM" })},
	{"advice run_kill_timeout: after 5s, before the 20s", running(func(g *model.Group) { g.Tasks[0].Run.KillTimeout = 20 * time.Second })},
	{"advice run_follows: no copy waits", running(func(g *model.Group) { g.Constraints = follower().Constraints })},
	{"", running(func(g *model.Group) {
		g.Constraints = constrained("${attr.vip.web.held}", "is_set", "").Constraints
	})},
	{"advice ports_unreachable: task main", running(func(g *model.Group) { g.Needs.Ports, g.Tasks[0].MapsPorts = staticPort, true })},
}

func templated(systems ...string) func(*Snapshot) {
	return running(func(g *model.Group) { g.Tasks[0].TemplatesRead = systems })
}

func serving(s model.Service) func(*model.Group) {
	return func(g *model.Group) { g.Services = []model.Service{s} }
}

var outageDiagnoses = []diagnosis{
	{"broken needs_servers: reads from Nomad and Consul", templated("Nomad", "Consul")},
	{"broken needs_servers: reads from Consul", all(templated("Nomad", "Consul"), func(h *Snapshot) { h.Agent.RetriesForever = []string{"Nomad"} })},
	{"", all(templated("Nomad"), func(h *Snapshot) { h.Agent.RetriesForever = []string{"Nomad"} })},
	{"broken needs_servers: after 1m0s without", running(func(g *model.Group) { g.Disconnect.StopAfter = time.Minute })},

	{`broken service_lists_standbys: "${attr.vip.web.address}"`, running(serving(model.Service{Name: "site"}))},
	{"broken service_lists_standbys: site", running(serving(model.Service{Name: "site", Address: "${attr.unique.network.ip-address}"}))},
	{"", running(serving(model.Service{Name: "site", Address: "${attr.vip.web.address}"}))},
	{"", running(serving(model.Service{Name: "site", Address: "www.example.com"}))},
	{"", running(serving(model.Service{Name: "site", Checked: true}))},
	{"broken service_lists_standbys: site", running(serving(model.Service{Name: "site", Checked: true, InNomad: true}))},
	{"advice needs_servers: 40 s", running(serving(model.Service{Name: "site", Task: "main", InTask: true, InNomad: true, Address: "192.0.2.100"}))},
	{"", running(serving(model.Service{Name: "site"}), func(g *model.Group) { g.Tasks = append(g.Tasks, model.Task{Name: "exporter"}) })},
	{"broken service_lists_standbys: site", with(standby(), serving(model.Service{Name: "site"}))},
	{"", with(standby(), serving(model.Service{Name: "site", Task: "main", InTask: true}))},
}
