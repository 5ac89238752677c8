//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"syscall"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// vipTask returns a prestart task for the vip driver.
func vipTask(config string, sidecar bool) string {
	return fmt.Sprintf(`task "vip" {
  driver = "vip"
  lifecycle {
    hook    = "prestart"
    sidecar = %t
  }
  config { %s }
  resources {
    cpu    = 10
    memory = 10
  }
}
`, sidecar, config)
}

var shareTask = vipTask("share = true", true)

func TestCoreShareTaskOutlastsThePluginAndTheAgent(t *testing.T) {
	// It is placed although keepalived's config has a mistake.
	good := lab.Instance("web", 51, lab.VIP+"/24")
	l := start(t, lab.Config{NoConsul: true, Keepalived: good})
	l.N1.Write(lab.KeepalivedConf, good+"}}{\n")
	l.N1.AwaitAttribute("unique.vip.list", "last_good")

	// In bridge mode the task sees nothing of the host but through the share task.
	const program lab.Program = `^/bin/busybox sleep 7004$`
	job := l.Idler("bridged", "", lab.Constraint("${node.unique.name}", "=", "n1")+`network { mode = "bridge" }`+"\n"+shareTask, "")
	job.TaskGroups[0].Tasks[1].Config = map[string]any{
		"command": "/alloc/vip/nomad-vip", "args": []string{"run", "web", "--", "/bin/busybox", "sleep", "7004"},
	}
	l.Submit(job)
	pid := l.N1.PID(program)
	l.N1.Write(lab.KeepalivedConf, good)
	watcher := l.N1.PID(lab.Watcher)

	restartAgent := func(signal syscall.Signal) func() {
		return func() {
			l.N1.End(lab.NomadAgent, signal)
			l.Must(lab.Equal(l.N1.PID(program), pid))
			l.N1.StartNomad()
		}
	}
	for _, fault := range []func(){
		func() { l.N1.End(lab.Plugin, syscall.SIGKILL) },
		func() {
			l.N1.Sh(fmt.Sprintf("cp %[1]s %[1]s.new && mv %[1]s.new %[1]s", lab.Binary))
			l.N1.End(lab.Plugin, syscall.SIGTERM)
		},
		restartAgent(syscall.SIGINT),
		restartAgent(syscall.SIGKILL),
	} {
		fault()
		l.Must(lab.Equal(l.N1.PID(program), pid))
		l.MoveVIP(l.N2)
		l.Await("the program to stop", func() error { return lab.Equal(len(l.N1.PIDs(program)), 0) })
		l.MoveVIP(l.N1)
		pid = l.N1.PID(program)
	}
	l.MustCount("bridged", 1)
	for _, task := range []string{"vip", "t"} {
		state := l.N1.AwaitTask("bridged", task, "running")
		l.Must(cmp.Or(lab.Equal(state.Restarts, 0), lab.Equal(l.N1.PID(lab.Watcher), watcher)))
	}

	// With the plugin dead, the watcher still reads the kernel.
	l.N1.End(lab.NomadAgent, syscall.SIGKILL)
	l.N1.End(lab.Plugin, syscall.SIGKILL)
	l.MoveVIP(l.N2)
	awaitHeld(l, l.N1, "web", "absent")

	// After a reboot, Nomad restarts the watcher in a chroot that lacks the shared directory.
	l.N2.PowerOff()
	l.N2.PowerOn()
	awaitMetric(l, l.N2, 1, "nomad_vip_standing")
}
