package kernel

import (
	"encoding/binary"
	"errors"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Socket is one TCP socket of this host. A later one with the same addresses and ports is another.
type Socket struct {
	// Connection has this host as its server.
	Connection
	family uint8
	link   uint32
	cookie [2]uint32
}

func toSocket(s *netlink.Socket) Socket {
	id := s.ID
	return Socket{toConnection(id.Destination, id.DestinationPort, id.Source, id.SourcePort), s.Family, id.Interface, id.Cookie}
}

// Destroy aborts those of the sockets that still exist, as `ss -K` does. Their programs get ECONNABORTED.
// The netlink library's own call knows neither IPv6 nor cookies.
func Destroy(sockets []Socket) error {
	conn, err := nl.Subscribe(unix.NETLINK_INET_DIAG)
	if err != nil {
		return err
	}
	defer conn.Close()
	shared := map[int]*nl.SocketHandle{unix.NETLINK_INET_DIAG: {Socket: conn}}
	for _, s := range sockets {
		request := nl.NewNetlinkRequest(nl.SOCK_DESTROY, unix.NLM_F_ACK)
		request.Sockets = shared
		request.AddRawData(s.request())
		if _, err := request.Execute(unix.NETLINK_INET_DIAG, 0); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// request returns the kernel's struct inet_diag_req_v2.
func (s Socket) request() []byte {
	b := make([]byte, 56)
	b[0], b[1] = s.family, unix.IPPROTO_TCP
	binary.BigEndian.PutUint16(b[8:], s.Server.Port())
	binary.BigEndian.PutUint16(b[10:], s.Client.Port())
	local, remote := s.Server.Addr().As16(), s.Client.Addr().As16()
	skip := 0
	if s.family == unix.AF_INET {
		skip = 12
	}
	copy(b[12:], local[skip:])
	copy(b[28:], remote[skip:])
	binary.NativeEndian.PutUint32(b[44:], s.link)
	binary.NativeEndian.PutUint32(b[48:], s.cookie[0])
	binary.NativeEndian.PutUint32(b[52:], s.cookie[1])
	return b
}
