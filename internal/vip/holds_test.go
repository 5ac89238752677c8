package vip

import (
	"net/netip"
	"strings"
	"testing"
)

var testLinks = map[int]link{
	1:  {name: "lo", up: true, carrier: true, loopback: true},
	2:  {name: "eth0", up: true, carrier: true},
	3:  {name: "vrrp.51", up: true, carrier: true, parent: 2},
	4:  {name: "eth1", up: true, carrier: true, master: 5},
	5:  {name: "bond0", up: true, carrier: true},
	6:  {name: "bond0.10", up: true, carrier: true, parent: 5, master: 7},
	7:  {name: "br0", up: true, carrier: true},
	8:  {name: "veth1", up: true, carrier: true, master: 7},
	9:  {name: "unplugged", up: true},
	10: {name: "downed"},
	11: {name: "docker0", up: true, carrier: true},
	12: {name: "br-0123456789ab", up: true, carrier: true},
}

// hostWith takes words: ADDR@LINK[+FLAG...], and vrrp=SOCKETS for a live keepalived.
func hostWith(words string) host {
	h := host{links: testLinks, addresses: map[netip.Addr][]address{}}
	for word := range strings.FieldsSeq(words) {
		if sockets, ok := strings.CutPrefix(word, "vrrp="); ok {
			h.vrrp = sockets
			continue
		}
		text, rest, _ := strings.Cut(word, "@")
		name, flags, _ := strings.Cut(rest, "+")
		ip := netip.MustParseAddr(text)
		for index, l := range testLinks {
			if l.name == name {
				h.addresses[ip] = append(h.addresses[ip], address{
					link: index, global: ip.IsGlobalUnicast(), temporary: strings.Contains(flags, "temporary"),
					tentative: strings.Contains(flags, "tentative"), dadFailed: strings.Contains(flags, "dadfailed"),
				})
			}
		}
	}
	return h
}

func TestHolds(t *testing.T) {
	for _, c := range []struct {
		vip, host string
		reason    Reason
		link      string
	}{
		{"192.0.2.9", "192.0.2.9@eth0", Held, "eth0"},
		{"192.0.2.9", "192.0.2.90@eth0", Absent, ""},
		{"192.0.2.9", "192.0.2.9@lo", Loopback, "lo"},
		{"192.0.2.9", "192.0.2.9@downed", LinkDown, "downed"},
		{"192.0.2.9", "192.0.2.9@unplugged", NoCarrier, "unplugged"},
		{"fe80::9", "fe80::9@eth0", Held, "eth0"},
		{"fe80::9", "fe80::9@eth0+tentative", Tentative, "eth0"},
		{"fe80::9", "fe80::9@eth0+tentative+dadfailed", DADFailed, "eth0"},

		// One copy of one address is enough, and the nearest miss is the reason.
		{"192.0.2.9", "192.0.2.9@lo 192.0.2.9@eth0 192.0.2.9@downed", Held, "eth0"},
		{"fe80::9,192.0.2.9", "fe80::9@eth0+tentative 192.0.2.9@eth1", Held, "eth1"},
		{"192.0.2.9", "192.0.2.9@lo 192.0.2.9@unplugged", NoCarrier, "unplugged"},

		{"192.0.2.9@lo", "192.0.2.9@lo", Held, "lo"},
		{"192.0.2.9@eth0", "192.0.2.9@vrrp.51", Held, "vrrp.51"},
		{"192.0.2.9@eth1", "192.0.2.9@br0", Held, "br0"},
		{"192.0.2.9@vrrp.51", "192.0.2.9@eth0", OtherInterface, "eth0"},
		{"192.0.2.9@eth1", "192.0.2.9@veth1", OtherInterface, "veth1"},
		{"192.0.2.9@eth0", "192.0.2.9@br0", OtherInterface, "br0"},
		{"192.0.2.9@missing", "192.0.2.9@eth0", OtherInterface, "eth0"},

		{"192.0.2.9!", "192.0.2.9@eth0 vrrp=1", Held, "eth0"},
		{"192.0.2.9!", "192.0.2.9@eth0", Orphaned, "eth0"},
		{"192.0.2.9!", "", Absent, ""},
	} {
		got := hostWith(c.host).evaluate(mustParse(c.vip)[0])
		if got.Reason != c.reason || got.Link != c.link || got.Held() != (c.reason == Held) {
			t.Errorf("%s on a host with %s: got %s on %q, want %s on %q", c.vip, c.host, got.Reason, got.Link, c.reason, c.link)
		}
	}
}
