//go:build e2e

package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// No systemd runs in the lab: it checks the unit, and setpriv stands in for its
// user and capabilities.
func TestUnitPublishesWithConsulAloneAndTheWatchSeesIt(t *testing.T) {
	l := start(t, lab.Config{Clients: 3, NoNomad: true})
	const unit, group = "examples/systemd/nomad-vip.service", "61001"
	l.Must(lab.Equal(l.N1.Sh("systemd-analyze verify "+lab.Repo+"/"+unit+" 2>&1"), ""))
	l.N1.Sh("systemd-analyze security --offline=true --threshold=20 " + lab.Repo + "/" + unit)
	execStart := regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(l.File(unit))[1]
	startUnit := func(h *lab.Host, flags string) {
		h.Spawn("unit", "setpriv", "--reuid=61000", "--regid=61000", "--groups="+group, "--bounding-set=-all", "--no-new-privs",
			"env", "NOMAD_VIP_FLAGS="+flags, "sh", "-c", "exec "+execStart)
	}
	reader := l.Servers[0]
	reader.Spawn("watch", "sh", "-c", "cd "+lab.Repo+"\n"+operationsSteps(l, "Reading the holder key"))
	awaitHandler := func(line string) {
		l.Await("the watch to print "+line, func() error {
			lines := strings.Split(strings.TrimSpace(reader.Log("watch")), "\n")
			return lab.Equal(lines[len(lines)-1], line)
		})
	}
	awaitHandler("no holder")

	// The manual's two ways round a config that only root may read.
	for _, h := range l.Clients {
		h.Sh("chmod 600 " + lab.KeepalivedConf)
	}
	named := regexp.MustCompile(`NOMAD_VIP_FLAGS=(-vip .*)`).FindStringSubmatch(l.File("docs/operations.md"))[1]
	startUnit(l.N2, named)
	startUnit(l.Clients[2], named)
	startUnit(l.N1, "")
	l.Await("the cause in the log", func() error { return lab.Contains(l.N1.Log("unit"), lab.KeepalivedConf, "permission denied") })
	l.N1.Sh("chgrp " + group + " " + lab.KeepalivedConf + " && chmod 640 " + lab.KeepalivedConf)
	awaitHandler("holder: n1")

	l.MoveVIP(l.N2)
	awaitHandler("holder: n2")
	l.MoveVIP(l.Clients[2])
	awaitHandler("holder: n3")
	l.N1.SetFault("web", true)
	l.N2.SetFault("web", true)
	l.Clients[2].End(lab.Keepalived, syscall.SIGKILL)
	awaitHandler("no holder")
	l.Must(lab.Equal(l.Clients[2].Has(lab.VIP), true))
}
