//go:build e2e

package kernel

import (
	"errors"
	"net"
	"net/netip"
	"runtime"
	"testing"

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
