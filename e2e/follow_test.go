//go:build e2e

package e2e

import (
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestCoreJobsFollowThereAndBack(t *testing.T) {
	l := start(t, lab.Config{})
	agents := [2]int{l.N1.PID(lab.NomadAgent), l.N2.PID(lab.NomadAgent)}
	l.N1.AwaitAttribute("vip.held", "true")
	l.Run("follow", "follow-system", "backup-only")
	l.Submit(idler(l, "bystander", "affinity {\nattribute = \"${attr.vip.held}\"\nvalue = \"true\"\n}", constraint("${node.unique.name}", "=", "n1"), ""))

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
