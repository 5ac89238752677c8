package attribute

import (
	"net/netip"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestMain(m *testing.M) { viptest.Main(m) }

func TestAttributes(t *testing.T) {
	r := viptest.Reading(viptest.MustParse("web=192.0.2.100 db=192.0.2.101,2001:db8::101@eth1!"), "web")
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
		"unique.vip.list":            "current",
		"unique.vip.host_addresses":  "192.0.2.1,2001:db8::1",
	}
	if diff := cmp.Diff(want, Of(r)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(map[string]string{"vip.held": "false", "unique.vip.list": "partial"}, Of(&vip.Reading{Partial: true})); diff != "" {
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
		vips := viptest.AnyVIPs(t)
		if got := VIPs(Of(viptest.Reading(vips))); !reflect.DeepEqual(got, vips) {
			t.Fatalf("%v came back as %v", vips, got)
		}
	})
}

func TestVIPsSkipsWhatIsNotOurs(t *testing.T) {
	got := VIPs(map[string]string{
		"vip.web.addresses": "192.0.2.100", "vip.deleted.addresses": "", "vip.odd.addresses": "192.0.2.1,many",
		"vip.a b.addresses": "192.0.2.2", "vip..addresses": "192.0.2.3", "vip.half.held": "true",
	})
	if viptest.Specs(got) != "web=192.0.2.100" {
		t.Errorf("got %s", viptest.Specs(got))
	}
}

func TestOnlyThePluginsOwnEventsNameAVIP(t *testing.T) {
	for message, want := range map[string]string{
		// Nomad keeps the events of running tasks, so the texts must stay readable.
		"Waiting for VIP web_global to arrive on this node":     "web_global",
		"Will end the allocation when VIP a-b leaves this node": "a-b",
		GateOpen.About("VIP"):           "VIP",
		GuardTripped.About("db"):        "db",
		"Downloading the VIP web image": "",
		"":                              "",
	} {
		if got := NamedIn(message); got != want {
			t.Errorf("%q names %q, want %q", message, got, want)
		}
	}
}
