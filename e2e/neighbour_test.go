//go:build e2e

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestNeighboursLearnTheWinnerOfASplitBrain(t *testing.T) {
	// The winner's later announcements would hide a silent loser.
	conf := lab.File(t, "examples/keepalived/keepalived.conf") + "global_defs {\nvrrp_garp_master_delay 0\nvrrp_garp_master_refresh 0\n}\n"
	l := start(t, lab.Config{NoNomad: true, NoConsul: true, Keepalived: conf})
	// Nothing is sent to the VIP, so only an announcement changes this entry.
	l.Switch.Sh("ip neighbour replace " + lab.VIP + " dev br0 lladdr 02:00:00:00:00:00 nud stale")
	awaitLearnt := func(h *lab.Host) {
		_, link, _ := strings.Cut(h.Sh("ip link show eth0"), "link/ether ")
		mac := strings.Fields(link)[0]
		l.Await("the switch to learn "+h.Name, func() error { return lab.Contains(l.Switch.Sh("ip neighbour show "+lab.VIP), mac) })
	}

	l.N2.CutVRRP()
	awaitLearnt(l.N2)
	l.N2.Heal()
	l.AwaitHolder(l.N1)
	awaitLearnt(l.N1)

	// A loser that dies sends no last advert.
	for _, h := range l.Clients {
		h.Write(lab.KeepalivedConf, strings.Replace(conf, "vrrp_garp_master_refresh 0", "", 1))
		h.End(lab.Keepalived, syscall.SIGTERM)
	}
	l.N1.StartKeepalived()
	l.AwaitHolder(l.N1)
	l.N2.CutVRRP()
	l.N2.StartKeepalived()
	awaitLearnt(l.N2)
	l.N2.PowerOff()
	awaitLearnt(l.N1)
}
