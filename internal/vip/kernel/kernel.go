// Package kernel reads this host's links, addresses and VRRP sockets, and tells
// when they change. That needs no privilege. Asking or telling the neighbours, and deleting an address, need root.
package kernel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// dumpTries is how often a torn dump is repeated before the read counts as failed.
	dumpTries = 5
	// oneBatch addresses fit in the first part of a dump, and a tear falls between parts.
	oneBatch = 24
)

// Host is one full read of the kernel.
type Host struct {
	Links     map[int]Link
	Addresses map[netip.Addr][]Address // one IP can exist several times
	// VRRP is what ReadVRRP returned, if it was asked.
	VRRP string
}

// Link is a network interface.
type Link struct {
	Name                  string
	OtherNames            []string
	Up, Carrier, Loopback bool
	Parent, Master        int  // the links below and above it, or 0
	VMAC                  int  // the router id in its MAC address if that is a VRRP virtual MAC, or 0
	VMACIs6               bool // that MAC is an IPv6 instance's
}

// Called reports whether name is one of the link's names.
func (l Link) Called(name string) bool { return l.Name == name || slices.Contains(l.OtherNames, name) }

// Address is one copy of an IP address.
type Address struct {
	IP                                      netip.Addr
	Bits, Link                              int
	Global, Temporary, Tentative, DADFailed bool
}

// Prefix returns the address with its prefix length.
func (a Address) Prefix() netip.Prefix { return netip.PrefixFrom(a.IP, a.Bits) }

// Read reads every link and address.
func Read(wantVRRP bool) (Host, error) {
	h := Host{Links: map[int]Link{}, Addresses: map[netip.Addr][]Address{}}
	// keepalived comes first. One that is starting removes its predecessor's
	// addresses before it opens its sockets, so in this order it never vouches
	// for them.
	if wantVRRP {
		var err error
		if h.VRRP, err = ReadVRRP(); err != nil {
			return Host{}, err
		}
	}
	addrs, err := confirmed(listAddresses)
	if err != nil {
		return Host{}, fmt.Errorf("listing addresses: %w", err)
	}
	links, err := retryInterruptedDump(netlink.LinkList)
	if err != nil {
		return Host{}, fmt.Errorf("listing links: %w", err)
	}
	for _, l := range links {
		h.Links[l.Attrs().Index] = toLink(l)
	}
	for _, a := range addrs {
		// A link can go between the dumps, and its addresses with it.
		if _, ok := h.Links[a.Link]; ok {
			h.Addresses[a.IP] = append(h.Addresses[a.IP], a)
		}
	}
	return h, nil
}

// listAddresses asks for each family by itself. In a dump of all families the
// kernel forgets a tear that cut off the end of one.
func listAddresses() ([]Address, error) {
	var all []Address
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		addrs, err := netlink.AddrList(nil, family)
		if err != nil {
			return nil, err
		}
		for _, a := range addrs {
			if a.IPNet != nil {
				all = append(all, toAddress(a))
			}
		}
	}
	return all, nil
}

// retryInterruptedDump repeats a dump that a concurrent change tore, since such a dump can
// lack an entry that nobody touched.
func retryInterruptedDump[T any](dump func() ([]T, error)) ([]T, error) {
	for try := 1; ; try++ {
		entries, err := dump()
		if try == dumpTries || !errors.Is(err, netlink.ErrDumpInterrupted) {
			return entries, err
		}
	}
}

// confirmed is retryInterruptedDump for addresses, whose tears the kernel can miss: it counts a
// change only after making it. The entry whose removal tore one dump is not in
// the next, so two in a row that agree are whole.
func confirmed[T comparable](dump func() ([]T, error)) ([]T, error) {
	var last []T
	for range dumpTries {
		entries, err := retryInterruptedDump(dump)
		if err != nil || len(entries) <= oneBatch || slices.Equal(entries, last) {
			return entries, err
		}
		last = entries
	}
	return nil, netlink.ErrDumpInterrupted
}

func toAddress(a netlink.Addr) Address {
	ip := ToAddr(a.IP)
	bits, _ := a.Mask.Size()
	return Address{
		IP:     ip,
		Bits:   bits,
		Link:   a.LinkIndex,
		Global: a.Scope == unix.RT_SCOPE_UNIVERSE && ip.IsGlobalUnicast(),
		// On IPv4 the same bit means "secondary".
		Temporary: ip.Is6() && a.Flags&unix.IFA_F_TEMPORARY != 0,
		Tentative: a.Flags&unix.IFA_F_TENTATIVE != 0,
		DADFailed: a.Flags&unix.IFA_F_DADFAILED != 0,
	}
}

// Delete takes an address off its link. One that has gone already, as a secondary does with its primary, is no error.
func Delete(a Address) error {
	prefix := &net.IPNet{IP: a.IP.AsSlice(), Mask: net.CIDRMask(a.Bits, a.IP.BitLen())}
	err := netlink.AddrDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: a.Link}}, &netlink.Addr{IPNet: prefix})
	if errors.Is(err, unix.EADDRNOTAVAIL) {
		return nil
	}
	return err
}

func toLink(l netlink.Link) Link {
	attrs := l.Attrs()
	out := Link{
		Name:       attrs.Name,
		OtherNames: attrs.AltNames,
		Up:         attrs.RawFlags&unix.IFF_UP != 0,
		Carrier:    attrs.RawFlags&unix.IFF_LOWER_UP != 0,
		Loopback:   attrs.RawFlags&unix.IFF_LOOPBACK != 0,
		Master:     attrs.MasterIndex,
	}
	// RFC 5798: 00:00:5e:00:01:ID for IPv4, and 00:00:5e:00:02:ID for IPv6.
	if mac := attrs.HardwareAddr; len(mac) == 6 && string(mac[:4]) == "\x00\x00\x5e\x00" && (mac[4] == 1 || mac[4] == 2) {
		out.VMAC, out.VMACIs6 = int(mac[5]), mac[4] == 2
	}
	// A veth's "parent" is its peer, and an index from another namespace means
	// nothing in this one.
	if l.Type() != "veth" && attrs.NetNsID < 0 {
		out.Parent = attrs.ParentIndex
	}
	return out
}

// ToAddr converts an address of an event.
func ToAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// NetworkNamespace returns the number by which the kernel knows this process's
// network namespace.
func NetworkNamespace() string {
	link, _ := os.Readlink("/proc/self/ns/net")
	return strings.Trim(link, "net:[]")
}
