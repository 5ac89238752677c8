package kernel

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Connection is a TCP connection as its client sees it.
type Connection struct{ Client, Server netip.AddrPort }

// Connections returns those to some addresses, as far as it can. This host is the server of those in served, and the
// client of those in made. Either end may be behind its NAT, as a task in bridge mode is, and then only conntrack has it.
func Connections(addresses []netip.Addr) (served, made []Connection, err error) {
	add := func(list *[]Connection, client net.IP, clientPort uint16, server net.IP, serverPort uint16) {
		if slices.Contains(addresses, ToAddr(server)) {
			*list = append(*list, Connection{netip.AddrPortFrom(ToAddr(client), clientPort), netip.AddrPortFrom(ToAddr(server), serverPort)})
		}
	}
	// An IPv6 socket may have an IPv4 connection.
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, socketsErr := netlink.SocketDiagTCP(family)
		for _, s := range sockets {
			if id := s.ID; s.State != netlink.TCP_LISTEN && s.State != netlink.TCP_TIME_WAIT {
				add(&served, id.Destination, id.DestinationPort, id.Source, id.SourcePort)
				add(&made, id.Source, id.SourcePort, id.Destination, id.DestinationPort)
			}
		}
		flows, flowsErr := trackedFlows(family)
		for _, flow := range flows {
			switch f := flow.Forward; {
			case !isOpen(flow):
			case !f.DstIP.Equal(flow.Reverse.SrcIP):
				add(&served, f.SrcIP, f.SrcPort, f.DstIP, f.DstPort)
			case !f.SrcIP.Equal(flow.Reverse.DstIP):
				add(&made, f.SrcIP, f.SrcPort, f.DstIP, f.DstPort)
			}
		}
		err = errors.Join(err, socketsErr, flowsErr)
	}
	return served, made, err
}

// trackedFlows does not ask a kernel that tracks none, since that would load conntrack's modules.
func trackedFlows(family uint8) ([]*netlink.ConntrackFlow, error) {
	if count, err := os.ReadFile("/proc/sys/net/netfilter/nf_conntrack_count"); err != nil || bytes.Equal(count, []byte("0\n")) {
		return nil, nil
	}
	return netlink.ConntrackTableList(netlink.ConntrackTable, netlink.InetFamily(family))
}

// isOpen reports whether a flow is TCP, and its two ends have not agreed to close it.
func isOpen(flow *netlink.ConntrackFlow) bool {
	const timeWait = 7 // TCP_CONNTRACK_TIME_WAIT
	tcp, known := flow.ProtoInfo.(*netlink.ProtoInfoTCP)
	return flow.Forward.Protocol == unix.IPPROTO_TCP && (!known || tcp.State != timeWait)
}
