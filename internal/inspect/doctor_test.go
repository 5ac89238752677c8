package inspect

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// healthyHost is n1.
func healthyHost() Snapshot {
	h := healthy()
	h.Host = Host{
		Agent: &nomad.Agent{
			NodeID: "id-n1", PluginDir: "/plugins", Plugins: []nomad.PluginBlock{{Label: "docker"}, {Label: "nomad-vip"}},
			Advertised: map[string]string{"http": "192.0.2.21:4646"},
		},
		PluginFiles: []string{"nomad-driver-podman", "nomad-vip"},
		Local:       reading(webSpec + "*").States,
		Health:      &Health{Targets: map[string]string{"nomad": "ok", "consul": "ok"}},
		Grants:      &nomad.Grants{ReadNodes: true, Namespaces: map[string][]string{"*": {"read-job", "alloc-lifecycle"}}},
	}
	h.Self = &h.Nodes[0]
	return h
}

// with adds a group that has a copy on both nodes.
func with(g model.Group, change func(*model.Group)) func(*Snapshot) {
	return func(h *Snapshot) {
		if g.Tasks = slices.Clone(g.Tasks); change != nil {
			change(&g)
		}
		everywhere(h, g, "n1 n2")
	}
}

func unloaded(change func(*Snapshot)) func(*Snapshot) {
	return func(h *Snapshot) { *h.Self = bareNode("n1"); change(h) }
}

func tracking(script keepalived.Script) func(*Snapshot) {
	return func(h *Snapshot) {
		register(h, follower())
		h.Instances = []keepalived.Instance{{Scripts: []keepalived.Script{script}}, {Scripts: []keepalived.Script{script}}}
		h.VIPAware = map[string]bool{"aware": true}
	}
}

var (
	staticPort    = []model.Port{{HostNetwork: "default", Number: 80}}
	dynamicPort   = []model.Port{{HostNetwork: "default"}}
	nodeReadError = (&remote.Denied{System: "Nomad", Rule: `node { policy = "read" }`}).Error()
)

// diagnosis is a change to a healthy host, and the one finding that it brings
// as "SEVERITY CODE: WORDS", or "" for none.
type diagnosis struct {
	want   string
	change func(*Snapshot)
}

func all(changes ...func(*Snapshot)) func(*Snapshot) {
	return func(h *Snapshot) {
		for _, change := range changes {
			change(h)
		}
	}
}

var diagnoses = []diagnosis{
	{"", func(*Snapshot) {}},
	{"", func(h *Snapshot) { *h = Snapshot{NodesErr: errors.New("denied")} }},
	{"", func(h *Snapshot) { h.Agent, h.PluginFiles, h.Grants = nil, nil, nil }},
	{"", func(h *Snapshot) {
		h.Host = Host{Agent: &nomad.Agent{Server: true}, HealthErr: errors.New("refused")}
	}},
	{"broken servers_unreachable: no leader", func(h *Snapshot) {
		h.Nodes, h.Jobs, h.Self, h.NomadErr, h.Health.Targets["nomad"] = nil, nil, nil, errors.New("no leader"), "timeout"
	}},

	{"broken plugin_not_loaded: has no plugin block", unloaded(func(h *Snapshot) { h.Agent.Plugins = nil })},
	{`broken plugin_not_loaded: label the block "nomad-vip_1.0"`, unloaded(func(h *Snapshot) { h.PluginFiles[1] = "nomad-vip_1.0" })},
	{`broken plugin_not_loaded: labelled "keepalived"`, unloaded(func(h *Snapshot) {
		h.Agent.Plugins[1] = nomad.PluginBlock{Label: "keepalived", Settings: source.Settings{VIPs: []string{webSpec}}}
	})},
	{`broken plugin_not_loaded: /plugins has no file "nomad-vip"`, unloaded(func(h *Snapshot) { h.PluginFiles = []string{} })},
	{"broken plugin_not_loaded: executable", unloaded(func(*Snapshot) {})},
	{"broken plugin_not_loaded: options exclude", unloaded(func(h *Snapshot) { h.Agent.Options = map[string]string{"driver.allowlist": "exec, docker"} })},
	{"broken plugin_not_loaded: n1 has no vip driver", unloaded(func(h *Snapshot) { h.Agent, h.PluginFiles = nil, nil })},
	{"broken plugin_not_loaded: no plugin block, and no file", unloaded(func(h *Snapshot) {
		h.Nodes, h.Agent.Plugins, h.PluginFiles, h.Local, h.Health.Targets["nomad"] = h.Nodes[:1], nil, []string{}, nil, "no VIPs"
		register(h, follower())
	})},
	{"", unloaded(func(h *Snapshot) { h.Agent.Plugins, h.PluginFiles, h.Local = nil, []string{}, nil })}, // no candidate
	{"", unloaded(func(h *Snapshot) {
		h.Agent.Plugins, h.Self.Meta = nil, attribute.Of(reading(webSpec))
	})},
	{"broken plugin_unhealthy: conf:3", func(h *Snapshot) { h.Self.Driver = &api.DriverInfo{HealthDescription: "conf:3"} }},
	{"broken host_unknown: node n2 is unknown, since its plugin publishes no report", func(h *Snapshot) { h.Nodes[1].Report, h.Nodes[1].NoReport = nil, hostreport.ErrMissing }},
	{"advice acl_missing: on n2 may not write its host's report", func(h *Snapshot) { h.Nodes[1].Report.LacksRule = "a rule" }},
	{"advice watcher_passive: on n1, n2 does not listen", func(h *Snapshot) { h.Jobs[0].ID.Namespace = "ops" }},
	{"broken no_vips: no ready node", func(h *Snapshot) {
		h.Nodes[0], h.Nodes[1] = node("n1"), node("n2")
		register(h, follower())
	}},

	{"broken vip_disagreement: VIP web is 192.0.2.100 on n1, but 192.0.2.9 on n2", func(h *Snapshot) { h.Nodes[1] = node("n2", "web=192.0.2.9") }},
	{"broken vip_disagreement: is named web on n1, but named www on n2", func(h *Snapshot) { h.Nodes[1] = node("n2", "www=192.0.2.100") }},
	{"", func(h *Snapshot) {
		h.Nodes[0], h.Nodes[1] = node("n1", "a=192.0.2.1,192.0.2.2"), node("n2", "a=192.0.2.2,192.0.2.1@eth1")
	}},
	{"", func(h *Snapshot) { h.Nodes[1] = node("n2", "web=192.0.2.9"); h.Nodes[1].Ready = false }},
	{"broken vip_as_node_address: own address", func(h *Snapshot) { h.Self.Attributes["unique.network.ip-address"] = "192.0.2.100" }},
	{"broken vip_as_node_address: for http", func(h *Snapshot) { h.Self.Advertised, h.Agent.Advertised["http"] = "192.0.2.100:1", "192.0.2.100:1" }},
	{"broken vip_as_node_address: for serf", func(h *Snapshot) { h.Agent.Advertised["serf"] = "192.0.2.100" }},
	{"broken orphaned_address: does not count", func(h *Snapshot) { h.Local[0].Reason = vip.Orphaned }},
	{"advice orphaned_address: counts as held", func(h *Snapshot) { h.Local[0].Reason, h.Local[0].RequireKeepalived = vip.Orphaned, false }},

	{"broken watcher_missing: on n2,", func(h *Snapshot) { h.Jobs[0].Nodes["id-n2"] = false }},
	{"broken watcher_missing: on n1, n2,", func(h *Snapshot) { h.Jobs, h.Health = nil, nil }},
	{"broken watcher_missing: on n1,", func(h *Snapshot) { h.Jobs, h.JobsErr, h.Health = nil, errors.New("denied"), nil }},
	{"advice watcher_missing: ineligible", func(h *Snapshot) { h.Jobs[0].Nodes["id-n2"], h.Nodes[1].Eligible = false, false }},
	{"", func(h *Snapshot) { h.Jobs = nil }}, // it runs outside Nomad
	{"broken watcher_unhealthy: follow", func(h *Snapshot) { h.Health.Stalled = []string{"follow"} }},
	{"broken watcher_unhealthy: refused", func(h *Snapshot) { h.Health, h.HealthErr = nil, errors.New("refused") }},
	{"broken watcher_failing: consul fail: refused", func(h *Snapshot) { h.Health.Targets["consul"] = "refused" }},
	{"advice watcher_passive: n1, n2", func(h *Snapshot) { h.Jobs[0].Watcher.Watch = []string{"--dry-run", "-node-meta"} }},
	{"advice watcher_passive: no calls to Nomad", func(h *Snapshot) {
		delete(h.Health.Targets, "nomad")
		register(h, follower())
	}},
	{"broken acl_missing: the watcher says", func(h *Snapshot) { h.Health.Targets["nomad"] = nodeReadError }},
	{"broken acl_missing: lack node", func(h *Snapshot) { h.Health.Targets["nomad"], h.Grants.ReadNodes = nodeReadError, false }},
	{"broken acl_missing: Consul does not know", func(h *Snapshot) { h.Health.Targets["consul"] = (&remote.Denied{System: "Consul"}).Error() }},
	{`broken acl_missing: namespace "default"`, func(h *Snapshot) {
		with(standby(), nil)(h)
		h.Grants.Namespaces["default"] = []string{"read-job"}
	}},

	{"", with(follower(), func(g *model.Group) { g.Needs.Ports = slices.Concat(staticPort, dynamicPort) })},
	{"", with(standby(), nil)},
	{"broken unknown_vip: ${attr.vip.db.held}", with(constrained("${attr.vip.db.held}", "=", "true"), nil)},
	{"broken unknown_vip: ${attr.vip.web}", with(constrained("${attr.vip.web}", "=", "true"), nil)},
	{"broken unknown_vip: ${meta.vip.held}", with(constrained("${meta.vip.held}", "=", "true"), nil)},
	{"", with(constrained("${attr.vip.web.interface}", "is_not_set", ""), nil)},
	{"broken unknown_vip: keepalived/vip/web", with(follower(), func(g *model.Group) { g.Devices = []model.DeviceRequest{{Name: "web"}} })},
	{`broken unknown_vip: "db"`, with(standby(), func(g *model.Group) { g.Tasks[0].WaitFor = "db" })},
	{"", with(standby(), func(g *model.Group) { g.Tasks[0].WaitFor = "${meta.mine}" })},
	{`broken held_value: "True"`, with(constrained("${attr.vip.held}", "=", "True"), nil)},
	{`broken follow_invalid: "yes"`, with(follower(), func(g *model.Group) { g.Follow = "yes" })},
	{"", with(follower(), func(g *model.Group) { g.Follow = " Strict" })},
	{"broken vip_task_invalid: task gate", with(standby(), func(g *model.Group) { g.Tasks[0].ExitWithout = "web" })},
	{"broken vip_task_invalid: task gate", with(standby(), func(g *model.Group) { g.Tasks[0].WaitFor = "" })},
	{"broken gate_not_prestart: gate", with(standby(), func(g *model.Group) { g.Tasks[0].Hook = "" })},
	{"broken gate_not_prestart: gate", with(standby(), func(g *model.Group) { g.Tasks[0].Sidecar = true })},
	{"advice held_is_set: also matches", with(constrained("${attr.vip.held}", "is_set", ""), nil)},
	{"", with(constrained("${attr.vip.held}", "is_set", ""), func(g *model.Group) {
		g.Tasks = standby().Tasks
	})},
	{"", with(constrained("${attr.vip.held}", "=", "true"), nil)},
	{"advice held_ambiguous: db, web", func(h *Snapshot) {
		h.Nodes[1] = node("n2", "db=192.0.2.101")
		register(h, constrained("${attr.vip.held}", "=", "true"))
	}},
	{"advice ports_unreachable: dynamic", with(follower(), func(g *model.Group) { g.Needs.Ports = dynamicPort })},
	{"", with(constrained("${attr.vip.held}", "!=", "true"), func(g *model.Group) { g.Needs.Ports = dynamicPort })},
	{"advice ports_unreachable: task main", with(standby(), func(g *model.Group) { g.Needs.Ports, g.Tasks[1].MapsPorts = staticPort, true })},
	{`advice ports_unreachable: "lan"`, with(follower(), func(g *model.Group) { g.Needs.Ports = []model.Port{{HostNetwork: "lan", Number: 80}} })},
	{"", with(follower(), func(g *model.Group) { g.Needs.Ports, g.Bridged = staticPort, true })},
	{"advice ports_unreachable: since n2", func(h *Snapshot) {
		h.Nodes[1].HasHostNetworks = true
		with(follower(), func(g *model.Group) { g.Needs.Ports, g.Bridged = staticPort, true })(h)
	}},
	{"advice standby_update_stalls: max_parallel = 0", with(standby(), func(g *model.Group) { g.Update.MaxParallel = 1 })},
	{"advice standby_update_stalls: max_parallel = 100", with(standby(), func(g *model.Group) { g.Type, g.Update.MaxParallel = "system", 1 })},
	{"", with(standby(), func(g *model.Group) { g.Type, g.Update.MaxParallel = "system", 2 })},
	{"", func(h *Snapshot) {
		h.Nodes[0].Attributes["nomad.version"], h.Nodes[1].Attributes["nomad.version"] = "1.9.7", "1.9.7"
		with(standby(), func(g *model.Group) { g.Type = "system" })(h)
	}},

	{"advice slow_leader_failover: n1", func(h *Snapshot) { h.Agent.Server = true }},
	{"", func(h *Snapshot) { h.Agent.Server, h.Agent.FailoverHeartbeatTTL = true, 20*time.Second }},
	{`advice check_script_faults: "proxy"`, tracking(keepalived.Script{Name: "proxy", Command: "pidof haproxy"})},
	{"", tracking(keepalived.Script{Command: "pidof haproxy", Weight: 2})},
	{"", tracking(keepalived.Script{Command: "aware"})},
}

func TestDiagnoses(t *testing.T) {
	var seen []string
	for i, c := range slices.Concat(diagnoses, hostDiagnoses, steeringDiagnoses, nameDiagnoses, copyDiagnoses, runDiagnoses, leaseDiagnoses, outageDiagnoses, timingDiagnoses) {
		h := healthyHost()
		c.change(&h)
		d := h.Diagnosis()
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
		if c.in&inDoctor != 0 && !slices.Contains(seen, c.code) {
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
