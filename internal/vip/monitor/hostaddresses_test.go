package monitor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestHostAddressesAreTheStableGlobalOnes(t *testing.T) {
	const (
		own    = "2001:db8::1@eth0 192.0.2.2@unplugged 192.0.2.1@br0 192.0.2.1@eth0 "
		listed = "192.0.2.1,192.0.2.2,2001:db8::1"
	)
	var a hostAddresses
	vips := []vip.State{{VIP: viptest.MustParse("192.0.2.100")[0]}}
	for _, c := range []struct {
		second     time.Duration
		host, want string
		again      time.Duration
	}{
		{0, own + "127.0.0.1@lo fe80::1@eth0 2001:db8::2@eth0+temporary 2001:db8::3@eth0+tentative 192.0.2.3@downed", listed, 0},
		{1, own + "172.17.0.1@docker0 172.18.0.1@br-0123456789ab 10.0.0.1@veth1", listed, 0},
		{2, own + "192.0.2.100@eth0", listed + ",192.0.2.100", 0},
		{3, own + "198.51.100.1@eth1", listed, 10},
		{9, own, listed, 0},
		{13, own + "198.51.100.1@eth1", listed, 10},
		{20, own + "198.51.100.1@eth1", listed, 3},
		{23, own + "198.51.100.1@eth1", "192.0.2.1,192.0.2.2,198.51.100.1,2001:db8::1", 0},
	} {
		got, again := a.observe(hostWith(c.host), vips, epoch.Add(c.second*time.Second))
		if vip.JoinAddresses(got) != c.want || again != c.again*time.Second {
			t.Errorf("second %d: got %v and a read in %v, want %s and %d s", c.second, got, again, c.want, c.again)
		}
	}
}

func TestHostAddressesAreCappedAtTheCostOfVIPs(t *testing.T) {
	words, vips := "203.0.113.1@eth0", ""
	for i := range 256 {
		words += fmt.Sprintf(" 192.0.2.%d@eth0", i)
		vips += fmt.Sprintf(" 192.0.2.%d", i)
	}
	h := hostWith(words)
	got, _ := new(hostAddresses).observe(h, viptest.Reading(viptest.MustParse(vips)).States, epoch)
	if len(got) != 64 || !strings.HasPrefix(vip.JoinAddresses(got), "203.0.113.1,192.0.2.0,192.0.2.1,") {
		t.Errorf("got %d: %v", len(got), got)
	}
}
