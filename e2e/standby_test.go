//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/vishvananda/netlink"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// awaitActive waits until the ingress serves on h, and waits behind its gate on the others.
func awaitActive(l *lab.Lab, h *lab.Host) {
	l.AwaitServing(ingressPort, h)
	for _, other := range l.Clients {
		if other != h && other.On() {
			awaitGated(l, other)
		}
	}
	h.AwaitTask("ingress", "haproxy", "running")
}

func awaitGated(l *lab.Lab, h *lab.Host) {
	l.Await("the ingress behind its gate on "+h.Name, func() error {
		gate, err := h.Task("ingress", "gate")
		if err != nil {
			return err
		}
		return cmp.Or(lab.Equal(gate.State, "running"), lab.Equal(h.Listens(ingressPort), false))
	})
}

func TestCoreStandbyTakesOverWithNoNewAllocation(t *testing.T) {
	l := start(t, lab.Config{})
	l.Run("standby")
	l.N2.AwaitEvent("ingress", "gate", "Waiting for VIP web")
	for _, h := range []*lab.Host{l.N1, l.N2, l.N1, l.N2, l.N1} {
		l.MoveVIP(h)
		awaitActive(l, h)
		id := h.AwaitStatus("ready").ID
		l.Await("one registration, on the VIP", func() error {
			services, _, err := l.Nomad.Services().Get("ingress", nil)
			var got string
			for _, s := range services {
				got += s.Address + " " + s.NodeID
			}
			return cmp.Or(err, lab.Equal(got, lab.VIP+" "+id))
		})
	}
	l.MustCount("ingress", 2)

	// Stopping a waiting gate must not look like its opening.
	starts := taskStarts(l.N2.AwaitTask("ingress", "haproxy", "pending"))
	l.N1.Sh("nomad job stop -detach ingress")
	l.Must(lab.Equal(taskStarts(l.N2.AwaitTask("ingress", "haproxy", "dead")), starts))
}

// taskStarts identifies a task's last start.
func taskStarts(task *nomad.TaskState) string { return task.StartedAt.String() }

func TestCoreStandbyAndGuardNeedNoServer(t *testing.T) {
	l := start(t, lab.Config{})
	l.Run("standby", "standby-guard")
	awaitActive(l, l.N1)
	l.AwaitServing(writerPort, l.N1)
	l.N2.AwaitTask("writer", "gate", "running")

	l.Servers[0].PowerOff()
	l.N1.SetCarrier(false)
	l.Await("the guard to stop the writer", func() error { return lab.Equal(l.N1.Listens(writerPort), false) })
	l.AwaitServing(ingressPort, l.N2)
	l.AwaitServing(writerPort, l.N2)
}

func TestGuardedJobStandsByAgain(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	l.Run("standby-guard")
	l.AwaitServing(writerPort, l.N1)
	l.N1.AwaitEvent("writer", "guard", "when VIP web leaves")
	for move, pair := range [][2]*lab.Host{{l.N2, l.N1}, {l.N1, l.N2}} {
		l.MoveVIP(pair[0])
		l.AwaitServing(writerPort, pair[0])
		pair[1].AwaitTask("writer", "gate", "running")
		l.Must(lab.Equal(pair[1].Listens(writerPort), false))
		l.MustCount("writer", 3+move)
	}
}

func TestStandbyTakesOverFromTheLeaderWhichReturnsAsAStandby(t *testing.T) {
	l := start(t, lab.Config{Clients: 3, Combined: true})
	leader := l.NomadLeader()
	l.MoveVIP(leader)
	l.Submit(l.Example("standby", "candidates=3"))
	awaitActive(l, leader)

	leader.PowerOff()
	var heir *lab.Host
	l.Await("another host to answer", func() error {
		name, err := l.Answer(lab.VIP, ingressPort)
		for _, h := range l.Clients {
			if h.Name == name {
				heir = h
			}
		}
		return cmp.Or(err, lab.Equal(heir != nil, true))
	})
	l.AwaitKey("web", heir)

	leader.PowerOn()
	awaitActive(l, heir)
	l.MoveVIP(leader)
	awaitActive(l, leader)
}

func TestCoreRestartsOfPluginAndAgentChangeNothing(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	l.Run("standby", "standby-guard")
	awaitActive(l, l.N1)
	l.N1.AwaitTask("writer", "guard", "running")
	l.N2.AwaitTask("writer", "gate", "running")
	const workloads lab.Program = `^/usr/sbin/haproxy|^/bin/busybox httpd`
	l.AwaitServing(writerPort, l.N1)
	before := l.N1.MainPIDs(workloads)
	l.Must(lab.Equal(len(before), 2))

	restartAgent := func(signal syscall.Signal) func(*lab.Host) {
		return func(h *lab.Host) {
			h.End(lab.NomadAgent, signal)
			h.StartNomad()
		}
	}
	for _, disturb := range []func(*lab.Host){
		func(h *lab.Host) { h.End(lab.Plugin, syscall.SIGKILL) },
		restartAgent(syscall.SIGTERM),
		restartAgent(syscall.SIGKILL),
	} {
		disturb(l.N1)
		disturb(l.N2)
		for _, h := range l.Clients {
			l.Await("the agent on "+h.Name, func() error { return lab.Equal(h.Try("nomad node meta read").Code, 0) })
			h.PID(lab.Plugin)
		}
		lab.AwaitCaughtUp(l.N1, l.N2)
		l.Must(lab.Equal(fmt.Sprint(l.N1.MainPIDs(workloads), l.N2.PIDs(workloads)), fmt.Sprint(before, []int{})))
		l.Must(lab.Equal(l.N2.AwaitTask("writer", "writer", "pending").StartedAt.IsZero(), true))
		l.MustCount("writer", 2)
	}

	// The gates and the guard were recovered, not merely left alone.
	l.MoveVIP(l.N2)
	awaitActive(l, l.N2)
	l.AwaitServing(writerPort, l.N2)
	l.Await("the guard to stop the writer", func() error { return lab.Equal(l.N1.Listens(writerPort), false) })
}

func TestBurstsOfAddressChangesEndInTheRightState(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, NoKeepalived: true, NoConsul: true, Client: pluginBlock(`vips = ["web=` + lab.VIP + `"]`)})
	l.Submit(l.Example("standby", "candidates=1", "driver=raw_exec"))
	awaitGated(l, l.N1)
	kernel, err := l.N1.Netlink()
	l.Must(err)
	defer kernel.Close()
	link, err := kernel.LinkByName("eth0")
	l.Must(err)
	address, err := netlink.ParseAddr(lab.VIP + "/24")
	l.Must(err)

	random, held := rand.New(rand.NewPCG(1, 2)), false
	for range 20 {
		for range 1 + random.IntN(6) {
			if held = !held; held {
				l.Must(kernel.AddrAdd(link, address))
			} else {
				l.Must(kernel.AddrDel(link, address))
			}
			time.Sleep(time.Duration(1<<random.IntN(7)) * time.Millisecond) // the pace of the burst
		}
		l.Note(fmt.Sprint("a burst ended with held=", held))
		if held {
			awaitActive(l, l.N1)
			l.N1.AwaitReason("ingress", "active")
		} else {
			awaitGated(l, l.N1)
			l.N1.AwaitReason("ingress", "standby")
		}
	}
	l.MustCount("ingress", 1)
}

func TestStandbyInBridgeNetworking(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	l.Submit(l.Parse(edit(l, l.File("examples/jobs/standby-guard.nomad.hcl"), "network {", "network {\nmode = \"bridge\"")))
	l.AwaitServing(writerPort, l.N1)
	l.N2.AwaitTask("writer", "gate", "running")
	l.MoveVIP(l.N2)
	l.AwaitServing(writerPort, l.N2)
	l.N1.AwaitTask("writer", "gate", "running")
}

func TestCoreStandbyUpdatesRollOutFully(t *testing.T) {
	l := start(t, lab.Config{Clients: 3, NoConsul: true})
	for version := range 3 {
		for _, job := range []*nomad.Job{l.Example("standby", "candidates=3"), l.Example("standby-system")} {
			job.TaskGroups[0].Tasks[1].Env = map[string]string{"VERSION": fmt.Sprint(version)}
			l.Submit(job)
		}
		l.AwaitRunning("ingress", l.Clients...)
		l.AwaitRunning("standby-system", l.Clients...)
		l.MustCount("ingress", 3*(version+1))
		l.MustCount("standby-system", 3*(version+1))
	}
	l.MoveVIP(l.N2)
	awaitActive(l, l.N2)
	l.AwaitServing(systemStandbyPort, l.N2)

	for _, command := range []string{
		"job validate " + lab.Repo + "/examples/jobs/standby-docker.nomad.hcl",
		"config validate " + lab.NomadDir + " " + lab.Repo + "/examples/nomad/client-docker.hcl",
	} {
		l.Must(lab.Contains(strings.ToLower(l.N1.Sh("nomad "+command)), "valid"))
	}
}

// With a second VIP that stays behind, only the plugin's word tells which one a gate means.
func TestGatesThatNameTheirVIPThroughVariablesShutAgain(t *testing.T) {
	const other = "192.0.2.101"
	l := start(t, lab.Config{
		Clients: 1, NoKeepalived: true, NoConsul: true,
		Client: pluginBlock(`vips = ["web_global=` + lab.VIP + `", "db=` + other + `"]`),
	})
	l.N1.Sh("ip addr add " + other + "/24 dev eth0 && ip addr add " + lab.VIP + "/24 dev eth0")
	jobs := map[string]string{"by-meta": "${NOMAD_META_vip_name}", "web_global": "${NOMAD_JOB_NAME}", "by-region": "web_${node.region}"}
	for job, name := range jobs {
		l.Submit(l.Idler(job, `meta = { vip-name = "web_global" }`, `task "gate" {
  driver = "vip"
  lifecycle { hook = "prestart" }
  config { wait_for = "`+name+`" }
}`, ""))
	}
	expect := func(reason, state string) {
		for job := range jobs {
			l.N1.AwaitReason(job, reason)
			l.N1.AwaitTask(job, "t", state)
		}
	}
	expect("active", "running")
	l.N1.Sh("ip addr del " + lab.VIP + "/24 dev eth0")
	expect("standby", "pending")
	l.N1.Sh("ip addr add " + lab.VIP + "/24 dev eth0")
	expect("active", "running")
	// Restarts for gate_jammed are not counted, since they depend on how fast this machine starts a task.
	shut, err := l.N1.Metric("nomad_vip_moves_total", `reason="gate_open"`)
	l.Must(cmp.Or(err, lab.Equal(int(shut), len(jobs))))
}
