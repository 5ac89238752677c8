package kernel

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"github.com/vishvananda/netlink"

	"github.com/nomadvip/nomad-vip/internal/backoff"
)

// A question that has no answer is asked again after askFirst, doubling up to askMost.
const (
	askFirst = 25 * time.Millisecond
	askMost  = 200 * time.Millisecond
)

// virtualMAC starts the hardware address that all hosts of an instance share with use_vmac.
var virtualMAC = []byte{0, 0, 0x5e, 0}

// prober asks who has an address. hear returns the hardware address that the next packet gives for it, if any.
type prober interface {
	ask() error
	hear() (net.HardwareAddr, error)
	SetReadDeadline(time.Time) error
	Close() error
}

// AwaitOtherHolder returns once another host on a link says that it has a VIP. The question
// changes no neighbour's cache of the VIP. It is about the first address, since they move together.
// higher means that the other host has the higher hardware address.
func AwaitOtherHolder(ctx context.Context, linkName string, addresses []netip.Addr) (higher bool, err error) {
	link, err := askingLink(linkName)
	if err != nil {
		return false, err
	}
	p, err := newProber(link, addresses[0])
	if err != nil {
		return false, err
	}
	defer p.Close()
	for pause := askFirst; ctx.Err() == nil; pause = backoff.Next(pause, askFirst, askMost) {
		for err = errors.Join(p.SetReadDeadline(time.Now().Add(pause)), p.ask()); err == nil; {
			var mac net.HardwareAddr
			if mac, err = p.hear(); mac != nil && isForeign(mac) {
				return bytes.Compare(mac, link.HardwareAddr) > 0, ctx.Err()
			}
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return false, err
		}
	}
	return false, ctx.Err()
}

// isForeign is false for an answer from this host, which may have two links to one network.
func isForeign(mac net.HardwareAddr) bool {
	links, err := net.Interfaces()
	return bytes.HasPrefix(mac, virtualMAC) || err == nil && !slices.ContainsFunc(links, func(l net.Interface) bool { return bytes.Equal(l.HardwareAddr, mac) })
}

func askingLink(name string) (*net.Interface, error) {
	found, err := netlink.LinkByName(name)
	if err != nil {
		return nil, err
	}
	index := found.Attrs().Index
	// An answer to the virtual hardware address would go to the new holder.
	if parent := toLink(found).Parent; parent != 0 && bytes.HasPrefix(found.Attrs().HardwareAddr, virtualMAC) {
		index = parent
	}
	return net.InterfaceByIndex(index)
}

func newProber(link *net.Interface, ip netip.Addr) (prober, error) {
	if ip.Is4() {
		conn, err := arp.Dial(link)
		return arpProber{conn, link.HardwareAddr, ip}, err
	}
	conn, _, err := ndp.Listen(link, ndp.LinkLocal)
	return ndpProber{conn, link.HardwareAddr, ip}, err
}

type arpProber struct {
	*arp.Client
	own net.HardwareAddr
	ip  netip.Addr
}

func (p arpProber) ask() error {
	packet, err := arp.NewPacket(arp.OperationRequest, p.own, netip.IPv4Unspecified(), make(net.HardwareAddr, len(p.own)), p.ip)
	if err != nil {
		return err
	}
	return p.WriteTo(packet, everyone)
}

func (p arpProber) hear() (net.HardwareAddr, error) {
	packet, _, err := p.Read()
	if err != nil || packet.SenderIP != p.ip {
		return nil, err
	}
	return packet.SenderHardwareAddr, nil
}

type ndpProber struct {
	*ndp.Conn
	own net.HardwareAddr
	ip  netip.Addr
}

func (p ndpProber) ask() error {
	group, err := ndp.SolicitedNodeMulticast(p.ip)
	if err != nil {
		return err
	}
	return p.WriteTo(&ndp.NeighborSolicitation{
		TargetAddress: p.ip, Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: p.own}},
	}, nil, group)
}

func (p ndpProber) hear() (net.HardwareAddr, error) {
	message, _, _, err := p.ReadFrom()
	if advert, ok := message.(*ndp.NeighborAdvertisement); ok && advert.TargetAddress == p.ip {
		for _, option := range advert.Options {
			if address, ok := option.(*ndp.LinkLayerAddress); ok {
				return address.Addr, nil
			}
		}
	}
	return nil, err
}
