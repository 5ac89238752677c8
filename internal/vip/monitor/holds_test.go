package monitor

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

var testLinks = map[int]kernel.Link{
	1:  {Name: "lo", Up: true, Carrier: true, Loopback: true},
	2:  {Name: "eth0", Up: true, Carrier: true},
	3:  {Name: "vrrp.51", Up: true, Carrier: true, Parent: 2},
	4:  {Name: "eth1", Up: true, Carrier: true, Master: 5},
	5:  {Name: "bond0", Up: true, Carrier: true},
	6:  {Name: "bond0.10", Up: true, Carrier: true, Parent: 5, Master: 7},
	7:  {Name: "br0", Up: true, Carrier: true},
	8:  {Name: "veth1", Up: true, Carrier: true, Master: 7},
	9:  {Name: "unplugged", Up: true},
	10: {Name: "downed"},
	11: {Name: "docker0", Up: true, Carrier: true},
	12: {Name: "br-0123456789ab", Up: true, Carrier: true},
}

// hostWith takes words: ADDR@LINK[+FLAG...], and vrrp=SOCKETS for a live keepalived.
func hostWith(words string) kernel.Host {
	h := kernel.Host{Links: testLinks, Addresses: map[netip.Addr][]kernel.Address{}}
	for word := range strings.FieldsSeq(words) {
		if sockets, ok := strings.CutPrefix(word, "vrrp="); ok {
			h.VRRP = sockets
			continue
		}
		text, rest, _ := strings.Cut(word, "@")
		name, flags, _ := strings.Cut(rest, "+")
		ip := netip.MustParseAddr(text)
		for index, l := range testLinks {
			if l.Name == name {
				h.Addresses[ip] = append(h.Addresses[ip], kernel.Address{
					IP: ip, Link: index, Global: ip.IsGlobalUnicast(), Temporary: strings.Contains(flags, "temporary"),
					Tentative: strings.Contains(flags, "tentative"), DADFailed: strings.Contains(flags, "dadfailed"),
				})
			}
		}
	}
	return h
}

func TestAHeldVIPSaysWhatKeepsAnAddressFromBeingBound(t *testing.T) {
	for host, want := range map[string]vip.Reason{
		"":                                      "",
		"192.0.2.9@eth0":                        vip.Absent,
		"192.0.2.9@eth0 fe80::9@eth0+tentative": vip.Tentative,
		"192.0.2.9@eth0 fe80::9@eth0+tentative+dadfailed": "",
		"192.0.2.9@eth0 fe80::9@eth0":                     "",
	} {
		if got := evaluate(hostWith(host), viptest.MustParse("192.0.2.9,fe80::9")[0]).Awaits; got != want {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
}

func TestHolds(t *testing.T) {
	for _, c := range []struct {
		vip, host string
		reason    vip.Reason
		link      string
	}{
		{"192.0.2.9", "192.0.2.9@eth0", vip.Held, "eth0"},
		{"192.0.2.9", "192.0.2.90@eth0", vip.Absent, ""},
		{"192.0.2.9", "192.0.2.9@lo", vip.Loopback, "lo"},
		{"192.0.2.9", "192.0.2.9@downed", vip.LinkDown, "downed"},
		{"192.0.2.9", "192.0.2.9@unplugged", vip.NoCarrier, "unplugged"},
		{"fe80::9", "fe80::9@eth0", vip.Held, "eth0"},
		{"fe80::9", "fe80::9@eth0+tentative", vip.Tentative, "eth0"},
		{"fe80::9", "fe80::9@eth0+tentative+dadfailed", vip.DADFailed, "eth0"},

		// One copy of one address is enough, and the nearest miss is the reason.
		{"192.0.2.9", "192.0.2.9@lo 192.0.2.9@eth0 192.0.2.9@downed", vip.Held, "eth0"},
		{"fe80::9,192.0.2.9", "fe80::9@eth0+tentative 192.0.2.9@eth1", vip.Held, "eth1"},
		{"192.0.2.9", "192.0.2.9@lo 192.0.2.9@unplugged", vip.NoCarrier, "unplugged"},

		{"192.0.2.9@lo", "192.0.2.9@lo", vip.Held, "lo"},
		{"192.0.2.9@eth0", "192.0.2.9@vrrp.51", vip.Held, "vrrp.51"},
		{"192.0.2.9@eth1", "192.0.2.9@br0", vip.Held, "br0"},
		{"192.0.2.9@vrrp.51", "192.0.2.9@eth0", vip.OtherInterface, "eth0"},
		{"192.0.2.9@eth1", "192.0.2.9@veth1", vip.OtherInterface, "veth1"},
		{"192.0.2.9@eth0", "192.0.2.9@br0", vip.OtherInterface, "br0"},
		{"192.0.2.9@missing", "192.0.2.9@eth0", vip.OtherInterface, "eth0"},

		{"192.0.2.9!", "192.0.2.9@eth0 vrrp=1", vip.Held, "eth0"},
		{"192.0.2.9!", "192.0.2.9@eth0", vip.Orphaned, "eth0"},
		{"192.0.2.9!", "", vip.Absent, ""},
	} {
		got := evaluate(hostWith(c.host), viptest.MustParse(c.vip)[0])
		if got.Reason != c.reason || got.Link != c.link || got.Held() != (c.reason == vip.Held) {
			t.Errorf("%s on a host with %s: got %s on %q, want %s on %q", c.vip, c.host, got.Reason, got.Link, c.reason, c.link)
		}
	}
}
