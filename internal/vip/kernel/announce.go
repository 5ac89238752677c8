package kernel

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
)

var everyone = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// Announce tells the neighbours that these addresses are on this host, by a gratuitous ARP
// request or an unsolicited neighbour advertisement. It skips one that the host does not have.
func Announce(addresses []netip.Addr) error {
	links, err := net.Interfaces()
	for _, link := range links {
		if len(link.HardwareAddr) == 0 {
			continue
		}
		assigned, listErr := link.Addrs()
		err = errors.Join(err, listErr)
		for _, a := range assigned {
			prefix, _ := netip.ParsePrefix(a.String()) // an invalid one matches nothing
			switch ip := prefix.Addr(); {
			case !slices.Contains(addresses, ip):
			case ip.Is4():
				err = errors.Join(err, announce4(&link, ip))
			default:
				err = errors.Join(err, announce6(&link, ip))
			}
		}
	}
	return err
}

func announce4(link *net.Interface, ip netip.Addr) error {
	packet, err := arp.NewPacket(arp.OperationRequest, link.HardwareAddr, ip, everyone, ip)
	if err != nil {
		return err
	}
	conn, err := arp.Dial(link)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.WriteTo(packet, everyone)
}

func announce6(link *net.Interface, ip netip.Addr) error {
	conn, _, err := ndp.Listen(link, ndp.Addr(ip.String()))
	if err != nil {
		return err
	}
	defer conn.Close()
	// Without the router flag, neighbours drop their routes through the address.
	forwarding, _ := os.ReadFile("/proc/sys/net/ipv6/conf/" + link.Name + "/forwarding") // unreadable counts as off
	return conn.WriteTo(&ndp.NeighborAdvertisement{
		Router: bytes.HasPrefix(forwarding, []byte("1")), Override: true, TargetAddress: ip,
		Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: link.HardwareAddr}},
	}, nil, netip.IPv6LinkLocalAllNodes())
}
