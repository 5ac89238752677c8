package monitor

import (
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

var testLinks = map[int]kernel.Link{
	1:  {Name: "lo", Up: true, Carrier: true, Loopback: true},
	2:  {Name: "eth0", Up: true, Carrier: true},
	3:  {Name: "vrrp.51", Up: true, Carrier: true, Parent: 2, VMAC: 51, VMACIs6: true},
	4:  {Name: "eth1", Up: true, Carrier: true, Master: 5},
	5:  {Name: "bond0", Up: true, Carrier: true},
	6:  {Name: "bond0.10", Up: true, Carrier: true, Parent: 5, Master: 7},
	7:  {Name: "br0", Up: true, Carrier: true},
	8:  {Name: "veth1", Up: true, Carrier: true, Master: 7},
	9:  {Name: "unplugged", Up: true},
	10: {Name: "downed"},
	11: {Name: "docker0", Up: true, Carrier: true},
	13: {Name: "v10", Up: true, Carrier: true, Parent: 2},
	14: {Name: "vrrp.52", Up: true, Carrier: true, Parent: 2, VMAC: 52},
	15: {Name: "vrrp1.51", Up: true, Carrier: true, Parent: 5, VMAC: 51},
	12: {Name: "br-0123456789ab", Up: true, Carrier: true},
}

// hostWith takes words: ADDR[/LENGTH]@LINK[+FLAG...], and vrrp=SOCKETS for a live keepalived.
func hostWith(words string) kernel.Host {
	h := kernel.Host{Links: testLinks, Addresses: map[netip.Addr][]kernel.Address{}}
	for word := range strings.FieldsSeq(words) {
		if sockets, ok := strings.CutPrefix(word, "vrrp="); ok {
			h.VRRP = sockets
			continue
		}
		text, rest, _ := strings.Cut(word, "@")
		name, flags, _ := strings.Cut(rest, "+")
		text, length, _ := strings.Cut(text, "/")
		ip := netip.MustParseAddr(text)
		bits, err := strconv.Atoi(length)
		if err != nil {
			bits = ip.BitLen()
		}
		for index, l := range testLinks {
			if l.Name == name {
				h.Addresses[ip] = append(h.Addresses[ip], kernel.Address{
					IP: ip, Bits: bits, Link: index, Global: ip.IsGlobalUnicast(), Temporary: strings.Contains(flags, "temporary"),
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
		for _, orphan := range []bool{false, true} {
			h, v := hostWith(host), viptest.MustParse("192.0.2.9,fe80::9")[0]
			h.VRRP, v.RequireKeepalived = "", orphan
			if got := evaluate(h, v); got.Awaits != want || (got.Awaited.String() == "fe80::9") != (want != "") {
				t.Errorf("%s, orphaned %t: got %q for %s, want %q", host, orphan, got.Awaits, got.Awaited, want)
			}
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

// fromConf returns the VIP of an instance on eth0. Semicolons separate its lines.
func fromConf(t *testing.T, settings, addresses string) vip.VIP {
	t.Helper()
	path := filepath.Join(t.TempDir(), "k.conf")
	text := "vrrp_instance a {;interface eth0;virtual_router_id 51;" + settings + ";virtual_ipaddress {;" + addresses + ";};};"
	viptest.WriteFile(t, path, strings.ReplaceAll(text, ";", "\n"))
	s, err := source.New(source.Settings{KeepalivedConf: path})
	if err != nil {
		t.Fatal(err)
	}
	vips, _, err := s.Load()
	if err != nil {
		t.Fatal(err)
	}
	return vips[0]
}

func TestOnlyTheCopyThatKeepalivedAddsCounts(t *testing.T) {
	for _, c := range []struct {
		settings, addresses, host string
		reason                    vip.Reason
		otherPrefixes             string
	}{
		{"", "192.0.2.9/24", "192.0.2.9/24@eth0", vip.Held, ""},
		{"", "192.0.2.9", "192.0.2.9/32@eth0", vip.Held, ""},
		{"", "192.0.2.9", "192.0.2.9/24@eth0", vip.Absent, "192.0.2.9/24"},
		{"", "192.0.2.9/32", "192.0.2.9/24@eth0 192.0.2.9/32@eth0", vip.Held, "192.0.2.9/24"},
		{"", "192.0.2.9/0", "192.0.2.9/24@eth0", vip.Absent, "192.0.2.9/24"},
		{"", "192.0.2.9/24;192.0.2.9/25", "192.0.2.9/25@eth0", vip.Held, ""},
		{"", "192.0.2.9/33", "192.0.2.9/32@eth0", vip.Held, ""},
		{"", "192.0.2.9/24 peer 192.0.2.8", "192.0.2.9/32@eth0", vip.Held, ""},
		{"", "2001:db8::9", "2001:db8::9/64@eth0", vip.Absent, "2001:db8::9/64"},
		{"priority 255", "2001:db8::9", "2001:db8::9/64@eth0", vip.Held, ""},
		{"", "192.0.2.9/24", "192.0.2.9/32@lo", vip.OtherInterface, ""},
		{"", "192.0.2.9 dev lo", "192.0.2.9@lo", vip.Held, ""},

		{"", "fe80::1", "fe80::1@eth0", vip.Held, ""},
		{"", "fe80::1", "fe80::1@docker0", vip.OtherInterface, ""},
		{"", "fe80::1", "fe80::1@v10", vip.OtherInterface, ""},
		{"", "fe80::1", "fe80::1@vrrp.52", vip.OtherInterface, ""},
		{"", "fe80::1 dev eth1", "fe80::1@eth0", vip.OtherInterface, ""},
		{"", "fe80::1 dev v10", "fe80::1@v10", vip.Held, ""},
		{"use_vmac", "fe80::1", "fe80::1@vrrp.51", vip.Held, ""},
		{"use_vmac", "fe80::1 dev eth0", "fe80::1@vrrp.51", vip.Held, ""},
		{"use_vmac", "fe80::1 dev eth1", "fe80::1@eth1", vip.Held, ""},
		{"use_vmac", "fe80::1", "fe80::1@vrrp.52 fe80::1@vrrp1.51 fe80::1@v10 fe80::1@eth0", vip.OtherInterface, ""},
		{"use_vmac", "192.0.2.9;};virtual_ipaddress_excluded {;fe80::1", "fe80::1@eth0", vip.Held, ""},
		{"use_vmac;virtual_router_id 53", "fe80::1", "fe80::1@eth0", vip.Held, ""}, // keepalived made no VMAC

		// Nothing marks the links that these make.
		{"use_ipvlan", "fe80::1", "fe80::1@v10", vip.Held, ""},
		{"use_vmac v10 02:00:00:00:00:01", "fe80::1", "fe80::1@v10", vip.Held, ""},
		{"", "fe80::1 dev eth0 use_vmac", "fe80::1@v10", vip.Held, ""},
	} {
		got := evaluate(hostWith(c.host+" vrrp=1"), fromConf(t, c.settings, c.addresses))
		if got.Reason != c.reason || vip.JoinAddresses(got.OtherPrefixes) != c.otherPrefixes {
			t.Errorf("%+v: got %s with %v", c, got.Reason, got.OtherPrefixes)
		}
	}
}

func TestAListedVIPCountsWithAnyPrefixLength(t *testing.T) {
	if got := evaluate(hostWith("192.0.2.9/25@eth0"), viptest.MustParse("192.0.2.9/24")[0]); !got.Held() {
		t.Errorf("got %s", got.Reason)
	}
}

func TestAVIPFromAttributesIgnoresOnlyTheHostsOwnCopy(t *testing.T) {
	const own = "192.0.2.9/24@eth0 vrrp=1 "
	state := evaluate(hostWith(own), fromConf(t, "use_vmac", "192.0.2.9/32"))
	v := attribute.VIPs(attribute.Of(&vip.Reading{States: []vip.State{state}}))[0]
	for host, want := range map[string]bool{"": false, "192.0.2.9/32@vrrp.51": true, "192.0.2.9/25@vrrp.51": true, "192.0.2.9/32@vrrp.52": false} {
		if got := evaluate(hostWith(own+host), v); got.Held() != want {
			t.Errorf("%s: got %s", host, got.Reason)
		}
	}
}
