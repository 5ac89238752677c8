package snapshot

import (
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// VIPsOf returns a node's VIPs as it last told the servers: by its
// attributes, or else its devices, or else its meta. Since is the node's last update
// of any kind, so the VIP's own last change may be older.
func VIPsOf(n nomad.Node) []vip.State {
	since := time.Unix(n.Updated, 0)
	isTrue := func(values map[string]string) func(string) bool {
		return func(name string) bool { return values[attribute.Key(name, attribute.FieldHeld)] == "true" }
	}
	vips, held := attribute.VIPs(n.Attributes), isTrue(n.Attributes)
	switch {
	case len(vips) > 0 && n.Driver != nil:
		since = n.Driver.UpdateTime
	case len(n.Declared) > 0:
		vips, held = n.Declared, func(name string) bool { return n.Devices[name] }
	default:
		vips, held = attribute.VIPs(n.Meta), isTrue(n.Meta)
	}
	states := make([]vip.State, len(vips))
	for i, v := range vips {
		states[i] = vip.State{VIP: v, Reason: vip.Absent, Since: since}
		if held(v.Name) {
			states[i].Reason = vip.Held
		}
	}
	return states
}

// AddressIn returns the IP address in ADDRESS or ADDRESS:PORT, or else an invalid one.
func AddressIn(text string) netip.Addr {
	if host, _, err := net.SplitHostPort(text); err == nil {
		text = host
	}
	addr, _ := netip.ParseAddr(text)
	return addr
}

// OwnAddresses returns the address that Nomad gives to a node's ports and services,
// and the one that its agent advertises for HTTP. One that is not known is invalid.
func OwnAddresses(n nomad.Node) (forTasks, advertised netip.Addr) {
	return AddressIn(n.Attributes["unique.network.ip-address"]), AddressIn(n.Advertised)
}

// ConfigProblem reports whether a node's plugin cannot read keepalived's config, and
// why. Its driver then stays healthy, and adds the cause to its description.
func ConfigProblem(n nomad.Node) (why string, found bool) {
	list := n.Attributes[attribute.List]
	if n.Driver == nil || list != attribute.ListLastGood && list != attribute.ListPartial {
		return "", false
	}
	_, why, _ = strings.Cut(n.Driver.HealthDescription, "; ")
	return why, true
}

// Namesakes returns the IDs of the ready nodes with a candidate's name, its own
// included, or nil if no other has that name. Consul's keys and `move` know a host by name.
func (c Cluster) Namesakes(candidate nomad.Node) []string {
	var ids []string
	for _, n := range c.Nodes {
		if n.Ready && n.Name == candidate.Name {
			ids = append(ids, n.ID)
		}
	}
	if len(ids) < 2 || len(VIPsOf(candidate)) == 0 {
		return nil
	}
	return ids
}
