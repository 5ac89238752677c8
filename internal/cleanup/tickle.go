package cleanup

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/soypat/lneto"
	"github.com/soypat/lneto/ipv4"
	"github.com/soypat/lneto/ipv6"
	"github.com/soypat/lneto/tcp"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// These bound the packets of all VIPs together.
const (
	packetsPerSecond = 25_000
	packetBurst      = 250
)

// pauses come before each round. The later rounds are for packets that were lost, and clients that heard of the move late,
// which after a split brain can be at the next announcement.
var pauses = []time.Duration{0, 300 * time.Millisecond, 2 * time.Second, 4 * time.Second}

// tickle returns an IP packet that makes a connection's client send an acknowledgement, since its sequence number is
// out of the window. The VIP's new holder does not know the connection, and answers that with a valid reset.
//
// Without FIN, this host's conntrack would take the packet for a new connection and change its port,
// and a Linux client would answer only one in half a second.
func tickle(c kernel.Connection) []byte {
	const ipv4Size, ipv6Size, tcpSize, hops = 20, 40, 20, 64
	var packet []byte
	var checksum lneto.CRC791
	// NewFrame fails only on a buffer that is too short.
	if from, to := c.Server.Addr(), c.Client.Addr(); from.Is4() {
		packet = make([]byte, ipv4Size+tcpSize)
		ip, _ := ipv4.NewFrame(packet) // the kernel fills in its checksum
		ip.SetVersionAndIHL(4, ipv4Size/4)
		ip.SetTotalLength(ipv4Size + tcpSize)
		ip.SetTTL(hops)
		ip.SetProtocol(lneto.IPProtoTCP)
		*ip.SourceAddr(), *ip.DestinationAddr() = from.As4(), to.As4()
		ip.CRCWriteTCPPseudo(&checksum)
	} else {
		packet = make([]byte, ipv6Size+tcpSize)
		ip, _ := ipv6.NewFrame(packet)
		ip.SetVersionTrafficAndFlow(6, 0, 0)
		ip.SetPayloadLength(tcpSize)
		ip.SetHopLimit(hops)
		ip.SetNextHeader(lneto.IPProtoTCP)
		*ip.SourceAddr(), *ip.DestinationAddr() = from.As16(), to.As16()
		ip.CRCWritePseudo(&checksum)
	}
	segment, _ := tcp.NewFrame(packet[len(packet)-tcpSize:])
	segment.SetSourcePort(c.Server.Port())
	segment.SetDestinationPort(c.Client.Port())
	segment.SetOffsetAndFlags(tcpSize/4, tcp.FlagACK|tcp.FlagFIN)
	segment.SetCRC(checksum.PayloadSum16(segment.RawData()))
	return packet
}

// tickleAll goes on after a client that it cannot reach, and returns the first such error.
func tickleAll(ctx context.Context, link string, all []kernel.Connection, limiter *rate.Limiter) (first error) {
	s := sender{sockets: map[int]int{}}
	defer s.close()
	if l, err := net.InterfaceByName(link); err == nil {
		s.zone = uint32(l.Index)
	}
	for _, pause := range pauses {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		for _, c := range all {
			if err := limiter.Wait(ctx); err != nil {
				return err
			}
			first = cmp.Or(first, s.send(c))
		}
	}
	return first
}

// sender has a raw socket for each family that it has sent in.
type sender struct {
	sockets map[int]int
	// zone is the link of a client that has a link-local address.
	zone uint32
}

func (s *sender) send(c kernel.Connection) error {
	ip := c.Client.Addr()
	family, to := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: ip.As16(), ZoneId: s.zone})
	if ip.Is4() {
		family, to = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4()}
	}
	if _, open := s.sockets[family]; !open {
		fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_RAW)
		if err != nil {
			return err
		}
		// A packet counts against the socket while its client is being looked up, which for one that has gone takes seconds.
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 8<<20) // without that, the later rounds make up for more
		s.sockets[family] = fd
	}
	return unix.Sendto(s.sockets[family], tickle(c), 0, to)
}

func (s *sender) close() {
	for _, fd := range s.sockets {
		_ = unix.Close(fd)
	}
}
