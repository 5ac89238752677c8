//go:build e2e

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestMistakeInThePluginBlockIsNamed(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, NoConsul: true, NoWatcher: true})
	l.N1.End(lab.NomadAgent, syscall.SIGTERM)
	for config, want := range map[string]string{
		`vips = ["web=192.0.2.300"]`:                `"192.0.2.300" is not an IP address: write`,
		`vips = ["web=192.0.2.1", "web=192.0.2.2"]`: `"web" is used twice: rename one`,
		`vips = ["a=192.0.2.1", "b=192.0.2.1"]`:     `192.0.2.1 is in both VIP "a" and VIP "b": keep it in one`,
		`vip = ["web=192.0.2.100"]`:                 `"vip". Did you mean "vips"?`,
	} {
		l.N1.Write(lab.ClientConf, pluginBlock(config))
		r := l.N1.Try("nomad agent -config " + lab.NomadDir)
		l.Must(lab.Contains(strings.ReplaceAll(r.Stdout+r.Stderr, `\"`, `"`), want))
	}
}

func TestMissingPermissionIsNamedOnce(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	l.Run("follow")
	l.AwaitRunning("web", l.N1)
	l.ApplyPolicy("nomad-vip", edit(l, l.File("jobs/watcher.policy.hcl"), `, "alloc-lifecycle"`, ""))
	l.MoveVIP(l.N2)
	l.Await("several refusals", func() error {
		n, _ := l.N1.Metric("nomad_vip_errors_total", `target="nomad"`)
		return lab.Equal(n >= 3, true)
	})
	l.Must(lab.Equal(strings.Count(l.N1.WatcherLog(), "alloc-lifecycle"), 1))

	l.ApplyPolicy("nomad-vip", l.File("jobs/watcher.policy.hcl"))
	l.AwaitServing(webPort, l.N2)
}

func TestMissingTaskAPISocketIsExplained(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, NoConsul: true, NoWatcher: true})
	job := l.Parse(l.File("jobs/watcher.nomad.hcl"), "consul_address=", "driver=raw_exec")
	task := job.TaskGroups[0].Tasks[0]
	task.Name, task.Services = "a-task-whose-name-leaves-no-room-for-the-socket", nil
	l.Submit(job)
	l.Await("the cause in the log", func() error {
		return lab.Contains(l.N1.Try("cat /opt/nomad/data/alloc/*/alloc/logs/*").Stdout, "api.sock is missing", "within 46 bytes")
	})
}

func TestMistakeInAStandbyIsNamed(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	task := func(name, hook, config string) string {
		return `task "` + name + `" {` + "\ndriver = \"vip\"\n" + hook + "\nconfig {\n" + config + "\n}\n}\n"
	}
	const prestart = `lifecycle { hook = "prestart" }`
	onN2 := lab.Constraint("${node.unique.name}", "=", "n2")
	for name, config := range map[string]string{
		"both": "wait_for = \"web\"\nexit_without = \"web\"", "neither": `wait_for = ""`, "undeclared": `wait_for = "wbe"`,
	} {
		l.Submit(l.Idler(name, onN2, task("gate", prestart, config), ""))
	}
	l.Submit(l.Idler("late", onN2, task("gate", "", `wait_for = "web"`), ""))

	l.N2.AwaitEvent("both", "gate", "exactly one of wait_for and exit_without", "the declared names are web")
	l.N2.AwaitEvent("neither", "gate", "exactly one of wait_for and exit_without", "the declared names are web")
	l.N2.AwaitEvent("undeclared", "gate", `"wbe" is not declared`, "the declared names are web")
	l.N2.AwaitTask("late", "t", "running")
	l.N2.AwaitReason("late", "gate_not_prestart")
	lab.AwaitCaughtUp(l.N2)
	l.N2.MustHaveActed(0)
}
