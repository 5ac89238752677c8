//go:build e2e

package e2e

import (
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestCoreKilledKeepalivedsAddressStopsCounting(t *testing.T) {
	l := start(t, lab.Config{})
	l.Run("follow", "standby")
	l.AwaitServing(webPort, l.N1)
	awaitActive(l, l.N1)

	l.N1.End(lab.Keepalived, syscall.SIGKILL)
	l.AwaitKey("web", l.N2)
	l.AwaitClaims("web", l.N2)
	l.AwaitRunning("web", l.N2)
	awaitActive(l, l.N2)
	l.AwaitHolder(l.N2)

	history := l.KeyHistory("web")
	l.N1.StartKeepalived()
	awaitHeld(l, l.N1, "web", "absent")
	l.Must(lab.Equal(history(), "n2"))
}

func TestKeepalivedInAContainerOrWithAHIsSeen(t *testing.T) {
	ah := lab.Instance("web", 51, lab.VIP+"/24", "authentication {", "auth_type AH", "auth_pass secret", "}")
	l := start(t, lab.Config{Clients: 1, NoNomad: true, NoConsul: true, NoKeepalived: true, Keepalived: ah})
	l.N1.Spawn("watch", "setpriv", "--reuid=nobody", "--no-new-privs", "nomad-vip", "watch", "-nomad-address=", "-consul-address=")
	l.N1.Spawn("keepalived", "unshare", "--pid", "--mount", "--ipc", "--fork", "sh", "-c",
		"mount -t tmpfs tmpfs /run && mount -t proc proc /proc && exec keepalived --dont-fork --log-console --no-syslog --vrrp")
	awaitHeld(l, l.N1, "web", "held")
	l.N1.Signal(lab.Keepalived, syscall.SIGSTOP)
	l.N1.Signal(lab.Keepalived, syscall.SIGKILL)
	awaitHeld(l, l.N1, "web", "orphaned")
	l.Must(lab.Equal(l.N1.Try("nomad-vip check web"), lab.Result{Stdout: "web: orphaned\n", Code: 2}))
	l.Must(lab.Equal(l.N1.Try("nomad-vip check -require-keepalived=false web"), lab.Result{Stdout: "web: held\n"}))
}

func TestAgentStartsWithoutKeepalivedsConfig(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, NoConsul: true, NoKeepalived: true, NoWatcher: true, Keepalived: lab.Instance("web", 51, "{{ vip }}")})
	l.N1.AwaitNode("naming the placeholder", func(n *nomad.Node) error {
		return lab.Contains(n.Drivers["vip"].HealthDescription, lab.KeepalivedConf+":", "placeholder")
	})
	l.N1.Write(lab.KeepalivedConf, l.File("examples/keepalived/keepalived.conf"))
	l.N1.StartKeepalived()
	l.N1.AwaitAttribute("vip.web.held", "true")
}
