package source

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func instance(name, link string, addresses ...string) string {
	return fmt.Sprintf("vrrp_instance %s {\n interface %s\n virtual_ipaddress {\n  %s\n }\n}\n", name, link, strings.Join(addresses, "\n  "))
}

var confA, confB = instance("a", "eth0", "192.0.2.1"), instance("b", "eth0", "192.0.2.2")

func TestLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		settings   Settings
		conf, want string
	}{
		{Settings{}, instance("VI.1", "eth0", "192.0.2.1/24", "192.0.2.2"), "VI_1=192.0.2.1,192.0.2.2@eth0!"},
		{Settings{VIPs: []string{"x=::1"}}, confA, "x=::1 a=192.0.2.1@eth0!"},
		{Settings{VIPs: []string{"x=::1"}, RequireKeepalived: new(true)}, confA, "x=::1! a=192.0.2.1@eth0!"},
		{Settings{RequireKeepalived: new(false)}, confA, "a=192.0.2.1@eth0"},
		{Settings{ConfigID: "two"}, instance("a", "eth0", "@one 192.0.2.1", "@two 192.0.2.2"), "a=192.0.2.2@eth0!"},
		{Settings{}, instance("a", "eth0", "fe80::1") + instance("b", "eth1", "fe80::1"), "a=fe80::1@eth0! b=fe80::1@eth1!"},
		{
			Settings{}, instance("a.b", "eth0", "::1") + instance("a_b", "eth0", "::2"),
			`k.conf:7: VIP names "a.b" and "a_b" both become "a_b": rename one`,
		},
		{
			Settings{VIPs: []string{"a=::1"}}, confA,
			`k.conf:1: VIP name "a" is used twice: rename one, or list both addresses in one VIP with a comma`,
		},
		{
			Settings{VIPs: []string{"x=192.0.2.1"}}, confA,
			`k.conf:1: address 192.0.2.1 is in both this instance and the listed VIP "x": keep it in one`,
		},
	} {
		viptest.WriteFile(t, "k.conf", c.conf)
		c.settings.KeepalivedConf = "k.conf"
		vips, _, err := mustSource(t, c.settings).Load()
		got := viptest.Specs(vips)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func mustSource(t *testing.T, s Settings) *Source {
	t.Helper()
	source, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func TestDefaultFileIsOnlyForSettingsThatDeclareNothing(t *testing.T) {
	if got := mustSource(t, Settings{VIPs: []string{}}).settings.KeepalivedConf; got != "/etc/keepalived/keepalived.conf" {
		t.Errorf("empty settings read %q", got)
	}
	if got := mustSource(t, Settings{VIPs: []string{"::1"}}).settings.KeepalivedConf; got != "" {
		t.Errorf("a list of VIPs also reads %q", got)
	}
}

func TestNoScriptIsKeptWithAVIP(t *testing.T) {
	t.Chdir(t.TempDir())
	viptest.WriteFile(t, "k.conf", "vrrp_script s {\n script \"check -password secret\"\n}\n"+strings.Replace(confA, "interface", "track_script {\n s\n }\n interface", 1))
	vips, _, err := mustSource(t, Settings{KeepalivedConf: "k.conf"}).Load()
	if err != nil || len(vips) != 1 {
		t.Fatalf("got %v and %v", vips, err)
	}
	if kept := fmt.Sprint(*vips[0].Instance); strings.Contains(kept, "secret") {
		t.Errorf("got %s", kept)
	}
}
