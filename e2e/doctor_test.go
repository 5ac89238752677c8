//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/inspect"
)

// awaitDoctor waits until `doctor` exits with the code, and has exactly these
// findings. Each is given as its code and, after a colon, words of its evidence.
func awaitDoctor(l *lab.Lab, h *lab.Host, code int, findings ...string) (d inspect.Diagnosis) {
	l.Await(fmt.Sprintf("doctor on %s to find %q", h, findings), func() error {
		r := h.Try("nomad-vip doctor -json")
		d = inspect.Diagnosis{}
		ok := json.Unmarshal([]byte(r.Stdout), &d) == nil && r.Code == code && len(d.Findings) == len(findings)
		for _, finding := range findings {
			name, words, _ := strings.Cut(finding, ": ")
			ok = ok && slices.ContainsFunc(d.Findings, func(f inspect.Finding) bool { return f.Code == name && strings.Contains(f.Evidence, words) })
		}
		if !ok {
			return fmt.Errorf("it exited with %d: %s%s", r.Code, r.Stdout, r.Stderr)
		}
		return nil
	})
	return d
}

// releaseFindings returns those that the lab's Nomad gets whatever the set-up.
func releaseFindings(h *lab.Host) []string {
	if strings.Contains(h.Sh("nomad version"), "v1.11.2\n") {
		return []string{"nomad_release_bug"}
	}
	return nil
}

// restartAgentWith gives the host's agent another config, which overrules the lab's.
func restartAgentWith(h *lab.Host, client string) {
	h.End(lab.NomadAgent, syscall.SIGTERM)
	h.Sh("rm -f " + lab.ClientConf)
	h.Write(lab.NomadDir+"/z.hcl", client)
	h.StartNomad()
}

// submitUnplaced registers jobs that no node takes. Nothing needs to run to be judged.
func submitUnplaced(l *lab.Lab, jobs ...*nomad.Job) {
	for _, job := range jobs {
		l.Submit(job.Constrain(nomad.NewConstraint("${node.class}", "=", "none")))
	}
}

func TestDoctorOnBrokenHosts(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true})
	s1 := operatorsServer(l)
	const noWatcher = "watcher_missing: n1, n2"
	awaitDoctor(l, s1, 2, noWatcher)

	l.N2.SetFault("web", true)
	awaitDoctor(l, l.N2, 2, noWatcher, "keepalived_fault: VIP web")
	l.N2.SetFault("web", false)
	l.N2.End(lab.Keepalived, syscall.SIGTERM)
	awaitDoctor(l, l.N2, 2, noWatcher, "keepalived_stopped: cannot take over web")
	l.N2.StartKeepalived()

	l.N1.Sh("ip route add " + s1.IP + " dev eth0 src " + lab.VIP)
	awaitDoctor(l, l.N1, 2, noWatcher, "rpc_from_vip: from 192.0.2.100")
	l.N1.Sh("ip route del " + s1.IP)

	// With no plugin every VIP is unknown, and saying so would be noise.
	l.Run("follow")
	restartAgentWith(l.N1, "client { enabled = true }\n")
	restartAgentWith(l.N2, "client { enabled = true }\nplugin \"vip\" {}\n")
	d := awaitDoctor(l, l.N1, 2, "plugin_not_loaded: no plugin block")
	awaitDoctor(l, l.N2, 2, `plugin_not_loaded: labelled "vip", but the file in /opt/nomad/data/plugins is "nomad-vip"`)
	awaitDoctor(l, s1, 2, "no_vips")
	l.Must(lab.Contains(fmt.Sprint(d.NotChecked), "unknown_vip", "mend plugin_not_loaded first"))
	t.Log("\n" + l.N2.Try("nomad-vip doctor").Stdout)

	restartAgentWith(l.N1, l.File("examples/nomad/client.hcl")+"advertise { http = \""+lab.VIP+"\" }\n")
	restartAgentWith(l.N2, pluginBlock(`vips = ["web=192.0.2.22"]`)+"acl { token_ttl = \"1h\" }\n")
	const (
		disagreement = "vip_disagreement: VIP web is 192.0.2.100 on n1, but 192.0.2.22 on n2"
		byN1, byN2   = "vip_as_node_address: advertised for http by n1", "vip_as_node_address: advertised for http by n2"
		ownAddress   = "vip_as_node_address: the own address of n2"
	)
	for _, h := range []*lab.Host{l.N1, l.N2, s1} {
		awaitDoctor(l, h, 2, noWatcher, disagreement, byN1, byN2, ownAddress, "vip_held_everywhere: n1, n2")
	}

	l.N2.SetFault("web", true) // or the orphan would be deleted
	l.N1.End(lab.Keepalived, syscall.SIGKILL)
	l.N1.Write(lab.KeepalivedConf, "vrrp_instance web {\n")
	awaitDoctor(l, l.N1, 2, noWatcher, disagreement, byN1, byN2, ownAddress,
		"orphaned_address: VIP web (192.0.2.100) is on eth0", "plugin_unhealthy: keepalived.conf:1")

	s1.Signal(lab.NomadAgent, syscall.SIGSTOP)
	awaitDoctor(l, l.N2, 2, "servers_unreachable", "vip_as_node_address: advertised for http by this host")
}

func TestDoctorOnJobs(t *testing.T) {
	const scripts = `
vrrp_script proxy {
    script "/bin/true hunter2"
}
vrrp_script eligible {
    script "/usr/local/bin/nomad-vip check -eligible"
}
`
	l := start(t, lab.Config{
		Clients: 1, Combined: true, NoConsul: true, Server: "server { enabled = true }\n",
		Client:     "client {\nenabled = true\nhost_network \"lan\" { interface = \"eth0\" }\n}\nplugin \"nomad-vip\" {}\n",
		Keepalived: scripts + lab.Instance("web", 51, lab.VIP) + lab.Instance("db", 52, "192.0.2.101", "track_script {", "proxy", "eligible", "}"),
	})
	onWeb := lab.Constraint("${attr.vip.web.held}", "=", "true")
	const staticPort = "port \"http\" { static = 80 }\n"
	docker := l.Idler("docker", onWeb, "network {\n"+staticPort+"}", "")
	docker.TaskGroups[0].Tasks[0].Driver = "docker"
	docker.TaskGroups[0].Tasks[0].Config = map[string]any{"image": "proxy:1", "ports": []string{"http"}}
	submitUnplaced(l, docker,
		l.Idler("dynamic", onWeb, "network {\nport \"http\" {}\n}", ""),
		l.Idler("bridged", onWeb, "network {\nmode = \"bridge\"\n"+staticPort+"}", ""),
		l.Idler("any", onHolder, "", ""),
		l.Idler("set", lab.Constraint("${attr.vip.web.held}", "is_set", ""), "", ""),
		gatedIdler(l, "rolling", "", "", prestartOnWeb),
		gatedIdler(l, "everywhere", `type = "system"`, noDeployments, prestartOnWeb))
	advice := []string{
		"ports_unreachable: job docker", "ports_unreachable: job dynamic", "ports_unreachable: job bridged",
		"held_ambiguous: job any", "held_is_set: job set", "standby_update_stalls: job rolling", "standby_update_stalls: job everywhere",
		"copy_missing: job rolling", "copy_missing: job everywhere",
		"slow_leader_failover", `check_script_faults: keepalived.conf:2: vrrp_script "proxy"`,
	}
	if d := awaitDoctor(l, l.N1, 0, advice...); strings.Contains(fmt.Sprint(d), "hunter2") {
		t.Fatalf("doctor quoted keepalived.conf: %v", d)
	}

	// All that holds with ACLs off too.
	l.N1.End(lab.NomadAgent, syscall.SIGTERM)
	l.N1.Sh("sed -i '/^acl /d' " + lab.NomadDir + "/lab.hcl")
	l.N1.StartNomad()
	l.Must(lab.Equal(fmt.Sprint(awaitDoctor(l, l.N1, 0, advice...).NotChecked), "[]"))

	submitUnplaced(l,
		l.Idler("mail", lab.Constraint("${attr.vip.mail.held}", "=", "true"), "", ""),
		l.Idler("typo", lab.Constraint("${attr.vip.web.hold}", "=", "true"), "", ""),
		l.Idler("yes", lab.Constraint("${attr.vip.web.held}", "=", "yes"), "", ""),
		l.Idler("always", onWeb, `meta { vip_follow = "always" }`, ""),
		gatedIdler(l, "gated", "", noDeployments, strings.Replace(prestartOnWeb, "web", "mail", 1)),
		gatedIdler(l, "empty", "", noDeployments, "config {}"),
		gatedIdler(l, "open", "", noDeployments, `config { wait_for = "web" }`))
	awaitDoctor(l, l.N1, 2, append(advice,
		"unknown_vip: job mail", "unknown_vip: ${attr.vip.web.hold}", "unknown_vip: job gated",
		"held_value: job yes", "follow_invalid: job always", "gate_not_prestart: job open", "vip_task_invalid: job empty", "copy_missing: job open")...)
}

// runIdler is an idler that waits for the VIP web under `nomad-vip run`, with these flags.
func runIdler(l *lab.Lab, name, job, group string, flags ...string) *nomad.Job {
	parsed := l.Idler(name, job, group, "")
	tasks := parsed.TaskGroups[0].Tasks
	tasks[len(tasks)-1].KillSignal = "SIGTERM"
	tasks[len(tasks)-1].Config = map[string]any{
		"command": lab.Binary, "args": slices.Concat([]string{"run"}, flags, []string{"web", "--", "/bin/busybox", "sleep", "3600"}),
	}
	return parsed
}

func purge(l *lab.Lab, jobs ...*nomad.Job) {
	for _, job := range jobs {
		_, _, err := l.Nomad.Jobs().Deregister(*job.ID, true, nil)
		l.Must(err)
	}
}

// quickConf is the plain example with the lines for which `doctor` would ask beside a `run`.
func quickConf(t *testing.T) string {
	return strings.Replace(lab.File(t, "examples/keepalived/keepalived.conf"), "advert_int 1", "version 3\nadvert_int 0.9", 1) +
		"global_defs {\nvrrp_priority -20\n}\n"
}

// TestDoctorOnWaitingCopies has Nomad fill in each block's defaults, which most of these mistakes rest on.
func TestDoctorOnWaitingCopies(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, NoConsul: true, Keepalived: quickConf(t)})
	checked := func(more string) string {
		return "network {\nport \"http\" { static = 80 }\n}\nservice {\nport = \"http\"\n" + more +
			"\ncheck {\ntype = \"tcp\"\ninterval = \"5s\"\ntimeout = \"1s\"\n}\n}\n"
	}
	const byTaskStates = "update { health_check = \"task_states\" }\n"
	const early = "task \"early\" {\ndriver = \"exec\"\nlifecycle { hook = \"prestart\" }\nconfig { command = \"/bin/migrate\" }\n}\n"
	onWeb := lab.Constraint("${attr.vip.web.held}", "=", "true")
	for finding, job := range map[string]*nomad.Job{
		"run_check_restarts":        runIdler(l, "restarts", "", byTaskStates+checked("check_restart { limit = 3 }")),
		"run_update_stalls":         runIdler(l, "checks", "", checked("")),
		"drain_stalls":              runIdler(l, "drain", "", "count = 2\n"+noDeployments+checked("")),
		"service_lists_standbys":    runIdler(l, "listed", "", byTaskStates+checked(`provider = "nomad"`)),
		"needs_servers":             runIdler(l, "stops", "", `disconnect { stop_on_client_after = "1m" }`),
		"copies_not_distinct":       runIdler(l, "heap", "", "count = 2\n"+noDeployments),
		"run_kill_timeout":          runIdler(l, "slow", "", "", "-kill-timeout", "20s"),
		"share_missing":             runIdler(l, "bridged", "", `network { mode = "bridge" }`),
		"share_not_sidecar":         runIdler(l, "once", "", vipTask("share = true", false)),
		"gate_bypassed":             gatedIdler(l, "early", "", noDeployments+early, prestartOnWeb),
		"run_follows":               runIdler(l, "follows", onWeb, ""),
		"disconnect_defeats_follow": l.Idler("sticky", onWeb, `disconnect { lost_after = "1h" }`, ""),
	} {
		submitUnplaced(l, job)
		l.Must(lab.Equal(codesBesides(l, l.N1, "copy_missing"), finding))
		purge(l, job)
	}

	// Nomad does refuse such a group on account of our task.
	named := l.Idler("named", onWeb, "network {\nmode = \"bridge\"\nhostname = \"h\"\n}\n"+shareTask, "")
	l.Submit(named)
	awaitDoctor(l, l.N1, 2, "hostname_unsupported: job named")
	l.Await("Nomad's refusal", func() error {
		return lab.Contains(l.N1.Log("nomad"), "hostname is not currently supported on driver vip")
	})
	purge(l, named)

	l.Submit(l.Idler("follower", onWeb, "", ""))
	l.Submit(runIdler(l, "waiter", "", shareTask))
	awaitDoctor(l, l.N1, 0)
	l.N1.Sh("sed -i 's/vrrp_instance web/vrrp_instance www/' " + lab.KeepalivedConf)
	awaitDoctor(l, l.N1, 0, "keepalived_not_reloaded: declares www=192.0.2.100@eth0, but web=")
	l.N1.ReloadKeepalived()
	renamed := []string{"vip_renamed: it uses ${attr.vip.web.held}", "vip_renamed: job waiter"}
	awaitDoctor(l, l.N1, 2, renamed...)

	// Only the recommended config keeps a template from ending its task when the servers are away.
	submitUnplaced(l, l.Example("run", "vip=www", "candidates=1", "steer=false", "backend=app"))
	l.Must(lab.Equal(codesBesides(l, l.N1, "copy_missing", "vip_renamed"), ""))
	restartAgentWith(l.N1, pluginBlock(""))
	awaitDoctor(l, l.N1, 2, append(renamed, "copy_missing", "needs_servers: a template of task haproxy reads from Nomad")...)
}

// codesBesides returns the codes that `doctor` gives now, but for some.
func codesBesides(l *lab.Lab, h *lab.Host, ignored ...string) string {
	var d inspect.Diagnosis
	l.Must(json.Unmarshal([]byte(h.Try("nomad-vip doctor -json").Stdout), &d))
	var codes []string
	for _, f := range d.Findings {
		if !slices.Contains(ignored, f.Code) {
			l.Note(f.Code + ": " + f.Evidence)
			codes = append(codes, f.Code)
		}
	}
	return strings.Join(codes, " ")
}

// paste does to keepalived.conf what the comments in doctor's text say.
func paste(l *lab.Lab, conf, printed string) string {
	const head = "vrrp_instance web {\n"
	var above, inside string
	var into *string
	for line := range strings.Lines(printed) {
		switch {
		case !strings.HasPrefix(line, "    "):
			continue
		case strings.Contains(line, "# Above vrrp_instance web"):
			into = &above
		case strings.Contains(line, "in place of this host's priority"):
			conf, into = regexp.MustCompile(`(?m)^.* priority \d+\n`).ReplaceAllString(conf, ""), &inside
		case strings.Contains(line, "# In vrrp_instance web"):
			into = &inside
		}
		*into += line
	}
	return edit(l, conf, head, above+head+inside)
}

func TestDoctorSetsUpSteering(t *testing.T) {
	conf := quickConf(t)
	l := start(t, lab.Config{NoConsul: true, Keepalived: conf})
	l.Submit(runIdler(l, "site", "", "count = 2\nconstraint { distinct_hosts = true }\n"+shareTask, "-steer"))
	awaitDoctor(l, l.N2, 0, "steering_off: no track_dir on n1, n2", "steering_setup: does not track /run/nomad-vip/track/web")

	for _, h := range l.Clients {
		restartAgentWith(h, pluginBlock(`track_dir = "/run/nomad-vip/track"`))
	}
	awaitDoctor(l, l.N1, 2, "steering_setup: n1 from 150 to 102, n2 from 125 to 100", "steering_setup: keepalived on n2")
	awaitDoctor(l, l.N2, 2, "steering_setup: n1 from 150 to 102, n2 from 125 to 100", "steering_setup: keepalived on n1")
	for _, h := range l.Clients {
		printed := h.Try("nomad-vip doctor").Stdout
		t.Log("\n" + printed)
		h.Write(lab.KeepalivedConf, paste(l, conf, printed))
	}
	for _, h := range l.Clients {
		h.ReloadKeepalived()
	}
	for _, h := range l.Clients {
		awaitDoctor(l, h, 0)
		l.Await("a fit host", func() error { return lab.Equal(h.Try("cat /run/nomad-vip/track/web").Stdout, "1\n") })
	}

	_, err := l.Nomad.Namespaces().Register(&nomad.Namespace{Name: "guest"}, nil)
	l.Must(err)
	guest := runIdler(l, "guest", `namespace = "guest"`, shareTask, "-steer")
	submitUnplaced(l, guest)
	l.Must(lab.Equal(codesBesides(l, l.N1, "copy_missing"), "steer_not_allowed"))
	_, _, err = l.Nomad.Jobs().Deregister("guest", true, &nomad.WriteOptions{Namespace: "guest"})
	l.Must(err)

	// This lab has no devices and no meta, and places no example.
	files, _ := filepath.Glob(lab.Repo + "/examples/jobs/*.nomad.hcl")
	l.Must(lab.Equal(len(files) > 0, true))
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".nomad.hcl")
		example := l.Example(name, map[string][]string{"run-redis": {"password=example"}, "run-postgres": {"password=example"}}[name]...)
		submitUnplaced(l, example)
		want := map[string]string{"web-device": "unknown_vip", "web-meta": "unknown_vip", "sites": "unknown_vip"}[*example.ID]
		l.Must(lab.Equal(file+": "+codesBesides(l, l.N1, "copy_missing"), file+": "+want))
		purge(l, example)
	}

	// Without require_plugin the job has no share task.
	l.RunWatcher("consul_address=", "require_plugin=false")
	awaitDoctor(l, l.N1, 2, "steering_unadvised: on n1, n2")
}

func TestDoctorOnTheWatcherAndOnTokens(t *testing.T) {
	l := start(t, lab.Config{Clients: 1})
	l.Run("follow")
	awaitDoctor(l, l.N1, 0)

	as := func(name, rules string) string {
		_, err := l.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: name, Rules: rules}, nil)
		l.Must(err)
		token, _, err := l.Nomad.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{name}}, nil)
		l.Must(err)
		return "NOMAD_TOKEN=" + token.SecretID + " nomad-vip "
	}
	nodes, agent := as("nodes", `node { policy = "read" }`), as("agent", `agent { policy = "read" }`)
	reader := as("reader", "node { policy = \"read\" }\nnamespace \"*\" { capabilities = [\"list-jobs\", \"read-job\"] }")
	l.Must(lab.Contains(l.N1.Sh(nodes+"doctor"), "ok:", `not checked: the agent's config`, `add agent { policy = "read" }`, "not checked: some or all jobs"))
	l.Must(lab.Contains(l.N1.Sh(agent+"doctor"), "ok:", "not checked: the nodes"))
	l.Must(lab.Contains(l.N1.Sh(reader+"doctor"), "ok:", "that takes a management token"))
	l.Must(lab.Contains(l.N1.Sh(nodes+"status"), "192.0.2.100", "note: jobs may be missing"))
	mustRefuse(l, l.N1, agent+"status", `add node { policy = "read" }`)
	for _, command := range []string{"status", "status -watch", "doctor"} {
		mustRefuse(l, l.N1, "NOMAD_TOKEN=99999999-1111-2222-3333-444444444444 nomad-vip "+command, "does not know the token")
		mustRefuse(l, l.N1, "NOMAD_TOKEN=garbage nomad-vip "+command, "does not know the token")
		mustRefuse(l, l.N1, "NOMAD_TOKEN= nomad-vip "+command, "no NOMAD_TOKEN")
		// With Consul in reach, status would still show the holder.
		mustRefuse(l, l.N1, "CONSUL_HTTP_ADDR=127.0.0.1:1 nomad-vip "+command+" -nomad-address=http://127.0.0.1:1", "connection refused")
	}
	l.Must(lab.Contains(operatorsServer(l).Sh("nomad-vip doctor -nomad-address=http://"+l.N1.IP+":4646"), "is another host's"))

	// The watcher would notice this one only in a failover.
	policy := l.File("jobs/watcher.policy.hcl")
	l.ApplyPolicy("nomad-vip", policy+`namespace "default" { policy = "read" }`)
	awaitDoctor(l, l.N1, 2, `acl_missing: lack namespace "default"`)
	l.ApplyPolicy("nomad-vip", `namespace "*" { policy = "write" }`)
	awaitDoctor(l, l.N1, 2, `acl_missing: lack node { policy = "read" }`)
	l.Await("the watcher's own word", func() error {
		return lab.Contains(l.N1.Try(reader+"doctor").Stdout, "broken: acl_missing", `the watcher says: Nomad denied permission: add node {`)
	})
	l.ApplyPolicy("nomad-vip", policy)

	l.N1.End(lab.ConsulAgent, syscall.SIGKILL)
	awaitDoctor(l, l.N1, 2, "watcher_failing: calls to consul")

	l.Submit(l.Parse(l.File("jobs/watcher.nomad.hcl"), "consul_address=", "http_port=9500", `flags=["-dry-run"]`))
	awaitDoctor(l, l.N1, 0, "watcher_passive: -dry-run")
	l.N1.Signal(lab.Watcher, syscall.SIGSTOP)
	awaitDoctor(l, l.N1, 2, "watcher_passive", "watcher_unhealthy: 127.0.0.1:9500")
}
