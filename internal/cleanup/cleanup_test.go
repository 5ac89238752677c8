package cleanup

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func reading(reason vip.Reason) *vip.Reading {
	web := viptest.MustParse("web=192.0.2.100")[0]
	return &vip.Reading{States: []vip.State{{VIP: web, Reason: reason, Gained: reason == vip.Held}}, HostAddresses: []netip.Addr{netip.MustParseAddr("192.0.2.1"), web.Addresses[0]}}
}

func planned(from vip.Reason, to *vip.Reading) string {
	_, before := decide(nil, reading(from))
	p, _ := decide(before, to)
	return fmt.Sprintf("stop %d, delete %d, reset %d", len(p.stop), len(p.orphaned), len(p.left)+len(p.arrived))
}

func TestWhatEachChangeCallsFor(t *testing.T) {
	for change, want := range map[[2]vip.Reason]string{
		{vip.Held, vip.Held}:         "stop 0, delete 0, reset 0",
		{vip.Held, vip.Absent}:       "stop 1, delete 0, reset 1",
		{vip.Held, vip.NoCarrier}:    "stop 1, delete 0, reset 1",
		{vip.NoCarrier, vip.Absent}:  "stop 0, delete 0, reset 0",
		{vip.Absent, vip.Held}:       "stop 1, delete 0, reset 1",
		{vip.Held, vip.Orphaned}:     "stop 1, delete 1, reset 0",
		{vip.Orphaned, vip.Orphaned}: "stop 0, delete 0, reset 0",
		{vip.Orphaned, vip.Held}:     "stop 1, delete 0, reset 0",
		{vip.Orphaned, vip.Absent}:   "stop 1, delete 0, reset 1",
	} {
		if got := planned(change[0], reading(change[1])); got != want {
			t.Errorf("%s: got %s, want %s", change, got, want)
		}
	}
	if got := planned(vip.Orphaned, &vip.Reading{}); got != "stop 1, delete 0, reset 0" {
		t.Errorf("a VIP that is no longer declared: got %s", got)
	}
}

func TestAHostsOwnAddressIsNeverDeleted(t *testing.T) {
	owner, only := reading(vip.Orphaned), reading(vip.Orphaned)
	owner.States[0].Instance, only.HostAddresses = &keepalived.Instance{Priority: 255}, only.HostAddresses[1:]
	for _, r := range []*vip.Reading{owner, only} {
		if got := planned(vip.Held, r); got != "stop 1, delete 0, reset 0" {
			t.Errorf("%+v: got %s", r, got)
		}
	}
}

func TestSocketsStayWhileTheHostHasTheirAddress(t *testing.T) {
	web := reading(vip.Absent).States[0].VIP
	for name, c := range map[string]struct {
		state vip.State
		want  int
	}{
		"gone":                  {vip.State{Reason: vip.Absent}, 1},
		"going with its link":   {vip.State{Reason: vip.LinkDown}, 1},
		"on lo":                 {vip.State{Reason: vip.Loopback, Elsewhere: web.Addresses}, 0},
		"going, and on lo":      {vip.State{Reason: vip.LinkDown, Elsewhere: web.Addresses}, 0},
		"with another length":   {vip.State{Reason: vip.Absent, OtherPrefixes: []netip.Prefix{netip.PrefixFrom(web.Addresses[0], 24)}}, 0},
		"another address stays": {vip.State{Reason: vip.Loopback, Elsewhere: []netip.Addr{web.Addresses[0].Next()}}, 1},
	} {
		state, want := c.state, c.want
		state.VIP = web
		own, other := netip.AddrPortFrom(state.Addresses[0], 80), netip.MustParseAddrPort("198.51.100.1:4000")
		sockets := []kernel.Socket{
			{Connection: kernel.Connection{Client: other, Server: own}},
			{Connection: kernel.Connection{Client: own, Server: own}},
			{Connection: kernel.Connection{Client: own, Server: other}},
		}
		if got := deadSockets(state, sockets); len(got) != want {
			t.Errorf("%s: got %v, want %d", name, got, want)
		}
	}
}
