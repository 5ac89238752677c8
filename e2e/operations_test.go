//go:build e2e

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// operationsSteps returns the first shell block in a section of the manual.
func operationsSteps(l *lab.Lab, heading string) string {
	_, section, _ := strings.Cut(l.File("docs/operations.md"), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	_, block, found := strings.Cut(section, "```sh\n")
	if !found {
		l.Must(fmt.Errorf("the manual has no commands under %q", heading))
	}
	block, _, _ = strings.Cut(block, "```")
	return "set -e\n" + block
}

// operate runs a section's commands on a host, beside the shipped jobs, and returns their output.
func operate(l *lab.Lab, h *lab.Host, heading string, variables ...string) string {
	l.Note(h.Name + ": " + heading)
	return h.Sh("cd " + lab.Repo + "\n" + strings.Join(variables, "\n") + "\n" + operationsSteps(l, heading))
}

func awaitDeployed(l *lab.Lab, job string) {
	l.Await("the end of "+job+"'s deployment, where Nomad makes one", func() error {
		d, _, err := l.Nomad.Jobs().LatestDeployment(job, nil)
		return errors.Join(err, lab.Equal(d == nil || d.Status == nomad.DeploymentStatusSuccessful, true))
	})
}

// replaceWatchers returns when change has given every client a new watcher, which
// reaches both systems and passes Nomad's check.
func replaceWatchers(l *lab.Lab, change func(old []*nomad.AllocationListStub)) {
	running := func() []*nomad.AllocationListStub {
		all, err := l.Allocations("nomad-vip")
		l.Must(err)
		return slices.DeleteFunc(all, func(a *nomad.AllocationListStub) bool { return a.ClientStatus != "running" })
	}
	old := running()
	change(old)
	l.Await("new watchers", func() error {
		for _, a := range running() {
			if slices.ContainsFunc(old, func(o *nomad.AllocationListStub) bool { return o.ID == a.ID }) {
				return errors.New("the old one runs on " + a.NodeName)
			}
		}
		return l.Placed("nomad-vip", l.Clients...)
	})
	for _, h := range l.Clients {
		awaitRoute(l, h, "/v1/health", http.StatusOK, `"consul":"ok"`, `"nomad":"ok"`)
	}
	for _, a := range running() {
		l.Await("Nomad's check of the watcher on "+a.NodeName, func() error {
			checks, err := l.Nomad.Allocations().Checks(a.ID, nil)
			for _, check := range checks {
				err = cmp.Or(err, lab.Equal(check.Status, "success"))
			}
			return cmp.Or(err, lab.Equal(len(checks), 1))
		})
	}
}

func TestOperationsReplaceTheWatchers(t *testing.T) {
	// The manual's commands leave this variable out, and so change the task.
	l := start(t, lab.Config{Clients: 3, WatcherVars: []string{`flags=["-log-level=debug"]`}})
	l.Run("follow")
	l.AwaitServing(webPort, l.N1)
	follow := func(holder *lab.Host) {
		l.MoveVIP(holder)
		l.AwaitKey("web", holder)
		l.AwaitServing(webPort, holder)
	}
	follow(l.N2)
	l.AwaitRunning("nomad-vip", l.Clients...)

	history := l.KeyHistory("web")
	replaceWatchers(l, func([]*nomad.AllocationListStub) { operate(l, l.N1, "Updating the watcher's job") })
	replaceWatchers(l, func([]*nomad.AllocationListStub) { operate(l, l.N1, "Replacing the watchers") })
	replaceWatchers(l, func(old []*nomad.AllocationListStub) {
		for _, a := range old {
			operate(l, l.N1, "Replacing one watcher", "ALLOCATION="+a.ID)
		}
	})

	l.Must(lab.Equal(l.N1.Sh("stat -c %a /opt/nomad/data"), "700\n"))
	replaceWatchers(l, func([]*nomad.AllocationListStub) { operate(l, l.N1, "The watcher under raw_exec") })
	for _, h := range l.Clients {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", h.PID(lab.Watcher)))
		const nobody = "\t65534\t65534\t65534\t65534\n"
		l.Must(cmp.Or(err, lab.Contains(string(status), "Uid:"+nobody, "Gid:"+nobody, "CapPrm:\t0000000000000000")))
		l.Await("the watcher's saved VIPs on "+h.Name, func() error {
			return lab.Contains(h.Try("cat "+watcherDirectory(l, h)+"/../alloc/data/nomad-vip.json").Stdout, lab.VIP)
		})
	}
	l.Must(lab.Equal(history(), "n2"))
	l.MustCount("web", 2)
	follow(l.Clients[2])
	l.Await("doctor to find nothing", func() error { return lab.Contains(l.N1.Try("nomad-vip doctor -json").Stdout, `"findings": []`) })
}

// watcherDirectory is where a watcher under raw_exec works.
func watcherDirectory(l *lab.Lab, h *lab.Host) string {
	dir, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", h.PID(lab.Watcher)))
	l.Must(err)
	return dir
}

func TestOperationsDrainNodesAndAddAVIP(t *testing.T) {
	l := start(t, lab.Config{Clients: 3, Steering: true, NoWatcher: true})
	replaceWatchers(l, func([]*nomad.AllocationListStub) { operate(l, l.N1, "Monitoring") })
	for _, h := range l.Clients {
		_, metrics, err := l.Switch.Get("http://" + h.IP + ":9476/v1/metrics")
		l.Must(cmp.Or(err, lab.Contains(metrics, "nomad_vip_held")))
	}

	// At 98, n3's timer would run out only 7 ms after n2's, and on a busy machine either could be elected.
	n3, good := l.Clients[2], edit(l, lab.UnhurriedConf(t), "@n3 priority 98", "@n3 priority 10")

	// The jobs arrive while n2 has a mistake in its file, and n3 has never had a good one.
	l.N2.Write(lab.KeepalivedConf, good+"}}{\n")
	n3.Write(lab.KeepalivedConf, "}}{\n")
	n3.AwaitAttribute("unique.vip.list", "last_good")
	n3.End(lab.Keepalived, syscall.SIGTERM) // or the plugin would read keepalived's own copy
	n3.Sh("rm /run/nomad-vip/driver-*.json")
	n3.End(lab.Plugin, syscall.SIGKILL)
	l.N2.AwaitAttribute("unique.vip.list", "last_good")
	n3.AwaitAttribute("unique.vip.list", "partial")
	const gatedPort = 8087 // the two HAProxy examples have one name and one port
	gated := edit(l, l.File("examples/jobs/standby.nomad.hcl"), `"ingress"`, `"gated"`)
	l.Submit(l.Parse(edit(l, gated, "static = 80", fmt.Sprint("static = ", gatedPort)), "candidates=3"))
	l.Submit(l.Example("run", "candidates=3"))
	l.Submit(l.Example("standby-guard", "candidates=3"))
	l.Run("standby-system", "follow")
	l.N2.AwaitTask("gated", "gate", "running")
	l.Await("a copy on n3", func() error { _, err := n3.Task("gated", "gate"); return err })
	for _, h := range l.Clients {
		h.Write(lab.KeepalivedConf, good)
	}
	n3.StartKeepalived()
	awaitCopies := func(holder *lab.Host, hosts ...*lab.Host) {
		for _, port := range []int{ingressPort, gatedPort, writerPort, systemStandbyPort, webPort} {
			l.AwaitServing(port, holder)
		}
		for _, job := range []string{"ingress", "gated", "writer", "standby-system", "nomad-vip"} {
			l.AwaitRunning(job, hosts...)
		}
	}
	l.SettleOn(l.N1)
	awaitCopies(l.N1, l.Clients...)

	// First a backup, and then the holder.
	for _, step := range []struct{ drained, holder *lab.Host }{{n3, l.N1}, {l.N1, l.N2}} {
		awaitDeployed(l, "ingress")
		awaitDeployed(l, "web")
		operate(l, step.drained, "Draining a node")
		awaitCopies(step.holder, slices.DeleteFunc(slices.Clone(l.Clients), func(h *lab.Host) bool { return h == step.drained })...)
		operate(l, step.drained, "Returning the node")
		awaitCopies(step.holder, l.Clients...)
	}

	history := l.KeyHistory("web")
	const address = "192.0.2.101"
	for _, h := range l.Clients {
		h.Write(lab.KeepalivedConf, good+lab.Instance("db", 52, address+"/24"))
		l.Must(lab.Contains(operate(l, h, "Adding or removing a VIP"), "db", address))
	}
	l.Move("db", address, n3)
	l.AwaitKey("db", n3)
	n3.AwaitAttribute("vip.db.held", "true")
	for _, h := range l.Clients {
		h.Write(lab.KeepalivedConf, good)
		l.Must(lab.Equal(strings.Contains(operate(l, h, "Adding or removing a VIP"), address), false))
	}
	l.AwaitKey("db", nil)
	l.Must(lab.Equal(history(), "n2"))
	awaitCopies(l.N2, l.Clients...)
}
