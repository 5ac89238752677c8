//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestNeighboursLearnTheWinnerOfASplitBrain(t *testing.T) {
	// The winner's second announcement, 5 s after it became master, would hide a silent loser.
	conf := lab.File(t, "examples/keepalived/keepalived.conf") + "global_defs {\nvrrp_garp_master_delay 0\n}\n"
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
}
