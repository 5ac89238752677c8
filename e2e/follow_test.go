//go:build e2e

package e2e

import (
	"cmp"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestCoreJobsFollowThereAndBack(t *testing.T) {
	l := start(t, lab.Config{})
	agents := [2]int{l.N1.PID(lab.NomadAgent), l.N2.PID(lab.NomadAgent)}
	l.N1.AwaitAttribute("vip.held", "true")
	l.Run("follow", "follow-system", "backup-only")
	l.Submit(l.Idler("bystander", "affinity {\nattribute = \"${attr.vip.held}\"\nvalue = \"true\"\n}", lab.Constraint("${node.unique.name}", "=", "n1"), ""))

	for move, pair := range [][2]*lab.Host{{l.N1, l.N2}, {l.N2, l.N1}, {l.N1, l.N2}} {
		holder, backup := pair[0], pair[1]
		l.MoveVIP(holder)
		l.AwaitKey("web", holder)
		l.AwaitClaims("web", holder)
		holder.AwaitAttribute("vip.web.held", "true")
		backup.AwaitAttribute("vip.held", "false")
		l.AwaitServing(webPort, holder)
		l.AwaitServing(systemPort, holder)
		for job, host := range map[string]*lab.Host{"web": holder, "web-system": holder, "backup": backup} {
			l.AwaitRunning(job, host)
			l.MustCount(job, move+1)
		}
	}

	l.MustCount("bystander", 1)
	l.Must(lab.Equal(l.N1.AwaitTask("bystander", "t", "running").Restarts, 0))
	l.Must(lab.Equal([2]int{l.N1.PID(lab.NomadAgent), l.N2.PID(lab.NomadAgent)}, agents))
	l.N2.AwaitNode("with the changes in its events", func(n *nomad.Node) error {
		var events string
		for _, e := range n.Events {
			events += e.Message + ";"
		}
		return lab.Contains(events, "holds web;holds no VIP;")
	})
}

func TestCoreTwoVIPsMoveIndependently(t *testing.T) {
	const v6 = "2001:db8::100"
	l := start(t, lab.Config{
		Keepalived: lab.Instance("web", 51, lab.VIP+"/24", "use_vmac") + lab.Instance("db", 52, v6+"/128"),
		Client:     pluginBlock(`vips = ["web=` + lab.VIP + `@eth0", "db=` + v6 + `/128"]`),
	})
	l.Move("db", v6, l.N1)
	l.N1.AwaitAttribute("vip.db.held", "true")
	l.Submit(l.Idler("on-web", lab.Constraint("${attr.vip.web.held}", "=", "true"), "", ""))
	l.Submit(l.Idler("on-db", lab.Constraint("${attr.vip.db.held}", "=", "true"), "", ""))
	expect := func(web, db *lab.Host) {
		l.AwaitKey("web", web)
		l.AwaitKey("db", db)
		l.AwaitRunning("on-web", web)
		l.AwaitRunning("on-db", db)
	}
	expect(l.N1, l.N1)
	l.Move("db", v6, l.N2)
	expect(l.N1, l.N2)
	l.MustCount("on-web", 1)
	l.MoveVIP(l.N2)
	expect(l.N2, l.N2)
	l.MustCount("on-db", 2)
	l.N1.AwaitAttribute("vip.held", "false")
	l.N2.AwaitAttribute("vip.db.address", v6)
	l.Must(lab.Contains(l.N2.Sh("nomad-vip list"), "vrrp.51"))
}

func TestJobStaysThroughAGapAndWhileNoNodeHolds(t *testing.T) {
	l := start(t, lab.Config{Client: lab.File(t, "examples/nomad/client-vips.hcl")})
	l.Run("follow")
	l.Submit(l.Idler("strict", onHolder, `meta { vip_follow = "strict" }`, ""))
	l.AwaitRunning("web", l.N1)
	l.AwaitRunning("strict", l.N1)

	l.N2.SetFault("web", true)
	l.N1.Sh("ip addr del " + lab.VIP + "/24 dev eth0") // keepalived puts it back in 0.4 s
	l.Await("the gap to have come and gone", func() error {
		n, err := l.N1.Metric("nomad_vip_transitions_total")
		return cmp.Or(err, lab.Equal(n, 2))
	})
	lab.AwaitCaughtUp(l.N1)
	l.N1.MustHaveActed(0)

	l.MoveVIP(nil)
	l.AwaitKey("web", nil)
	l.AwaitRunning("strict")
	l.N1.AwaitReason("web", "no_destination")
	l.MoveVIP(l.N1)
	l.AwaitServing(webPort, l.N1)
	l.AwaitRunning("strict", l.N1)
	l.MustCount("web", 1)
}

func TestCoreJobWaitsOutADrainedHolder(t *testing.T) {
	l := start(t, lab.Config{})
	l.Run("follow")
	l.AwaitRunning("web", l.N1)
	l.N1.Sh("nomad node drain -self -enable -yes -force -ignore-system")
	l.AwaitRunning("web")
	l.Await("web to be queued", func() error {
		summary, _, err := l.Nomad.Jobs().Summary("web", nil)
		if err != nil {
			return err
		}
		return lab.Equal(summary.Summary["web"].Queued, 1)
	})
	l.AwaitKey("web", l.N1)
	l.N1.Sh("nomad node eligibility -self -enable")
	l.AwaitServing(webPort, l.N1)
	l.MustCount("web", 2)
}

func TestEveryKindOfConstraintIsFollowed(t *testing.T) {
	l := start(t, lab.Config{WatcherVars: []string{`flags=["-dry-run"]`}})
	l.N1.Sh("nomad namespace apply other")
	const held = "${attr.vip.web.held}"
	moving := map[string][3]string{
		"group":     {`namespace = "other"`, lab.Constraint(held, "!=", "false")},
		"task":      {2: lab.Constraint(held, "regexp", "^t")},
		"right":     {lab.Constraint("true", "=", held)},
		"contains":  {lab.Constraint("${attr.unique.vip.host_addresses}", "set_contains", "${attr.vip.web.address}")},
		"batch-too": {`type = "batch"` + "\n" + onHolder, `meta { vip_follow = "auto" }`},
	}
	staying := map[string][3]string{
		"batch": {`type = "batch"` + "\n" + onHolder},
		"off":   {onHolder + `meta { vip_follow = "off" }`},
		"typo":  {onHolder + `meta { vip_follow = "of" }`},
		"set":   {lab.Constraint(held, "is_set", "") + lab.Constraint("${node.unique.name}", "=", "n1")},
	}
	for _, jobs := range []map[string][3]string{moving, staying} {
		for name, blocks := range jobs {
			l.Submit(l.Idler(name, blocks[0], blocks[1], blocks[2]))
		}
	}
	awaitAll := func(jobs map[string][3]string, h *lab.Host) {
		for name := range jobs {
			l.AwaitRunning(name, h)
		}
	}
	awaitAll(moving, l.N1)
	awaitAll(staying, l.N1)

	l.MoveVIP(l.N2)
	l.Await("a dry run to name each", func() error { return lab.Equal(strings.Count(l.N1.WatcherLog(), "would act"), len(moving)) })
	awaitAll(moving, l.N1)
	l.AwaitKey("web", nil)

	l.RunWatcher()
	awaitAll(moving, l.N2)
	awaitAll(staying, l.N1)
	l.N1.AwaitReason("off", "follow_off")
	l.N1.AwaitReason("typo", "follow_invalid")
	l.N1.MustHaveActed(len(moving))
}

func TestDeadConsulDoesNotKeepAJobFromFollowing(t *testing.T) {
	l := start(t, lab.Config{})
	l.Run("follow")
	l.AwaitServing(webPort, l.N1)
	l.AwaitKey("web", l.N1)
	for _, h := range l.Clients {
		h.Signal(lab.ConsulAgent, syscall.SIGSTOP)
	}
	l.MoveVIP(l.N2)
	l.AwaitServing(webPort, l.N2)
	for _, h := range l.Clients {
		h.Signal(lab.ConsulAgent, syscall.SIGCONT)
	}
	l.AwaitKey("web", l.N2)
	l.AwaitClaims("web", l.N2)
}

func TestFollowerThatCannotMoveStaysAndSaysWhy(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, Client: lab.File(t, "examples/nomad/client.hcl") +
		"client {\nhost_network \"vip\" { cidr = \"" + lab.VIP + "/32\" }\n}\n"})
	// An agent finds the addresses of its host networks as it starts, which may have been before the VIP came.
	l.N1.End(lab.NomadAgent, syscall.SIGTERM)
	l.N1.StartNomad()
	l.N1.AwaitAttribute("vip.held", "true")
	onN2 := lab.Constraint("${node.unique.name}", "=", "n2")
	const port = "network {\nport \"p\" { static = 7000 }\n}"
	filler := l.Idler("filler", onN2, port, "")
	large := l.Idler("large", onHolder, "", "")
	half := int(l.N2.AwaitStatus("ready").NodeResources.Cpu.CpuShares / 2)
	filler.TaskGroups[0].Tasks[0].Resources.CPU, large.TaskGroups[0].Tasks[0].Resources.CPU = &half, &half
	for _, job := range []*nomad.Job{
		filler, large,
		l.Idler("free", onHolder, "", ""),
		l.Idler("port", onHolder, port, ""),
		l.Idler("pinned", onHolder+lab.Constraint("${attr.unique.network.ip-address}", "!=", l.N2.AwaitStatus("ready").Attributes["unique.network.ip-address"]), "", ""),
		l.Idler("bound", onHolder, "network {\nport \"p\" { host_network = \"vip\" }\n}", ""),
		l.Idler("strict", onHolder+lab.Constraint("${node.unique.name}", "=", "n1"), `meta { vip_follow = "strict" }`, ""),
	} {
		l.Submit(job)
	}
	staying := map[string]string{"large": "no_room", "port": "no_room", "pinned": "constraint_unmet", "bound": "no_host_network"}
	for _, job := range []string{"large", "free", "port", "pinned", "bound", "strict"} {
		l.AwaitRunning(job, l.N1)
	}
	l.AwaitRunning("filler", l.N2)

	l.MoveVIP(l.N2)
	l.AwaitRunning("free", l.N2)
	l.N1.AwaitReason("strict", "unplaced")
	for job, reason := range staying {
		l.N1.AwaitReason(job, reason)
		l.AwaitRunning(job, l.N1)
	}
	l.N1.MustHaveActed(2)

	l.N1.Sh("nomad job stop -detach filler")
	l.AwaitRunning("large", l.N2)
	l.AwaitRunning("port", l.N2)
}

// No other node's change has the job evaluated here, and Nomad 1.11.2 does not do it unasked.
func TestCoreSystemJobReturnsToTheOnlyHolder(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, NoKeepalived: true, NoConsul: true, Client: pluginBlock(`vips = ["web=` + lab.VIP + `"]`)})
	l.N1.Sh("ip addr add " + lab.VIP + "/24 dev eth0")
	l.Submit(l.Idler("system", `type = "system"`+"\n"+onHolder, `meta { vip_follow = "strict" }`, ""))
	l.AwaitRunning("system", l.N1)
	l.N1.Sh("ip addr del " + lab.VIP + "/24 dev eth0")
	l.AwaitRunning("system")
	l.N1.AwaitReason("system", "unplaced")
	l.N1.Sh("ip addr add " + lab.VIP + "/24 dev eth0")
	l.AwaitRunning("system", l.N1)
}
