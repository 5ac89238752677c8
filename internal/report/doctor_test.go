package report

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// healthyHost is n1.
func healthyHost() Host {
	h := Host{
		Cluster: healthy(),
		Agent: &nomadapi.Agent{
			NodeID: "id-n1", PluginDir: "/plugins", Plugins: []nomadapi.PluginBlock{{Label: "docker"}, {Label: "nomad-vip"}},
			Advertised: map[string]string{"http": "192.0.2.21:4646"},
		},
		PluginFiles: []string{"nomad-driver-podman", "nomad-vip"},
		Local:       reading(webSpec + "*").States,
		Health:      &Health{Targets: map[string]string{"nomad": "ok", "consul": "ok"}},
		Grants:      &nomadapi.Grants{ReadNodes: true, Namespaces: map[string][]string{"*": {"read-job", "alloc-lifecycle"}}},
	}
	h.Self = &h.Nodes[0]
	return h
}

func with(g nomadapi.Group, change func(*nomadapi.Group)) func(*Host) {
	return func(h *Host) {
		g.LiveOn, g.Tasks = []string{"id-n1", "id-n2"}, slices.Clone(g.Tasks)
		if change != nil {
			change(&g)
		}
		h.register(g)
	}
}

func unloaded(change func(*Host)) func(*Host) {
	return func(h *Host) { *h.Self = bareNode("n1"); change(h) }
}

func tracking(script keepalived.Script) func(*Host) {
	return func(h *Host) {
		h.register(follower())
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
		*h = Host{Cluster: h.Cluster, Agent: &nomadapi.Agent{Server: true}, HealthErr: errors.New("refused")}
	}},
	{"broken servers_unreachable: no leader", func(h *Host) {
		h.Cluster, h.Self, h.ServersErr, h.Health.Targets["nomad"] = Cluster{}, nil, errors.New("no leader"), "timeout"
	}},

	{"broken plugin_not_loaded: has no plugin block", unloaded(func(h *Host) { h.Agent.Plugins = nil })},
	{`broken plugin_not_loaded: label the block "nomad-vip_1.0"`, unloaded(func(h *Host) { h.PluginFiles[1] = "nomad-vip_1.0" })},
	{`broken plugin_not_loaded: labelled "keepalived"`, unloaded(func(h *Host) {
		h.Agent.Plugins[1] = nomadapi.PluginBlock{Label: "keepalived", Settings: source.Settings{VIPs: []string{webSpec}}}
	})},
	{`broken plugin_not_loaded: /plugins has no file "nomad-vip"`, unloaded(func(h *Host) { h.PluginFiles = []string{} })},
	{"broken plugin_not_loaded: executable", unloaded(func(*Host) {})},
	{"broken plugin_not_loaded: options exclude", unloaded(func(h *Host) { h.Agent.Options = map[string]string{"driver.allowlist": "exec, docker"} })},
	{"broken plugin_not_loaded: n1 has no vip driver", unloaded(func(h *Host) { h.Agent, h.PluginFiles = nil, nil })},
	{"broken plugin_not_loaded: no plugin block, and no file", unloaded(func(h *Host) {
		h.Nodes, h.Agent.Plugins, h.PluginFiles, h.Local, h.Health.Targets["nomad"] = h.Nodes[:1], nil, []string{}, nil, "no VIPs"
		h.register(follower())
	})},
	{"", unloaded(func(h *Host) { h.Agent.Plugins, h.PluginFiles, h.Local = nil, []string{}, nil })}, // no candidate
	{"", unloaded(func(h *Host) { h.Agent.Plugins, h.Self.Meta = nil, attribute.Of(reading(webSpec)) })},
	{"broken plugin_unhealthy: conf:3", func(h *Host) { h.Self.Driver = &api.DriverInfo{HealthDescription: "conf:3"} }},
	{"broken no_vips: no ready node", func(h *Host) { h.Nodes[0], h.Nodes[1] = node("n1"), node("n2"); h.register(follower()) }},

	{"broken vip_disagreement: VIP web is 192.0.2.100 on n1, but 192.0.2.9 on n2", func(h *Host) { h.Nodes[1] = node("n2", "web=192.0.2.9") }},
	{"broken vip_disagreement: is named web on n1, but named www on n2", func(h *Host) { h.Nodes[1] = node("n2", "www=192.0.2.100") }},
	{"", func(h *Host) {
		h.Nodes[0], h.Nodes[1] = node("n1", "a=192.0.2.1,192.0.2.2"), node("n2", "a=192.0.2.2,192.0.2.1@eth1")
	}},
	{"", func(h *Host) { h.Nodes[1] = node("n2", "web=192.0.2.9"); h.Nodes[1].Ready = false }},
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
	{"advice watcher_passive: no calls to Nomad", func(h *Host) { delete(h.Health.Targets, "nomad"); h.register(follower()) }},
	{"broken acl_missing: the watcher says", func(h *Host) { h.Health.Targets["nomad"] = nodeReadError }},
	{"broken acl_missing: lack node", func(h *Host) { h.Health.Targets["nomad"], h.Grants.ReadNodes = nodeReadError, false }},
	{"broken acl_missing: Consul does not know", func(h *Host) { h.Health.Targets["consul"] = (&remote.Denied{System: "Consul"}).Error() }},
	{`broken acl_missing: namespace "default"`, func(h *Host) { with(standby(), nil)(h); h.Grants.Namespaces["default"] = []string{"read-job"} }},

	{"", with(follower(), func(g *nomadapi.Group) { g.StaticPorts, g.DynamicPorts = staticPort, staticPort })},
	{"", with(standby(), nil)},
	{"broken unknown_vip: ${attr.vip.db.held}", with(constrained("${attr.vip.db.held}", "=", "true"), nil)},
	{"broken unknown_vip: ${attr.vip.web}", with(constrained("${attr.vip.web}", "=", "true"), nil)},
	{"broken unknown_vip: ${meta.vip.held}", with(constrained("${meta.vip.held}", "=", "true"), nil)},
	{"", with(constrained("${attr.vip.web.interface}", "is_not_set", ""), nil)},
	{"broken unknown_vip: keepalived/vip/web", with(follower(), func(g *nomadapi.Group) { g.Devices = []decide.DeviceRequest{{Name: "web"}} })},
	{`broken unknown_vip: "db"`, with(standby(), func(g *nomadapi.Group) { g.Tasks[0].WaitFor = "db" })},
	{"", with(standby(), func(g *nomadapi.Group) { g.Tasks[0].WaitFor = "${meta.mine}" })},
	{`broken held_value: "True"`, with(constrained("${attr.vip.held}", "=", "True"), nil)},
	{`broken follow_invalid: "yes"`, with(follower(), func(g *nomadapi.Group) { g.Follow = "yes" })},
	{"", with(follower(), func(g *nomadapi.Group) { g.Follow = " Strict" })},
	{"broken vip_task_invalid: task gate", with(standby(), func(g *nomadapi.Group) { g.Tasks[0].ExitWithout = "web" })},
	{"broken vip_task_invalid: task gate", with(standby(), func(g *nomadapi.Group) { g.Tasks[0].WaitFor = "" })},
	{"broken gate_not_prestart: gate", with(standby(), func(g *nomadapi.Group) { g.Tasks[0].Hook = "" })},
	{"broken gate_not_prestart: gate", with(standby(), func(g *nomadapi.Group) { g.Tasks[0].Sidecar = true })},
	{"advice held_is_set: also matches", with(constrained("${attr.vip.held}", "is_set", ""), nil)},
	{"", with(constrained("${attr.vip.held}", "is_set", ""), func(g *nomadapi.Group) { g.Tasks, g.DriverTasks = standby().Tasks, standby().DriverTasks })},
	{"", with(constrained("${attr.vip.held}", "=", "true"), nil)},
	{"advice held_ambiguous: db, web", func(h *Host) {
		h.Nodes[1] = node("n2", "db=192.0.2.101")
		h.register(constrained("${attr.vip.held}", "=", "true"))
	}},
	{"advice ports_unreachable: dynamic", with(follower(), func(g *nomadapi.Group) { g.DynamicPorts = staticPort })},
	{"", with(constrained("${attr.vip.held}", "!=", "true"), func(g *nomadapi.Group) { g.DynamicPorts = staticPort })},
	{"advice ports_unreachable: task main", with(standby(), func(g *nomadapi.Group) { g.StaticPorts, g.PortMappers = staticPort, []string{"main"} })},
	{`advice ports_unreachable: "lan"`, with(follower(), func(g *nomadapi.Group) { g.StaticPorts = []api.Port{{HostNetwork: "lan"}} })},
	{"", with(follower(), func(g *nomadapi.Group) { g.StaticPorts, g.Bridged = staticPort, true })},
	{"advice ports_unreachable: since n2", func(h *Host) {
		h.Nodes[1].HasHostNetworks = true
		with(follower(), func(g *nomadapi.Group) { g.StaticPorts, g.Bridged = staticPort, true })(h)
	}},
	{"advice standby_update_stalls: max_parallel = 0", with(standby(), func(g *nomadapi.Group) { g.MaxParallel = 1 })},
	{"advice standby_update_stalls: max_parallel = 100", with(standby(), func(g *nomadapi.Group) { g.Type, g.MaxParallel = "system", 1 })},
	{"", with(standby(), func(g *nomadapi.Group) { g.Type, g.MaxParallel = "system", 2 })},
	{"", func(h *Host) {
		h.Nodes[0].Attributes["nomad.version"], h.Nodes[1].Attributes["nomad.version"] = "1.9.7", "1.9.7"
		with(standby(), func(g *nomadapi.Group) { g.Type = "system" })(h)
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

func TestLinesToPasteStandAlone(t *testing.T) {
	h := healthyHost()
	steering(vip.SteeringUntracked)(&h)
	const want = "reload keepalived:\n    # Above vrrp_instance web (k.conf:1), add:\n"
	if text := Diagnose(h).Text(false); !strings.Contains(text, want) || !strings.Contains(text, "\n    track_file web {\n        file /track/web\n") {
		t.Errorf("got\n%s", text)
	}
}

func TestDiagnosisText(t *testing.T) {
	h := healthyHost()
	h.Agent.Server, h.Self.Driver.Healthy = true, false
	text := Diagnose(h).Text(false)
	for _, want := range []string{
		"broken: plugin_unhealthy\n  seen: the vip driver on n1", "\n\nadvice: slow_leader_failover\n", "\n  fix:  set failover",
		"\n\nnot checked: no_vips, watcher_failing, steering_off, unknown_vip, copy_missing: mend plugin_unhealthy first\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in\n%s", want, text)
		}
	}
}
