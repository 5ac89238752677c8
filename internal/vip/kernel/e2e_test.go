//go:build e2e

package kernel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A secondary address is the last in its link's list, where a tear cuts it off.
func TestChurnHidesNoAddressFromARead(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	runtime.LockOSThread() // the thread, and its namespace, end with the test
	must(unix.Unshare(unix.CLONE_NEWNET))
	kernel, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	must(err)
	defer kernel.Close()
	link := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0"}}
	must(kernel.LinkAdd(link))
	addr := func(bits int, ip ...byte) *netlink.Addr {
		return &netlink.Addr{IPNet: &net.IPNet{IP: ip, Mask: net.CIDRMask(bits, 32)}}
	}
	must(kernel.AddrAdd(link, addr(24, 192, 0, 2, 1)))
	must(kernel.AddrAdd(link, addr(24, 192, 0, 2, 100)))

	churned := make(chan error, 1)
	go func() {
		var err error
		for range 200 {
			for _, change := range []func(netlink.Link, *netlink.Addr) error{kernel.AddrAdd, kernel.AddrDel} {
				for i := range byte(100) {
					err = errors.Join(err, change(link, addr(32, 198, 18, 0, i)))
				}
			}
		}
		churned <- err
	}()
	for last := false; !last; {
		last = len(churned) > 0
		h, err := Read(false)
		if errors.Is(err, netlink.ErrDumpInterrupted) && !last {
			continue
		}
		must(err)
		if len(h.Addresses[netip.MustParseAddr("192.0.2.100")]) != 1 {
			t.Error("a read lacks the address that nobody touched")
			break
		}
	}
	must(<-churned)
}

func TestAnnounceCorrectsANeighboursCache(t *testing.T) {
	sh := func(script string) string {
		t.Helper()
		out, err := exec.Command("sh", "-ec", script).CombinedOutput()
		if err != nil {
			t.Fatal(err, string(out))
		}
		return string(out)
	}
	runtime.LockOSThread()
	neighbour := exec.Command("sleep", "60")
	neighbour.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if err := errors.Join(unix.Unshare(unix.CLONE_NEWNET), neighbour.Start()); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = neighbour.Process.Kill(), neighbour.Wait() }()
	const mac = "02:00:00:00:00:01"
	there := fmt.Sprint("nsenter -n -t ", neighbour.Process.Pid, " ip ")
	sh(fmt.Sprint("ip link add eth0 address ", mac, " up type veth peer name eth0 netns ", neighbour.Process.Pid))
	sh(there + "link set eth0 up")
	for vip, own := range map[string]string{"192.0.2.100": "192.0.2.1/24", "2001:db8::100": "2001:db8::1/64"} {
		sh("ip addr add " + vip + " dev eth0 nodad; " + there + "addr add " + own + " dev eth0 nodad; " + there + "neigh add " + vip + " dev eth0 lladdr 02:00:00:00:00:02 nud stale")
		for giveUp := time.Now().Add(30 * time.Second); !strings.Contains(sh(there+"neigh show "+vip), mac); time.Sleep(10 * time.Millisecond) {
			if err := Announce([]netip.Addr{netip.MustParseAddr(vip)}); time.Now().After(giveUp) {
				t.Fatalf("the neighbour has not heard of %s: %v", vip, err)
			}
		}
	}
}
