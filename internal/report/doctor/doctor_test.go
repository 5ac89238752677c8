package doctor

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// healthyHost is n1.
func healthyHost() Host {
	h := Host{
		Cluster: reporttest.Healthy(),
		Agent: &nomad.Agent{
			NodeID: "id-n1", PluginDir: "/plugins", Plugins: []nomad.PluginBlock{{Label: "docker"}, {Label: "nomad-vip"}},
			Advertised: map[string]string{"http": "192.0.2.21:4646"},
		},
		PluginFiles: []string{"nomad-driver-podman", "nomad-vip"},
		Local:       reporttest.Reading(reporttest.WebSpec + "*").States,
		Health:      &Health{Targets: map[string]string{"nomad": "ok", "consul": "ok"}},
		Grants:      &nomad.Grants{ReadNodes: true, Namespaces: map[string][]string{"*": {"read-job", "alloc-lifecycle"}}},
	}
	h.Self = &h.Nodes[0]
	return h
}

func with(g nomad.Group, change func(*nomad.Group)) func(*Host) {
	return func(h *Host) {
		g.LiveOn, g.Tasks = []string{"id-n1", "id-n2"}, slices.Clone(g.Tasks)
		if change != nil {
			change(&g)
		}
		reporttest.Register(&h.Cluster, g)
	}
}

func unloaded(change func(*Host)) func(*Host) {
	return func(h *Host) { *h.Self = reporttest.BareNode("n1"); change(h) }
}

func tracking(script keepalived.Script) func(*Host) {
	return func(h *Host) {
		reporttest.Register(&h.Cluster, reporttest.Follower())
		h.Instances = []keepalived.Instance{{Scripts: []keepalived.Script{script}}, {Scripts: []keepalived.Script{script}}}
		h.VIPAware = map[string]bool{"aware": true}
	}
}

var (
	staticPort    = []api.Port{{Label: "http", Value: 80}}
	nodeReadError = (&remote.Denied{System: "Nomad", Rule: `node { policy = "read" }`}).Error()
)

// diagnosis is a change to a healthy host, and the one finding that it brings
// as "SEVERITY CODE: WORDS", or "" for none.
type diagnosis struct {
	want   string
	change func(*Host)
}

func all(changes ...func(*Host)) func(*Host) {
	return func(h *Host) {
		for _, change := range changes {
			change(h)
		}
	}
}

var diagnoses = []diagnosis{
	{"", func(*Host) {}},
	{"", func(h *Host) { *h = Host{} }},
	{"", func(h *Host) { h.Agent, h.PluginFiles, h.Grants = nil, nil, nil }},
	{"", func(h *Host) {
		*h = Host{Cluster: h.Cluster, Agent: &nomad.Agent{Server: true}, HealthErr: errors.New("refused")}
	}},
	{"broken servers_unreachable: no leader", func(h *Host) {
		h.Cluster, h.Self, h.ServersErr, h.Health.Targets["nomad"] = snapshot.Cluster{}, nil, errors.New("no leader"), "timeout"
	}},

	{"broken plugin_not_loaded: has no plugin block", unloaded(func(h *Host) { h.Agent.Plugins = nil })},
	{`broken plugin_not_loaded: label the block "nomad-vip_1.0"`, unloaded(func(h *Host) { h.PluginFiles[1] = "nomad-vip_1.0" })},
	{`broken plugin_not_loaded: labelled "keepalived"`, unloaded(func(h *Host) {
		h.Agent.Plugins[1] = nomad.PluginBlock{Label: "keepalived", Settings: source.Settings{VIPs: []string{reporttest.WebSpec}}}
	})},
	{`broken plugin_not_loaded: /plugins has no file "nomad-vip"`, unloaded(func(h *Host) { h.PluginFiles = []string{} })},
	{"broken plugin_not_loaded: executable", unloaded(func(*Host) {})},
	{"broken plugin_not_loaded: options exclude", unloaded(func(h *Host) { h.Agent.Options = map[string]string{"driver.allowlist": "exec, docker"} })},
	{"broken plugin_not_loaded: n1 has no vip driver", unloaded(func(h *Host) { h.Agent, h.PluginFiles = nil, nil })},
	{"broken plugin_not_loaded: no plugin block, and no file", unloaded(func(h *Host) {
		h.Nodes, h.Agent.Plugins, h.PluginFiles, h.Local, h.Health.Targets["nomad"] = h.Nodes[:1], nil, []string{}, nil, "no VIPs"
		reporttest.Register(&h.Cluster, reporttest.Follower())
	})},
	{"", unloaded(func(h *Host) { h.Agent.Plugins, h.PluginFiles, h.Local = nil, []string{}, nil })}, // no candidate
	{"", unloaded(func(h *Host) {
		h.Agent.Plugins, h.Self.Meta = nil, attribute.Of(reporttest.Reading(reporttest.WebSpec))
	})},
	{"broken plugin_unhealthy: conf:3", func(h *Host) { h.Self.Driver = &api.DriverInfo{HealthDescription: "conf:3"} }},
	{"broken no_vips: no ready node", func(h *Host) {
		h.Nodes[0], h.Nodes[1] = reporttest.Node("n1"), reporttest.Node("n2")
		reporttest.Register(&h.Cluster, reporttest.Follower())
	}},

	{"broken vip_disagreement: VIP web is 192.0.2.100 on n1, but 192.0.2.9 on n2", func(h *Host) { h.Nodes[1] = reporttest.Node("n2", "web=192.0.2.9") }},
	{"broken vip_disagreement: is named web on n1, but named www on n2", func(h *Host) { h.Nodes[1] = reporttest.Node("n2", "www=192.0.2.100") }},
	{"", func(h *Host) {
		h.Nodes[0], h.Nodes[1] = reporttest.Node("n1", "a=192.0.2.1,192.0.2.2"), reporttest.Node("n2", "a=192.0.2.2,192.0.2.1@eth1")
	}},
	{"", func(h *Host) { h.Nodes[1] = reporttest.Node("n2", "web=192.0.2.9"); h.Nodes[1].Ready = false }},
	{"broken vip_as_node_address: own address", func(h *Host) { h.Self.Attributes["unique.network.ip-address"] = "192.0.2.100" }},
	{"broken vip_as_node_address: for http", func(h *Host) { h.Self.Advertised, h.Agent.Advertised["http"] = "192.0.2.100:1", "192.0.2.100:1" }},
	{"broken vip_as_node_address: for serf", func(h *Host) { h.Agent.Advertised["serf"] = "192.0.2.100" }},
	{"broken orphaned_address: does not count", func(h *Host) { h.Local[0].Reason = vip.Orphaned }},
	{"advice orphaned_address: counts as held", func(h *Host) { h.Local[0].Reason, h.Local[0].RequireKeepalived = vip.Orphaned, false }},

	{"broken watcher_missing: on n2,", func(h *Host) { h.Jobs[0].Nodes["id-n2"] = false }},
	{"broken watcher_missing: on n1, n2,", func(h *Host) { h.Jobs, h.Health = nil, nil }},
	{"broken watcher_missing: on n1,", func(h *Host) { h.Jobs, h.JobsErr, h.Health = nil, errors.New("denied"), nil }},
	{"advice watcher_missing: ineligible", func(h *Host) { h.Jobs[0].Nodes["id-n2"], h.Nodes[1].Eligible = false, false }},
	{"", func(h *Host) { h.Jobs = nil }}, // it runs outside Nomad
	{"broken watcher_unhealthy: follow", func(h *Host) { h.Health.Stalled = []string{"follow"} }},
	{"broken watcher_unhealthy: refused", func(h *Host) { h.Health, h.HealthErr = nil, errors.New("refused") }},
	{"broken watcher_failing: consul fail: refused", func(h *Host) { h.Health.Targets["consul"] = "refused" }},
	{"advice watcher_passive: n1, n2", func(h *Host) { h.Jobs[0].Watcher.Flags = []string{"--dry-run", "-node-meta"} }},
	{"advice watcher_passive: no calls to Nomad", func(h *Host) {
		delete(h.Health.Targets, "nomad")
		reporttest.Register(&h.Cluster, reporttest.Follower())
	}},
	{"broken acl_missing: the watcher says", func(h *Host) { h.Health.Targets["nomad"] = nodeReadError }},
	{"broken acl_missing: lack node", func(h *Host) { h.Health.Targets["nomad"], h.Grants.ReadNodes = nodeReadError, false }},
	{"broken acl_missing: Consul does not know", func(h *Host) { h.Health.Targets["consul"] = (&remote.Denied{System: "Consul"}).Error() }},
	{`broken acl_missing: namespace "default"`, func(h *Host) {
		with(reporttest.Standby(), nil)(h)
		h.Grants.Namespaces["default"] = []string{"read-job"}
	}},

	{"", with(reporttest.Follower(), func(g *nomad.Group) { g.StaticPorts, g.DynamicPorts = staticPort, staticPort })},
	{"", with(reporttest.Standby(), nil)},
	{"broken unknown_vip: ${attr.vip.db.held}", with(reporttest.Constrained("${attr.vip.db.held}", "=", "true"), nil)},
	{"broken unknown_vip: ${attr.vip.web}", with(reporttest.Constrained("${attr.vip.web}", "=", "true"), nil)},
	{"broken unknown_vip: ${meta.vip.held}", with(reporttest.Constrained("${meta.vip.held}", "=", "true"), nil)},
	{"", with(reporttest.Constrained("${attr.vip.web.interface}", "is_not_set", ""), nil)},
	{"broken unknown_vip: keepalived/vip/web", with(reporttest.Follower(), func(g *nomad.Group) { g.Devices = []model.DeviceRequest{{Name: "web"}} })},
	{`broken unknown_vip: "db"`, with(reporttest.Standby(), func(g *nomad.Group) { g.Tasks[0].WaitFor = "db" })},
	{"", with(reporttest.Standby(), func(g *nomad.Group) { g.Tasks[0].WaitFor = "${meta.mine}" })},
	{`broken held_value: "True"`, with(reporttest.Constrained("${attr.vip.held}", "=", "True"), nil)},
	{`broken follow_invalid: "yes"`, with(reporttest.Follower(), func(g *nomad.Group) { g.Follow = "yes" })},
	{"", with(reporttest.Follower(), func(g *nomad.Group) { g.Follow = " Strict" })},
	{"broken vip_task_invalid: task gate", with(reporttest.Standby(), func(g *nomad.Group) { g.Tasks[0].ExitWithout = "web" })},
	{"broken vip_task_invalid: task gate", with(reporttest.Standby(), func(g *nomad.Group) { g.Tasks[0].WaitFor = "" })},
	{"broken gate_not_prestart: gate", with(reporttest.Standby(), func(g *nomad.Group) { g.Tasks[0].Hook = "" })},
	{"broken gate_not_prestart: gate", with(reporttest.Standby(), func(g *nomad.Group) { g.Tasks[0].Sidecar = true })},
	{"advice held_is_set: also matches", with(reporttest.Constrained("${attr.vip.held}", "is_set", ""), nil)},
	{"", with(reporttest.Constrained("${attr.vip.held}", "is_set", ""), func(g *nomad.Group) {
		g.Tasks, g.DriverTasks = reporttest.Standby().Tasks, reporttest.Standby().DriverTasks
	})},
	{"", with(reporttest.Constrained("${attr.vip.held}", "=", "true"), nil)},
	{"advice held_ambiguous: db, web", func(h *Host) {
		h.Nodes[1] = reporttest.Node("n2", "db=192.0.2.101")
		reporttest.Register(&h.Cluster, reporttest.Constrained("${attr.vip.held}", "=", "true"))
	}},
	{"advice ports_unreachable: dynamic", with(reporttest.Follower(), func(g *nomad.Group) { g.DynamicPorts = staticPort })},
	{"", with(reporttest.Constrained("${attr.vip.held}", "!=", "true"), func(g *nomad.Group) { g.DynamicPorts = staticPort })},
	{"advice ports_unreachable: task main", with(reporttest.Standby(), func(g *nomad.Group) { g.StaticPorts, g.PortMappers = staticPort, []string{"main"} })},
	{`advice ports_unreachable: "lan"`, with(reporttest.Follower(), func(g *nomad.Group) { g.StaticPorts = []api.Port{{HostNetwork: "lan"}} })},
	{"", with(reporttest.Follower(), func(g *nomad.Group) { g.StaticPorts, g.Bridged = staticPort, true })},
	{"advice ports_unreachable: since n2", func(h *Host) {
		h.Nodes[1].HasHostNetworks = true
		with(reporttest.Follower(), func(g *nomad.Group) { g.StaticPorts, g.Bridged = staticPort, true })(h)
	}},
	{"advice standby_update_stalls: max_parallel = 0", with(reporttest.Standby(), func(g *nomad.Group) { g.MaxParallel = 1 })},
	{"advice standby_update_stalls: max_parallel = 100", with(reporttest.Standby(), func(g *nomad.Group) { g.Type, g.MaxParallel = "system", 1 })},
	{"", with(reporttest.Standby(), func(g *nomad.Group) { g.Type, g.MaxParallel = "system", 2 })},
	{"", func(h *Host) {
		h.Nodes[0].Attributes["nomad.version"], h.Nodes[1].Attributes["nomad.version"] = "1.9.7", "1.9.7"
		with(reporttest.Standby(), func(g *nomad.Group) { g.Type = "system" })(h)
	}},

	{"advice slow_leader_failover: n1", func(h *Host) { h.Agent.Server = true }},
	{"", func(h *Host) { h.Agent.Server, h.Agent.FailoverHeartbeatTTL = true, 20*time.Second }},
	{`advice check_script_faults: "proxy"`, tracking(keepalived.Script{Name: "proxy", Command: "pidof haproxy"})},
	{"", tracking(keepalived.Script{Command: "pidof haproxy", Weight: 2})},
	{"", tracking(keepalived.Script{Command: "aware"})},
}

func TestDiagnoses(t *testing.T) {
	var seen []string
	for i, c := range slices.Concat(diagnoses, hostDiagnoses, steeringDiagnoses, nameDiagnoses, copyDiagnoses, runDiagnoses) {
		h := healthyHost()
		c.change(&h)
		d := Diagnose(h)
		kind, words, _ := strings.Cut(c.want, ": ")
		var kinds, text string
		for _, f := range d.Findings {
			kinds, text = kinds+string(f.Severity)+" "+f.Code, text+f.Evidence+f.Fix+strings.Join(f.Lines, "\n")
			seen = append(seen, f.Code)
		}
		if kinds != kind || !strings.Contains(text, words) || d.OK == strings.HasPrefix(kind, "broken") {
			t.Errorf("case %d: got %+v, want %q", i, d, c.want)
		}
	}
	for _, c := range checks {
		if !slices.Contains(seen, c.code) {
			t.Errorf("no case finds %s", c.code)
		}
	}
}

func TestPrerequisitesComeFirst(t *testing.T) {
	var earlier []string
	for _, c := range checks {
		earlier = append(earlier, c.code)
		for _, code := range c.after {
			if !slices.Contains(earlier, code) {
				t.Errorf("%s needs %s, which is no earlier check", c.code, code)
			}
		}
	}
}
