//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/inspect"
)

// awaitStatus waits until `status` exits with the code, and has a line for each
// pattern. In a pattern a space stands for any number of them, and * for any text.
func awaitStatus(l *lab.Lab, h *lab.Host, flags string, code int, patterns ...string) (text string) {
	l.Await(fmt.Sprintf("status %s to show %q", flags, patterns), func() error {
		r := h.Try("nomad-vip status " + flags)
		text = r.Stdout
		for _, pattern := range patterns {
			expression := strings.NewReplacer(" ", " +", `\*`, ".*").Replace(regexp.QuoteMeta(pattern))
			if !regexp.MustCompile("(?m)^" + expression + "$").MatchString(text) {
				return fmt.Errorf("no line is %q in\n%s%s", pattern, text, r.Stderr)
			}
		}
		if r.Code != code {
			return fmt.Errorf("it exited with %d:\n%s", r.Code, text)
		}
		return nil
	})
	return text
}

// operatorsServer returns the first server, with nomad-vip installed.
func operatorsServer(l *lab.Lab) *lab.Host {
	l.Servers[0].Sh("cp " + lab.Repo + "/bin/nomad-vip " + lab.Binary)
	return l.Servers[0]
}

// gatedIdler is an idler behind a gate, which has more HCL in it.
func gatedIdler(l *lab.Lab, name, job, group, gate string) *nomad.Job {
	return l.Idler(name, job, group+"\ntask \"gate\" {\ndriver = \"vip\"\nresources {\ncpu = 1\nmemory = 10\n}\n"+gate+"\n}\n", "")
}

const (
	prestartOnWeb = "lifecycle { hook = \"prestart\" }\nconfig { wait_for = \"web\" }"
	noDeployments = "update { max_parallel = 0 }\n"
	withoutConsul = "-consul-address="
)

func TestCoreExamplesShowNoProblemAtRestOrInAMove(t *testing.T) {
	l := start(t, lab.Config{Client: lab.File(t, "examples/nomad/client-device.hcl"), NoWatcher: true})
	l.ApplyPolicy("nomad-vip-meta", l.File("jobs/node-meta.policy.hcl"))
	l.RunWatcher(`flags=["-node-meta"]`)
	l.N1.AwaitAttribute("vip.held", "true")
	l.Run("follow", "follow-system", "follow-device", "follow-meta", "backup-only", "standby", "standby-system", "standby-guard")
	settled := func(holder, backup string) []string {
		return []string{
			"web held " + holder + " 20*Z (*s) 192.0.2.100 " + backup,
			"web web follow " + holder + " * in place in_place",
			"web-system web-system follow " + holder + " * in place in_place",
			"web-device web-device follow " + holder + " * in place in_place",
			"web-meta web-meta follow " + holder + " * in place in_place",
			"backup backup follow " + backup + " * in place in_place",
			"ingress ingress standby " + holder + " * in place active",
			"ingress ingress standby " + backup + " * in place standby",
			"writer writer standby " + holder + " * in place active",
			"writer writer standby " + backup + " * in place standby",
		}
	}
	t.Log("\n" + awaitStatus(l, l.N2, "", 0, settled("n1", "n2")...))
	for _, h := range []*lab.Host{l.N1, l.N2, operatorsServer(l)} {
		if releaseFindings(h) != nil {
			awaitDoctor(l, h, 0, "nomad_release_bug: after a drain")
		} else {
			l.Must(lab.Equal(h.Sh("nomad-vip doctor"), "ok: nothing wrong was found\n"))
		}
	}

	views := map[string]string{"both": "", "nomad": withoutConsul}
	for name, flags := range views {
		l.N2.Sh("nomad-vip status -watch -json " + flags + " > /tmp/" + name + " 2>&1 &")
		l.Await("a first line", func() error { return lab.Contains(l.N2.Sh("cat /tmp/"+name), "\n") })
	}
	// A move gets 15 s. On a machine so busy that it takes longer, a problem is the right answer.
	grace := time.Now().Add(15 * time.Second)
	l.MoveVIP(l.N2)
	l.Await("the jobs to follow, with no problem on the way", func() error {
		if lines := l.N2.Sh("cat /tmp/both /tmp/nomad"); time.Now().Before(grace) && strings.Contains(lines, `"ok":false`) {
			t.Fatal("a problem was shown during the move:\n" + lines)
		}
		return l.Placed("web", l.N2)
	})
	awaitStatus(l, l.N2, "", 0, settled("n2", "n1")...)
	awaitStatus(l, l.N2, withoutConsul, 0, append(settled("n2", "n1"), "note: Consul was not read: it is turned off")...)
	l.Must(lab.Contains(l.N2.Sh("cat /tmp/both"), `"holders":["n1"]`, `"holders":["n2"]`, `"state":"moving"`))
}

func TestStatusSaysWhyJobsAreStuck(t *testing.T) {
	const db = "192.0.2.101"
	l := start(t, lab.Config{Keepalived: lab.Instance("web", 51, lab.VIP) + lab.Instance("db", 52, db)})
	onWeb, onDB := lab.Constraint("${attr.vip.web.held}", "=", "true"), lab.Constraint("${attr.vip.db.held}", "=", "true")
	l.Move("db", db, l.N1)
	hostile := l.Idler("placeholder", onDB, "", "")
	hostile.ID = new("db\x1b[2J\u009b\u202e")
	hungry := l.Idler("hungry", onWeb, "", "")
	hungry.TaskGroups[0].Tasks[0].Resources.CPU = new(1_000_000)
	crashing := gatedIdler(l, "crashing", lab.Constraint("${node.unique.name}", "=", "n1"), noDeployments+"restart {\ndelay = \"5m\"\ninterval = \"1h\"\n}", prestartOnWeb)
	crashing.TaskGroups[0].Tasks[1].Config["args"] = []string{"false"}
	for _, job := range []*nomad.Job{
		hostile, hungry, crashing, l.Idler("web", onWeb, "", ""),
		l.Idler("nowhere", lab.Constraint("${attr.vip.mail.held}", "=", "true"), "", ""),
		gatedIdler(l, "astray", lab.Constraint("${node.unique.name}", "=", "n2"), noDeployments, prestartOnWeb),
	} {
		l.Submit(job)
	}
	l.AwaitRunning("web", l.N1)
	l.AwaitRunning(*hostile.ID, l.N1)

	l.Move("db", db, nil)
	awaitStatus(l, l.N2, "", 2, "db moving - - 192.0.2.101 n1*, n2*")
	text := awaitStatus(l, l.N2, "", 2,
		"db no_holder - - 192.0.2.101 n1 (keepalived in FAULT), n2 (keepalived in FAULT)", "db not_ready - * ago from n1 to no host (fault)",
		"problem: VIP db: no live node holds it*",
		`db\x1b[2J\u009b\u202e g follow n1 * stuck no_destination`,
		"nowhere g follow - - stuck no_destination",
		"hungry g follow - - stuck unplaced", "problem: job hungry, group g: it has no allocation: n1 has * MHz of CPU free*",
		"astray g standby n1 - stuck no_copy",
		"astray g standby n2 * in place standby",
		"crashing g standby n1 * stuck *", "problem: job crashing, group g: task t has ended on n1*",
		"web g follow n1 * in place in_place")
	t.Log("\n" + text)
	if both := text + l.N2.Try("nomad-vip status -json; nomad-vip doctor").Stdout; strings.ContainsAny(both, "\x1b\u009b\u202e") {
		t.Fatalf("a job's name reached the terminal: %q", both)
	}
	l.Await("a live view in colour, cut to fit a terminal", func() error {
		screen := l.N2.Try("script -qc 'stty rows 9; timeout 2 nomad-vip status -watch' /dev/null").Stdout
		return lab.Contains(screen, "\x1b[2J", "\x1b[31mno_holder\x1b[39m", "more than the screen holds")
	})

	_, _, err := l.Nomad.Jobs().Deregister("nomad-vip", false, nil)
	l.Must(err)
	l.AwaitRunning("nomad-vip")
	l.MoveVIP(l.N2)
	awaitStatus(l, l.N2, "", 2,
		"web held n2 (no watcher) * n1 (no watcher)",
		"web g follow n1 * stuck misplaced", "problem: job web, group g: no watcher runs on n1 to move it")
}

func TestStatusThroughASplitBrainAndADeadHost(t *testing.T) {
	l := start(t, lab.Config{})
	s1 := operatorsServer(l)
	l.N1.AwaitAttribute("vip.held", "true")
	l.N2.CutVRRP()
	awaitStatus(l, s1, "", 2, "web split_brain n1, n2 - 192.0.2.100 -", "problem: VIP web: n1 and n2 hold it at once*")
	awaitStatus(l, s1, withoutConsul, 2, "web split_brain n1, n2 - 192.0.2.100 -")

	l.N1.PowerOff()
	awaitStatus(l, s1, "", 2, "web stale_node n2 * n1 (silent, stale)", "problem: VIP web: n1 stopped answering while it held it*")
	stale := "web stale_node n2 * n1 (down, stale)"
	t.Log("\n" + awaitStatus(l, s1, "", 2, stale, "web not_ready - *s ago from n1 to n2 (node down)"))
	var got inspect.Status
	l.Must(json.Unmarshal([]byte(s1.Try("nomad-vip status -json").Stdout), &got))
	l.Must(lab.Equal(fmt.Sprint(got.VIPs[0].Holders, got.VIPs[0].ConsulHolder, got.VIPs[0].SinceExact), "[n2]n2true"))

	awaitStatus(l, s1, "-consul-address="+l.N1.IP+":8500", 2, stale, "note: *Consul was not read: *")
	s1.Signal(lab.NomadAgent, syscall.SIGSTOP)
	mustRefuse(l, s1, "nomad-vip status "+withoutConsul, "deadline exceeded")
	awaitStatus(l, s1, "", 1, "web held n2 *", "problem: this is by Consul alone*")
}

func TestStatusSaysWhetherAFailoverWouldWork(t *testing.T) {
	l := start(t, lab.Config{Clients: 3, Keepalived: lab.Instance("web", 51, lab.VIP)})
	n3, s1 := l.Clients[2], operatorsServer(l)
	ingress := l.Idler("ingress", `meta { vip-name = "web" }`, "count = 3\nconstraint { distinct_hosts = true }\n"+noDeployments, "")
	task := ingress.TaskGroups[0].Tasks[0]
	task.Config = map[string]any{"command": lab.Binary, "args": []string{"run", "-vip=web=" + lab.VIP, "${NOMAD_META_vip_name}", "--", "/bin/busybox", "sleep", "3600"}}
	l.Submit(ingress)
	l.Submit(l.Idler("web", onHolder, "", ""))
	awaitStatus(l, s1, "", 0, "web ready n2 *", "web g follow n1 * in place in_place",
		"ingress g run n1 * in place active", "ingress g run n2 * in place ready", "ingress g run n3 * in place ready")

	l.N2.End(lab.Keepalived, syscall.SIGTERM)
	n3.End(lab.Keepalived, syscall.SIGTERM)
	t.Log("\n" + awaitStatus(l, s1, "", 2, "web held n1 * n2 (keepalived stopped), n3 (keepalived stopped)", "web not_ready - *",
		"problem: VIP web: no candidate is ready to take over: n2 (keepalived is stopped), n3 (keepalived is stopped)"))
	n3.StartKeepalived()
	awaitStatus(l, s1, "", 0, "web ready n3 *")

	l.Submit(l.Idler("pinned", onHolder+lab.Constraint("${node.unique.name}", "=", "n1"), "", ""))
	awaitStatus(l, s1, "", 2, "problem: VIP web: no candidate is ready *, n3 (job pinned, group g would not fit: n3 fails the constraint *")
	_, _, err := l.Nomad.Jobs().Deregister("pinned", false, nil)
	l.Must(err)

	// The forecast comes true.
	l.N1.End(lab.Keepalived, syscall.SIGTERM)
	l.AwaitHolder(n3)
	l.N2.StartKeepalived()
	t.Log("\n" + awaitStatus(l, s1, "", 0, "web ready n2 *s ago from n1 to n3 (keepalived gone)", "ingress g run n3 * in place active"))

	_, err = l.Nomad.Nodes().UpdateDrain(l.N2.AwaitStatus("ready").ID, &nomad.DrainSpec{Deadline: time.Hour}, false, nil)
	l.Must(err)
	awaitStatus(l, s1, "", 2, "problem: VIP web: no candidate is ready to take over: n1 (keepalived is stopped), n2 (it is *)")
	l.N1.Sh("echo 'vrrp_instance broken {' >> " + lab.KeepalivedConf)
	awaitStatus(l, s1, "", 2, "problem: node n1: keepalived's config cannot be read*")
}

func TestStatusWithoutTheDriver(t *testing.T) {
	for name, c := range map[string]struct{ client, flags, example string }{
		"web-device": {"client { enabled = true }\nplugin \"nomad-vip-device\" {}\n", "[]", "follow-device"},
		"web-meta":   {"client { enabled = true }\n", `["-node-meta", "-vip=web=192.0.2.100", "-require-keepalived"]`, "follow-meta"},
	} {
		t.Run(name, func(t *testing.T) {
			l := start(t, lab.Config{Client: c.client, NoConsul: true, NoWatcher: true})
			l.ApplyPolicy("nomad-vip-meta", l.File("jobs/node-meta.policy.hcl"))
			l.RunWatcher("require_plugin=false", "consul_address=", "flags="+c.flags)
			l.Run(c.example)
			awaitStatus(l, l.N2, "", 0, "web held n1 * (at least *) 192.0.2.100 n2", name+" * follow n1 * in place in_place", "note: *Consul was not read*")
			l.Must(lab.Equal(l.N1.Sh("nomad-vip doctor"), "ok: nothing wrong was found\n"))
		})
	}
}

// mustRefuse fails unless the command exits 1 with one line that has these words.
func mustRefuse(l *lab.Lab, h *lab.Host, command string, words ...string) {
	r := h.Try(command)
	if err := cmp.Or(lab.Equal(r.Code, 1), lab.Equal(r.Stdout, ""), lab.Equal(strings.Count(r.Stderr, "\n"), 1), lab.Contains(r.Stderr, words...)); err != nil {
		l.Must(errors.Join(fmt.Errorf("`%s` gave %+v", command, r), err))
	}
}
