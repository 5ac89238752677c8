package vip

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func readingOf(vips []VIP, h host) *Reading {
	r := &Reading{}
	for _, v := range vips {
		r.States = append(r.States, h.evaluate(v))
	}
	return r
}

func TestAttributes(t *testing.T) {
	r := readingOf(mustParse("web=192.0.2.100 db=192.0.2.101,2001:db8::101@eth1!"), hostWith("192.0.2.100@eth0"))
	r.HostAddresses = []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}
	want := map[string]string{
		"vip.held":                   "true",
		"vip.web.held":               "true",
		"vip.web.address":            "192.0.2.100",
		"vip.web.addresses":          "192.0.2.100",
		"vip.web.require_keepalived": "false",
		"vip.db.held":                "false",
		"vip.db.address":             "192.0.2.101",
		"vip.db.addresses":           "192.0.2.101,2001:db8::101",
		"vip.db.interface":           "eth1",
		"vip.db.require_keepalived":  "true",
		"unique.vip.host_addresses":  "192.0.2.1,2001:db8::1",
	}
	if diff := cmp.Diff(want, r.Attributes()); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(map[string]string{"vip.held": "false"}, (&Reading{}).Attributes()); diff != "" {
		t.Error("with no VIP:", diff)
	}
	for _, key := range []string{"vip", "vip.owner", "vip.web.owner", "vip.a.b.held", "driver.vip.held"} {
		want[key] = ""
	}
	for key, value := range want {
		if IsKey(key) != (value != "") {
			t.Errorf("IsKey(%q) is %t", key, IsKey(key))
		}
	}
}

func TestAttributesCarryTheVIPsWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		vips := anyVIPs(t)
		if got := FromAttributes(readingOf(vips, host{}).Attributes()); specs(got) != specs(vips) {
			t.Fatalf("%s came back as %s", specs(vips), specs(got))
		}
	})
}

func TestFromAttributesSkipsWhatIsNotOurs(t *testing.T) {
	got := FromAttributes(map[string]string{
		"vip.web.addresses": "192.0.2.100", "vip.deleted.addresses": "", "vip.odd.addresses": "192.0.2.1,many",
		"vip.a b.addresses": "192.0.2.2", "vip..addresses": "192.0.2.3", "vip.half.held": "true",
	})
	if specs(got) != "web=192.0.2.100" {
		t.Errorf("got %s", specs(got))
	}
}

func TestUndeclaredListsTheNamesOnOneLine(t *testing.T) {
	var many string
	for i := range 256 {
		many += fmt.Sprintf(" v%d=192.0.2.%[1]d", i)
	}
	for vips, want := range map[string]string{
		"":                        `VIP "w\neb" is not declared: no VIP is declared`,
		"a=192.0.2.1 b=192.0.2.2": "the declared names are a, b",
		many:                      "v14, v15 and 240 more",
	} {
		if got := readingOf(mustParse(vips), host{}).Undeclared("w\neb").Error(); !strings.HasSuffix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
