//go:build e2e

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/vishvananda/netlink"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const (
	exampleHAProxy lab.Program = `^/usr/sbin/haproxy -W`
	withHooks      lab.Program = `^/bin/busybox httpd -f -p 8005`
)

// runJob returns a job whose task "t" is `nomad-vip run` with these arguments,
// on both clients. It is never restarted, and has its node's name in index.html.
func runJob(l *lab.Lab, name, driver string, share bool, args ...string) *nomad.Job {
	group, command := "count = 2\nconstraint { distinct_hosts = true }\nupdate { max_parallel = 0 }\n", lab.Binary
	if share {
		group, command = group+shareTask, "${NOMAD_ALLOC_DIR}/vip/nomad-vip"
	}
	job := l.Idler(name, "", group+"reschedule {\nattempts = 0\nunlimited = false\n}", `restart { attempts = 0 }
		template {
		  destination = "local/index.html"
		  data        = "{{ env \"node.unique.name\" }}"
		}`)
	tasks := job.TaskGroups[0].Tasks
	task := tasks[len(tasks)-1]
	task.Driver, task.KillSignal, task.LogConfig = driver, "", nil
	task.Config = map[string]any{"command": command, "args": append([]string{"run"}, args...)}
	return job
}

// httpdAfter returns run's arguments: these, and a web server on the port as COMMAND.
func httpdAfter(flagsAndName string, port int) []string {
	return strings.Fields(fmt.Sprintf("%s -- /bin/busybox httpd -f -p %d -h ${NOMAD_TASK_DIR}", flagsAndName, port))
}

// awaitStderr waits until a task of the job's newest allocation on the host has
// written all these parts, and returns all that it has written.
func awaitStderr(l *lab.Lab, h *lab.Host, job, task string, parts ...string) (text string) {
	l.Await(fmt.Sprintf("%s on %s to log %q", job, h.Name, parts), func() error {
		allocations, err := l.Allocations(job)
		for _, a := range allocations {
			if a.NodeName == h.Name {
				text = h.Try("cat /opt/nomad/data/alloc/" + a.ID + "/alloc/logs/" + task + ".stderr.*").Stdout
			}
		}
		return cmp.Or(err, lab.Contains(text, parts...))
	})
	return text
}

// awaitListener waits until h, and no other client, listens on the port.
func awaitListener(l *lab.Lab, port int, h *lab.Host) {
	for _, c := range l.Clients {
		l.Await(fmt.Sprintf("%s to listen on %d: %t", c.Name, port, c == h), func() error { return lab.Equal(c.Listens(port), c == h) })
	}
}

func TestCoreRunFailsOverWithEveryServerAgentAndWatcherDead(t *testing.T) {
	l := start(t, lab.Config{})
	ingress := l.Example("run", "provider=consul")
	// Nomad asks for a newer Consul than the lab has, unless the job has a constraint
	// of its own. Its releases differ in whether they look at the group or the task.
	oldConsul := nomad.NewConstraint("${attr.consul.version}", "semver", ">= 1.7.0")
	ingress.TaskGroups[0].Constrain(oldConsul).Tasks[1].Constrain(oldConsul)
	l.Submit(ingress)
	const sharedPort, rawPort, chrootPort, backupPort, hooksPort = 8001, 8002, 8003, 8004, 8005
	l.Submit(runJob(l, "shared", "raw_exec", true, httpdAfter("web", sharedPort)...))
	l.Submit(runJob(l, "raw", "raw_exec", false, httpdAfter("web", rawPort)...))
	// The lab's chroot has no keepalived.conf.
	l.Submit(runJob(l, "chroot", "exec", false, httpdAfter("-vip web="+lab.VIP+" web", chrootPort)...))
	l.Submit(runJob(l, "backup", "raw_exec", true, httpdAfter("-backup web", backupPort)...))
	// Hooks with no lease need no server either.
	const role = "/tmp/index.html"
	l.Submit(runJob(l, "hooks", "raw_exec", true, "-lease=0", "-promote", "sh -c 'hostname > "+role+"'", "-demote", "sh -c 'echo standby > "+role+"'",
		"web", "--", "/bin/busybox", "httpd", "-f", "-p", fmt.Sprint(hooksPort), "-h", "/tmp"))

	failOver := func(holder, backup *lab.Host) {
		l.MoveVIP(holder)
		for _, port := range []int{ingressPort, sharedPort, rawPort, chrootPort} {
			l.AwaitServing(port, holder)
			awaitListener(l, port, holder)
		}
		awaitListener(l, backupPort, backup)
		l.AwaitServing(hooksPort, holder)
		l.Await("the other copy to be demoted", func() error { return lab.Equal(backup.Try("cat "+role).Stdout, "standby\n") })
	}
	for _, pair := range [][2]*lab.Host{{l.N1, l.N2}, {l.N2, l.N1}, {l.N1, l.N2}} {
		failOver(pair[0], pair[1])
		l.Await("Consul to offer the active copy alone", func() error {
			entries, _, err := l.Consul.Health().Service("ingress", "", true, nil)
			var got string
			for _, e := range entries {
				got += e.Service.Address
			}
			return cmp.Or(err, lab.Equal(got, pair[0].IP))
		})
	}
	servers := [2]int{l.N1.PID(withHooks), l.N2.PID(withHooks)}

	l.Servers[0].PowerOff()
	for _, h := range l.Clients {
		for _, program := range []lab.Program{lab.NomadAgent, lab.Plugin, lab.Watcher, lab.ConsulAgent} {
			h.End(program, syscall.SIGKILL)
		}
	}
	failOver(l.N2, l.N1)
	failOver(l.N1, l.N2)
	l.Must(lab.Equal([2]int{l.N1.PID(withHooks), l.N2.PID(withHooks)}, servers))
}

// awaitOnlyTheVIP waits until both copies have registered the VIP with Nomad's own provider.
func awaitOnlyTheVIP(l *lab.Lab, service string) {
	l.Await(service+" registered on the VIP alone", func() error {
		registrations, _, err := l.Nomad.Services().Get(service, nil)
		var got []string
		for _, r := range registrations {
			got = append(got, r.Address)
		}
		return cmp.Or(err, lab.Equal(strings.Join(got, " "), lab.VIP+" "+lab.VIP))
	})
}

// servesThroughout probes the ingress while change runs, and fails if too many
// probes in a row go unanswered. They are at least 20 ms apart.
func servesThroughout(l *lab.Lab, mostLost int, lostAfter time.Duration, change func()) {
	var probing sync.WaitGroup
	var worst int
	done := make(chan struct{})
	probing.Go(func() {
		for lost := 0; ; {
			if lost++; l.Probe(ingressPort, lostAfter) != "" {
				lost = 0
			}
			worst = max(worst, lost)
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	func() {
		defer probing.Wait()
		defer close(done)
		change()
	}()
	l.Note(fmt.Sprint("the most probes lost in a row: ", worst))
	if worst > mostLost {
		l.Must(fmt.Errorf("%d probes in a row went unanswered, and %d may", worst, mostLost))
	}
}

// awaitRolledOut waits until a version of the ingress has been deployed with success.
func awaitRolledOut(l *lab.Lab, version uint64) {
	l.Await(fmt.Sprint("the deployment of version ", version), func() error {
		d, _, err := l.Nomad.Jobs().LatestDeployment("ingress", nil)
		if d == nil {
			return cmp.Or(err, errors.New("there is none"))
		}
		return cmp.Or(lab.Equal(d.JobVersion, version), lab.Equal(d.Status, nomad.DeploymentStatusSuccessful))
	})
	l.AwaitRunning("ingress", l.Clients...)
}

// firstToUpdate returns the host whose copy of the ingress Nomad replaces first, and the other.
func firstToUpdate(l *lab.Lab) (first, second *lab.Host) {
	allocations, err := l.Allocations("ingress")
	l.Must(err)
	for _, a := range allocations {
		if a.ClientStatus == "running" && a.NodeName == l.N2.Name && strings.HasSuffix(a.Name, "[0]") {
			return l.N2, l.N1
		}
	}
	return l.N1, l.N2
}

func TestCoreRunServesThroughUpdatesARollbackAReloadAndADrain(t *testing.T) {
	// A handover loses a few probes, and more on a busy machine. A rollback takes longer than these.
	const handover, lostAfter = 400, 20 * time.Millisecond
	l := start(t, lab.Config{NoConsul: true, Steering: true})
	example := l.File("examples/jobs/run.nomad.hcl")
	l.Run("run")
	awaitRolledOut(l, 0)
	awaitOnlyTheVIP(l, "ingress")
	l.Await("an answer", func() error { _, err := l.Answer(lab.VIP, ingressPort); return err })

	servesThroughout(l, handover, lostAfter, func() {
		l.Submit(l.Example("run", "backend=app", "driver=raw_exec"))
		awaitRolledOut(l, 1)
	})
	l.MustCount("ingress", 4)

	// The worst case: the broken version replaces the holder's copy.
	first, second := firstToUpdate(l)
	l.MoveVIP(first)
	l.AwaitServing(ingressPort, first)
	servesThroughout(l, handover, lostAfter, func() {
		l.Submit(l.Parse(edit(l, example, "mode http", "mode htpp"), "backend=app"))
		first.AwaitEvent("ingress", "haproxy", "Exit Code: 1")
		awaitRolledOut(l, 3)
	})
	l.AwaitServing(ingressPort, second)

	// A backend appears, and the template has HAProxy reload.
	const supervisor lab.Program = `^\S*/vip/nomad-vip run `
	supervisors := [2]int{first.PID(supervisor), second.PID(supervisor)}
	app := l.Idler("app", "", lab.Constraint("${node.unique.name}", "=", "n1")+`network {
		  port "http" { static = 8001 }
		}
		service {
		  name     = "app"
		  provider = "nomad"
		  port     = "http"
		}`, "")
	app.TaskGroups[0].Tasks[0].Config["args"] = strings.Fields("httpd -f -p 8001 -h /etc")
	awaitBackend := func() {
		l.Await("the backend's answer", func() error {
			_, body, err := l.Switch.Get("http://" + lab.VIP + "/group")
			return cmp.Or(err, lab.Contains(body, "root:"))
		})
	}
	servesThroughout(l, 0, 10*time.Second, func() {
		l.Submit(app)
		awaitBackend()
		first.AwaitEvent("ingress", "haproxy", "Template re-rendered")
	})
	l.Must(lab.Equal([2]int{first.PID(supervisor), second.PID(supervisor)}, supervisors))
	l.Must(lab.Equal(first.Listens(ingressPort), false))
	l.MoveVIP(first)
	l.AwaitServing(ingressPort, first)
	awaitBackend()

	// There is no spare node, and the drain has no deadline to end it.
	servesThroughout(l, handover, lostAfter, func() {
		first.Sh("nomad node drain -self -enable -yes -no-deadline")
		l.AwaitServing(ingressPort, second)
	})
}

func TestRunWithMistakesAHangAndBursts(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true})
	l.Run("run")
	l.AwaitServing(ingressPort, l.N1)
	bridged := runJob(l, "bridged", "exec", false, httpdAfter("-vip web="+lab.VIP+" web", 8001)...)
	bridged.TaskGroups[0].Networks = []*nomad.NetworkResource{{Mode: "bridge"}}
	l.Submit(bridged)
	hung := l.N1.Signal(exampleHAProxy, syscall.SIGSTOP)

	badInputFailsEverywhere(l)
	burstsNeverOverlap(l)
	for _, h := range l.Clients {
		awaitStderr(l, h, "bridged", "t", "no keepalived runs in this network namespace", "add a share task")
	}

	awaitStderr(l, l.N1, "ingress", "haproxy", "-check failed", "did not end within 2s")
	l.AwaitServing(ingressPort, l.N1)
	for _, pid := range hung {
		l.Must(lab.Equal(syscall.Kill(pid, 0), error(syscall.ESRCH)))
	}
	l.MustCount("ingress", 2)

	for _, network := range []string{"host", "bridge"} {
		l.Must(lab.Contains(l.N1.Sh("nomad job validate -var network="+network+" "+lab.Repo+"/examples/jobs/run-docker.nomad.hcl"), "successful"))
	}
}

func badInputFailsEverywhere(l *lab.Lab) {
	for i, mistake := range []struct {
		args []string
		says string
	}{
		{[]string{"web", "true"}, `"--"`},
		{[]string{"web", "--"}, "COMMAND is missing"},
		{[]string{"web", "--", "/bin/absent"}, `cannot run "/bin/absent"`},
		{[]string{"wbe", "--", "true"}, "web"},
		{[]string{"-verify", `true "`, "web", "--", "true"}, "is never closed"},
		{[]string{"-backup", "-steer", "web", "--", "true"}, "contradicts"},
	} {
		name := fmt.Sprint("mistake", i)
		l.Submit(runJob(l, name, "raw_exec", true, mistake.args...))
		for _, h := range l.Clients {
			h.AwaitEvent(name, "t", "Exit Code: 1")
			l.Must(lab.Equal(strings.Count(awaitStderr(l, h, name, "t", mistake.says), "\n"), 1))
		}
	}
}

// burstsNeverOverlap runs a COMMAND that is slow to end and holds a lock until
// then. A copy that found the lock taken would end the task.
func burstsNeverOverlap(l *lab.Lab) {
	const ip = "192.0.2.101"
	const sleeper lab.Program = `^sleep 7005$`
	l.Submit(runJob(l, "bursts", "raw_exec", false, "-vip", "other="+ip, "other", "--",
		"flock", "--nonblock", "/tmp/lock", "sh", "-c", `trap "sleep 0.03; exit" TERM; sleep 7005 & wait`))
	awaitStderr(l, l.N1, "bursts", "t", "waiting")
	supervisor := l.N1.PID(`^\S*nomad-vip run -vip other=`)
	kernel, err := l.N1.Netlink()
	l.Must(err)
	defer kernel.Close()
	link, err := kernel.LinkByName("eth0")
	l.Must(err)
	address, err := netlink.ParseAddr(ip + "/32")
	l.Must(err)

	random, copies := rand.New(rand.NewPCG(1, 2)), 0
	for range 30 {
		for range 1 + random.IntN(8) {
			if copies = 1 - copies; copies == 1 {
				l.Must(kernel.AddrAdd(link, address))
			} else {
				l.Must(kernel.AddrDel(link, address))
			}
			time.Sleep(time.Duration(random.IntN(1<<random.IntN(7))) * time.Millisecond) // the pace of the burst
		}
		l.Await(fmt.Sprint(copies, " copies after a burst"), func() error { return lab.Equal(len(l.N1.PIDs(sleeper)), copies) })
	}
	l.Must(lab.Equal(l.N1.PID(`^\S*nomad-vip run -vip other=`), supervisor))
	if log := awaitStderr(l, l.N1, "bursts", "t"); strings.Contains(log, "COMMAND exited") {
		l.Must(fmt.Errorf("a copy found the lock taken:\n%s", log))
	}
}
