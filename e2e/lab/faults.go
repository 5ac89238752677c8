package lab

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// Instance returns keepalived config like the example's, for another VIP or
// with more lines in the vrrp_instance.
func Instance(name string, routerID int, address string, more ...string) string {
	return fmt.Sprintf(`
track_file %[1]s_maintenance {
    file /run/%[1]s.maintenance
}
vrrp_instance %[1]s {
    interface eth0
    virtual_router_id %[2]d
    @n1 priority 150
    @n2 priority 125
    state BACKUP
    nopreempt
    %[4]s
    virtual_ipaddress {
        %[3]s
    }
    track_file {
        %[1]s_maintenance weight 0
    }
}
`, name, routerID, address, strings.Join(more, "\n    "))
}

// KeepalivedConf is where a host's keepalived reads its config.
const KeepalivedConf = "/etc/keepalived/keepalived.conf"

// StartKeepalived returns once keepalived has read its config.
func (h *Host) StartKeepalived() {
	h.lab.t.Helper()
	h.lab.Note(h.Name + ": start keepalived")
	// It writes the word in lower case when it starts in FAULT state.
	states := func() int { return strings.Count(strings.ToLower(h.Log("keepalived")), "entering ") }
	before := states()
	h.Sh("rm -f /run/keepalived.pid /run/vrrp.pid")
	h.Spawn("keepalived", "keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp")
	h.lab.Await("keepalived on "+h.Name, func() error { return Equal(states() > before, true) })
}

// ReloadKeepalived makes keepalived read its config again.
func (h *Host) ReloadKeepalived() {
	h.lab.Note(h.Name + ": reload keepalived")
	h.Sh("kill -HUP $(cat /run/keepalived.pid)")
}

// SetFault puts a vrrp_instance in FAULT state on the host, or takes it out.
func (h *Host) SetFault(instance string, fault bool) {
	h.lab.t.Helper()
	h.lab.Note(fmt.Sprintf("%s: fault %s: %t", h.Name, instance, fault))
	value := map[bool]string{true: "1", false: "0"}[fault]
	// Truncated, the file would read as 0 for a moment.
	file, err := os.OpenFile(h.Path("/run/"+instance+".maintenance"), os.O_WRONLY|os.O_CREATE, 0o644)
	h.lab.Must(err)
	_, err = file.WriteString(value)
	h.lab.Must(err)
	h.lab.Must(file.Close())
}

// MoveVIP makes keepalived move the VIP to h, and returns when it has.
func (l *Lab) MoveVIP(h *Host) {
	l.t.Helper()
	l.Move("web", VIP, h)
}

// Move is MoveVIP for any vrrp_instance. With nil it leaves every host in FAULT.
func (l *Lab) Move(instance, ip string, to *Host) {
	l.t.Helper()
	for _, h := range l.Clients {
		if h.On() {
			h.SetFault(instance, h != to)
		}
	}
	l.awaitAddress(ip, to)
	for _, h := range l.Clients {
		if h.On() && to != nil {
			h.SetFault(instance, false)
		}
	}
}

// PowerOff ends the host with no word to the others. Its disk remains.
func (h *Host) PowerOff() {
	h.lab.t.Helper()
	h.lab.Note(h.Name + ": power off")
	// Its link goes first, or the kernel would close its connections politely.
	h.lab.Switch.Sh("ip link set " + h.Name + " nomaster")
	h.Signal(Program("."), syscall.SIGSTOP)
	h.lab.Switch.Sh("ip link del " + h.Name)
	h.halt()
}

// PowerOn boots a host that is off, and starts its agents and keepalived.
func (h *Host) PowerOn() {
	h.lab.t.Helper()
	h.lab.Note(h.Name + ": power on")
	h.boot()
	h.plugIn()
	h.startAgents()
	if h.isClient() && !h.lab.config.NoKeepalived {
		h.StartKeepalived()
	}
}

// SetCarrier pulls the host's cable, or puts it back.
func (h *Host) SetCarrier(up bool) {
	h.lab.t.Helper()
	h.lab.Note(fmt.Sprintf("%s: carrier: %t", h.Name, up))
	h.lab.Switch.Sh("ip link set " + h.Name + map[bool]string{true: " up", false: " down"}[up])
}

// CutVRRP drops VRRP to and from the host, so that two hosts hold the VIP.
func (h *Host) CutVRRP() { h.Drop("meta l4proto 112") }

// Drop drops the host's packets on eth0 that an nftables expression matches, both ways.
func (h *Host) Drop(match string) {
	h.lab.t.Helper()
	h.lab.Note(fmt.Sprintf("%s: drop %s", h.Name, match))
	h.Sh(fmt.Sprintf(`nft -f - <<END
table inet fault {
	chain in { type filter hook input priority 0; iifname eth0 %s drop; }
	chain out { type filter hook output priority 0; oifname eth0 %[1]s drop; }
}
END`, match))
}

// Heal undoes Drop and CutVRRP.
func (h *Host) Heal() {
	h.lab.t.Helper()
	h.lab.Note(h.Name + ": heal")
	h.Sh("nft delete table inet fault")
}

// Erase empties a directory on the host's disk, whether or not it is on.
func (h *Host) Erase(dir string) {
	h.lab.t.Helper()
	h.lab.Note(h.Name + ": erase " + dir)
	entries, err := os.ReadDir(h.dir + dir)
	h.lab.Must(err)
	for _, entry := range entries {
		h.lab.Must(os.RemoveAll(h.dir + dir + "/" + entry.Name()))
	}
}
