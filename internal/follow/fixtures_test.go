package follow

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const ms = time.Millisecond

var (
	epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

	mainTask  = model.Task{Name: "main"}
	gateTask  = model.Task{Name: "gate", Hook: "prestart", WaitFor: "web"}
	guardTask = model.Task{Name: "guard", ExitWithout: "web"}

	webAddresses = []netip.Addr{netip.MustParseAddr("192.0.2.100")}
)

func at(d time.Duration) time.Time { return epoch.Add(d) }

func stateOf(name string, held bool, since time.Time) vip.State {
	s := vip.State{VIP: vip.VIP{Name: name, Addresses: webAddresses}, Reason: vip.Absent, Since: since}
	if held {
		s.Reason = vip.Held
	}
	return s
}

// nodeOf returns a ready node that publishes the VIP "web" in all three ways.
func nodeOf(name string, held bool) model.Node {
	keys := func() map[string]string {
		return map[string]string{"vip.held": strconv.FormatBool(held), "vip.web.held": strconv.FormatBool(held)}
	}
	return model.Node{
		ID: name, Name: name, Datacenter: "dc1", Pool: "default", Ready: true, Eligible: true,
		Attributes: keys(), Meta: keys(), Devices: map[string]bool{"web": held},
	}
}
