//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestCoreDeviceJobFollows(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, Client: lab.File(t, "examples/nomad/client-device.hcl")})
	l.Run("follow-device")
	for move, h := range []*lab.Host{l.N1, l.N2, l.N1} {
		l.MoveVIP(h)
		l.AwaitServing(devicePort, h)
		l.AwaitRunning("web-device", h)
		l.MustCount("web-device", move+1)
	}
	environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", l.N1.PID(`^/bin/busybox httpd`)))
	l.Must(cmp.Or(err, lab.Contains(string(environment), "VIP_WEB_ADDRESS="+lab.VIP+"\x00")))
}

func TestCoreMetaJobFollowsWithNoPlugin(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true, Client: "client { enabled = true }"})
	l.N2.Sh("nomad node meta apply vip.held=true vip.gone.held=true vip.owner=ops") // as an earlier watcher and a user left it
	l.ApplyPolicy("nomad-vip-meta", l.File("jobs/node-meta.policy.hcl"))
	l.RunWatcher("consul_address=", "require_plugin=false", `flags=["-node-meta", "-vip=web=192.0.2.100", "-require-keepalived"]`)
	l.N2.AwaitNode("with its stale meta corrected", func(n *nomad.Node) error {
		return lab.Equal([3]string{n.Meta["vip.held"], n.Meta["vip.gone.held"], n.Meta["vip.owner"]}, [3]string{"false", "", "ops"})
	})
	l.Run("follow-meta")
	for move, h := range []*lab.Host{l.N1, l.N2} {
		l.MoveVIP(h)
		l.AwaitServing(metaPort, h)
		l.AwaitRunning("web-meta", h)
		l.MustCount("web-meta", move+1)
	}
	l.Must(lab.Equal(len(l.N1.PIDs(lab.Plugin)), 0))
}
