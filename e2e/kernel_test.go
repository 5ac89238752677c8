//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// startBareWatcher runs a watcher with no privilege and no cluster on n1.
func startBareWatcher(t *testing.T, vips ...string) *lab.Lab {
	l := start(t, lab.Config{NoNomad: true, NoConsul: true, NoKeepalived: true})
	args := []string{"setpriv", "--reuid=nobody", "--no-new-privs", "nomad-vip", "watch", "-nomad-address=", "-consul-address=", "-log-level=debug"}
	for _, spec := range vips {
		args = append(args, "-vip="+spec)
	}
	l.N1.Spawn("watch", args...)
	l.N1.AwaitWatcher()
	return l
}

func TestWhatCountsAsHeld(t *testing.T) {
	l := startBareWatcher(t, "any=192.0.2.100", "eth=192.0.2.101@eth0", "six=2001:db8::100", "taken=2001:db8::22")
	l.N1.Sh("ip link add v0 type veth peer name v1 && ip link add link eth0 name stacked up type macvlan")
	for _, step := range []struct{ command, vip, reason string }{
		{"ip addr add 192.0.2.100/32 dev lo", "any", "loopback"},
		{"ip addr add 192.0.2.100/32 dev v0", "any", "link_down"},
		{"ip link set v0 up", "any", "no_carrier"},
		{"ip link set v1 up", "any", "held"},
		{"ip link set v0 down", "any", "link_down"},
		{"ip addr add 192.0.2.100/24 dev eth0 && ip addr add 192.0.2.100/32 dev eth0", "any", "held"},
		{"ip addr del 192.0.2.100/24 dev eth0 && ip link set v0 up && ip addr add 192.0.2.101/32 dev v1", "eth", "other_interface"},
		{"ip link del v0", "any", "held"},
		{"ip addr add 192.0.2.101/32 dev stacked", "eth", "held"},
		{"ip addr add 2001:db8::100/128 dev eth0 preferred_lft 0", "six", "held"},
		{"ip addr add 2001:db8::22/64 dev eth0", "taken", "dad_failed"},
	} {
		l.N1.Sh(step.command)
		awaitHeld(l, l.N1, step.vip, step.reason)
	}
	l.Must(lab.Contains(l.N1.Log("watch"), "vip=six held=false reason=tentative"))
}

// fastInstance is a vrrp_instance that a lone keepalived takes within half a second.
func fastInstance(name, link string, routerID int, addresses string, more ...string) string {
	return fmt.Sprintf("vrrp_instance %s {\ninterface %s\nvirtual_router_id %d\nversion 3\nadvert_int 0.1\n%s\nvirtual_ipaddress {\n%s\n}\n}\n",
		name, link, routerID, strings.Join(more, "\n"), addresses)
}

// watchKeepalived starts keepalived on n1, and a watcher that follows it with the plugin's privileges.
func watchKeepalived(l *lab.Lab, conf string) {
	l.N1.Write(lab.KeepalivedConf, conf)
	l.N1.StartKeepalived()
	l.N1.Spawn("watch", "nomad-vip", "watch", "-nomad-address=", "-consul-address=", "-keepalived-conf="+lab.KeepalivedConf)
	l.N1.AwaitWatcher()
}

func TestWhatCountsAsHeldUnderKeepalived(t *testing.T) {
	l := start(t, lab.Config{NoNomad: true, NoConsul: true, NoKeepalived: true})
	l.N1.Sh("ip link add link eth0 name v10 up type macvlan && ip addr add 192.0.2.100/24 dev eth0")
	names := []string{"lan", "dmz", "mac1", "mac2", "own"}
	var conf string
	for i, name := range names {
		link, address, more := "eth0", "fe80::1/64", ""
		switch name {
		case "dmz":
			link = "v10"
		case "mac1", "mac2":
			more = "use_vmac"
		case "own":
			address = "192.0.2.100"
		}
		l.N1.SetFault(name, true)
		conf += fmt.Sprintf("track_file %[1]s {\nfile /run/%[1]s.maintenance\n}\n", name) +
			fastInstance(name, link, 51+i, address, more, "track_file {\n"+name+" weight 0\n}")
	}
	watchKeepalived(l, conf)
	for _, holder := range names {
		l.N1.SetFault(holder, false)
		awaitHeld(l, l.N1, holder, "held")
		for _, name := range names {
			l.Must(lab.Equal(l.N1.Try("nomad-vip check "+name).Code == 0, name == holder))
		}
		l.N1.SetFault(holder, true)
		awaitHeld(l, l.N1, holder, "absent")
	}
	l.Must(lab.Contains(l.N1.Try("nomad-vip list").Stderr, "has 192.0.2.100/24", "keepalived adds 192.0.2.100/32"))
}

func TestTheHostsOwnCopyIsReportedAndOutlastsAnOrphan(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true, Keepalived: lab.Instance("web", 51, lab.VIP+"/32")})
	l.N1.Sh("ip addr add " + lab.VIP + "/24 dev eth0")
	l.N1.AwaitAttribute("vip.web.other_prefixes", lab.VIP+"/24")
	l.Must(lab.Contains(l.N2.Try("nomad-vip doctor").Stdout, "vip_held_everywhere", lab.VIP+"/24"))
	l.N1.End(lab.Keepalived, syscall.SIGKILL)
	l.Await("only the host's own copy to be left", func() error {
		return lab.Equal(l.N1.Sh("ip -o addr | grep -o '"+lab.VIP+"/[0-9]*' || true"), lab.VIP+"/24\n")
	})
}

func TestChangeLostInAnOverflowIsSeen(t *testing.T) {
	l := startBareWatcher(t, "web="+lab.VIP)
	var storm strings.Builder
	for i := range 4000 {
		fmt.Fprintf(&storm, "addr add 198.18.%d.%d/32 dev eth0\n", i/250, 1+i%250)
	}
	l.N1.Write("/tmp/storm", storm.String()+"addr add "+lab.VIP+"/24 dev eth0\n")
	l.N1.Signal(lab.Watcher, syscall.SIGSTOP)
	l.N1.Sh("ip -batch /tmp/storm")
	l.N1.Signal(lab.Watcher, syscall.SIGCONT)
	awaitHeld(l, l.N1, "web", "held")
	l.Await("the overflow in the log", func() error { return lab.Contains(l.N1.Log("watch"), "overflowed") })

	// Dumps that this churn tears can lack the VIP, which nobody touches.
	l.N1.Sh("sed -n '1,3000s/addr add/addr del/p' /tmp/storm | ip -batch - && ip addr del " + lab.VIP + "/24 dev eth0")
	awaitHeld(l, l.N1, "web", "absent")
	l.Await("two transitions", func() error {
		n, err := l.N1.Metric("nomad_vip_transitions_total")
		return cmp.Or(err, lab.Equal(n, 2))
	})
}

func TestHostAddressesLeaveOutWhatComesAndGoes(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, NoConsul: true, NoWatcher: true})
	const key = "unique.vip.host_addresses"
	l.N1.AwaitAttribute(key, "192.0.2.21,2001:db8::21,"+lab.VIP)
	l.N1.Sh(`set -e
		ip link add docker0 up type bridge && ip addr add 198.18.0.1/24 dev docker0
		for i in $(seq 20); do
			ip link add veth$i up master docker0 type veth peer name guest$i
			ip link set guest$i up && ip addr add 198.18.0.1$i/32 dev guest$i && ip link del veth$i
		done
		echo 2 > /proc/sys/net/ipv6/conf/eth0/use_tempaddr
		ip addr add 2001:db8:1::21/64 dev eth0 mngtmpaddr nodad`)
	l.Must(lab.Contains(l.N1.Sh("ip -6 addr"), "temporary"))
	l.N1.AwaitAttribute(key, "192.0.2.21,2001:db8::21,2001:db8:1::21,"+lab.VIP)
}
