package vip

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// dumpTries is how often a torn dump is repeated before the read counts as failed.
	dumpTries = 5
	// oneBatch addresses fit in the first part of a dump, and a tear falls between parts.
	oneBatch = 24
)

// readHost reads every link and address. It needs no privilege.
func readHost(wantVRRP bool) (host, error) {
	h := host{links: map[int]link{}, addresses: map[netip.Addr][]address{}}
	// keepalived comes first. One that is starting removes its predecessor's
	// addresses before it opens its sockets, so in this order it never vouches
	// for them.
	if wantVRRP {
		var err error
		if h.vrrp, err = readVRRP(); err != nil {
			return host{}, err
		}
	}
	addrs, err := confirmed(listAddresses)
	if err != nil {
		return host{}, fmt.Errorf("listing addresses: %w", err)
	}
	links, err := whole(netlink.LinkList)
	if err != nil {
		return host{}, fmt.Errorf("listing links: %w", err)
	}
	for _, l := range links {
		h.links[l.Attrs().Index] = toLink(l)
	}
	for _, a := range addrs {
		// A link can go between the dumps, and its addresses with it.
		if _, ok := h.links[a.link]; ok {
			h.addresses[a.ip] = append(h.addresses[a.ip], a)
		}
	}
	return h, nil
}

// listAddresses asks for each family by itself. In a dump of all families the
// kernel forgets a tear that cut off the end of one.
func listAddresses() ([]address, error) {
	var all []address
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

// whole repeats a dump that a concurrent change tore, since such a dump can
// lack an entry that nobody touched.
func whole[T any](dump func() ([]T, error)) ([]T, error) {
	for try := 1; ; try++ {
		entries, err := dump()
		if try == dumpTries || !errors.Is(err, netlink.ErrDumpInterrupted) {
			return entries, err
		}
	}
}

// confirmed is whole for addresses, whose tears the kernel can miss: it counts a
// change only after making it. The entry whose removal tore one dump is not in
// the next, so two in a row that agree are whole.
func confirmed[T comparable](dump func() ([]T, error)) ([]T, error) {
	var last []T
	for range dumpTries {
		entries, err := whole(dump)
		if err != nil || len(entries) <= oneBatch || slices.Equal(entries, last) {
			return entries, err
		}
		last = entries
	}
	return nil, netlink.ErrDumpInterrupted
}

func toAddress(a netlink.Addr) address {
	ip := toAddr(a.IP)
	return address{
		ip:     ip,
		link:   a.LinkIndex,
		global: a.Scope == unix.RT_SCOPE_UNIVERSE && ip.IsGlobalUnicast(),
		// On IPv4 the same bit means "secondary".
		temporary: ip.Is6() && a.Flags&unix.IFA_F_TEMPORARY != 0,
		tentative: a.Flags&unix.IFA_F_TENTATIVE != 0,
		dadFailed: a.Flags&unix.IFA_F_DADFAILED != 0,
	}
}

func toLink(l netlink.Link) link {
	attrs := l.Attrs()
	out := link{
		name:     attrs.Name,
		up:       attrs.RawFlags&unix.IFF_UP != 0,
		carrier:  attrs.RawFlags&unix.IFF_LOWER_UP != 0,
		loopback: attrs.RawFlags&unix.IFF_LOOPBACK != 0,
		master:   attrs.MasterIndex,
	}
	// A veth's "parent" is its peer, and an index from another namespace means
	// nothing in this one.
	if l.Type() != "veth" && attrs.NetNsID < 0 {
		out.parent = attrs.ParentIndex
	}
	return out
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// subscription carries the kernel's events. When its receive buffer overflows
// a channel closes, and only a new subscription helps.
type subscription struct {
	addresses chan netlink.AddrUpdate
	links     chan netlink.LinkUpdate
	done      chan struct{}
}

func subscribe() (*subscription, error) {
	s := &subscription{done: make(chan struct{})}
	addresses := make(chan netlink.AddrUpdate, 1024)
	if err := netlink.AddrSubscribe(addresses, s.done); err != nil {
		s.close()
		return nil, fmt.Errorf("subscribing to address events: %w", err)
	}
	s.addresses = addresses
	links := make(chan netlink.LinkUpdate, 64)
	if err := netlink.LinkSubscribe(links, s.done); err != nil {
		s.close()
		return nil, fmt.Errorf("subscribing to link events: %w", err)
	}
	s.links = links
	return s, nil
}

// close returns once the library's goroutines, which block on sending, have ended.
func (s *subscription) close() {
	close(s.done)
	drain(s.addresses)
	drain(s.links)
}

func drain[T any](events chan T) {
	for open := events != nil; open; {
		_, open = <-events
	}
}
