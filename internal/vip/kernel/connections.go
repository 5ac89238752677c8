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

func toConnection(client net.IP, clientPort uint16, server net.IP, serverPort uint16) Connection {
	return Connection{netip.AddrPortFrom(ToAddr(client), clientPort), netip.AddrPortFrom(ToAddr(server), serverPort)}
}

// Traffic is this host's part in the TCP connections to some addresses.
type Traffic struct {
	// This host is the server of those in Served, and the client of those in Made. Either end
	// may be behind its NAT, as a task in bridge mode is, and then only conntrack has it.
	Served, Made []Connection
	// Sockets are bound to one of the addresses. They include those that have closed and linger, but no listener.
	Sockets []Socket
}

// ListTraffic returns as much as it can, also with an error.
func ListTraffic(addresses []netip.Addr) (t Traffic, err error) {
	add := func(list *[]Connection, c Connection) {
		if slices.Contains(addresses, c.Server.Addr()) {
			*list = append(*list, c)
		}
	}
	// An IPv6 socket may have an IPv4 connection.
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, socketsErr := netlink.SocketDiagTCP(family)
		for _, listed := range sockets {
			s := toSocket(listed)
			if listed.State != netlink.TCP_LISTEN && slices.Contains(addresses, s.Server.Addr()) {
				t.Sockets = append(t.Sockets, s)
			}
			if listed.State != netlink.TCP_LISTEN && listed.State != netlink.TCP_TIME_WAIT {
				add(&t.Served, s.Connection)
				add(&t.Made, Connection{Client: s.Server, Server: s.Client})
			}
		}
		flows, flowsErr := trackedFlows(family)
		for _, flow := range flows {
			switch f := flow.Forward; {
			case !isOpen(flow):
			case !f.DstIP.Equal(flow.Reverse.SrcIP):
				add(&t.Served, toConnection(f.SrcIP, f.SrcPort, f.DstIP, f.DstPort))
			case !f.SrcIP.Equal(flow.Reverse.DstIP):
				add(&t.Made, toConnection(f.SrcIP, f.SrcPort, f.DstIP, f.DstPort))
			}
		}
		err = errors.Join(err, socketsErr, flowsErr)
	}
	return t, err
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
