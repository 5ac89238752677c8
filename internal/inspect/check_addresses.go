package inspect

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// vipDisagreement finds a name with several sets of addresses, and a set with several names.
func vipDisagreement(exam *examination) {
	views := map[string]map[string][]string{} // the nodes, by the subject and by what they say of it
	note := func(subject, says, node string) {
		if views[subject] == nil {
			views[subject] = map[string][]string{}
		}
		views[subject][says] = append(views[subject][says], node)
	}
	for _, n := range exam.candidates() {
		names := map[string][]string{} // one node may have an address in several VIPs
		for _, s := range n.VIPs() {
			addresses := vip.JoinAddresses(slices.SortedFunc(slices.Values(s.Addresses), netip.Addr.Compare))
			note("VIP "+s.Name, addresses, n.Name)
			names[addresses] = append(names[addresses], s.Name)
		}
		for addresses, list := range names {
			note(addresses, "named "+strings.Join(list, " and "), n.Name)
		}
	}
	for _, subject := range slices.Sorted(maps.Keys(views)) {
		var sides []string
		for _, says := range slices.Sorted(maps.Keys(views[subject])) {
			sides = append(sides, says+" on "+vip.Abridge(views[subject][says]))
		}
		if len(sides) > 1 {
			exam.broken(subject+" is "+strings.Join(sides, ", but "),
				"give each VIP the same name and addresses on all its nodes, in keepalived.conf or the plugin block")
		}
	}
}

// vipAsNodeAddress looks at every ready node, and at this host's agent even with no servers.
func vipAsNodeAddress(exam *examination) {
	look := func(vips []vip.VIP, address netip.Addr, use, fix string) {
		if name := vipWith(vips, address); name != "" {
			exam.broken(fmt.Sprintf("%s, of VIP %s, is %s", address, name, use), fix)
		}
	}
	const advertise = "write the host's own address in the agent's advertise block, and restart the agent"
	self, local, candidates := "this host", exam.localVIPs(), exam.candidates()
	for _, n := range exam.Nodes {
		// Another datacenter may use the same private addresses.
		vips := declared(where(candidates, func(c nomad.Node) bool { return c.Datacenter == n.Datacenter })...)
		if exam.isSelf(n) {
			self, vips = n.Name, append(vips, local...)
		} else if !n.Ready {
			continue
		}
		forTasks, advertised := ownAddresses(n)
		look(vips, forTasks, "the own address of "+n.Name+", which its ports and services get",
			"if it is that host's address, give the VIP another; if not, restart the agent while the VIP is elsewhere, "+
				"and have keepalived add the VIP after the host's own address, or use use_vmac")
		look(vips, advertised, "advertised for http by "+n.Name, advertise)
	}
	if exam.Agent != nil {
		for _, key := range slices.Sorted(maps.Keys(exam.Agent.Advertised)) {
			look(local, addressIn(exam.Agent.Advertised[key]), "advertised for "+key+" by "+self, advertise)
		}
	}
}

// vipWith returns the name of the VIP that has an address, or "".
func vipWith(vips []vip.VIP, address netip.Addr) string {
	for _, s := range vips {
		if slices.Contains(s.Addresses, address) {
			return s.Name
		}
	}
	return ""
}

// vipHeldEverywhere finds a VIP whose address stays on hosts wherever keepalived puts it.
func vipHeldEverywhere(exam *examination) {
	for _, name := range names(exam.candidates()) {
		nodes := exam.candidatesFor(name)
		if copies := ownCopies(nodes, name); len(copies) > 0 {
			exam.broken(fmt.Sprintf("VIP %s is in a host's own network config, with another prefix length than keepalived's: %s; "+
				"that does not count as held, but clients may go there", name, vip.Abridge(copies)),
				"take the address out of the host's own network config, so that only keepalived adds it")
		}
		settledHolder := func(s nomad.Candidacy) bool { return s.Name == name && s.Held && exam.Now.Sub(s.Since) > attribute.Lag }
		lacks := func(n nomad.Node) bool { return !slices.ContainsFunc(n.VIPs(), settledHolder) }
		if len(nodes) > 1 && !slices.ContainsFunc(nodes, lacks) {
			exam.broken(fmt.Sprintf("every candidate says that it holds VIP %s: %s", name, nodeNames(nodes)),
				"unless one of them has just died, take the address out of the hosts' own network config, so that only keepalived adds it; "+
					"if it is not there, let VRRP (IP protocol 112) pass between them")
		}
	}
}

// ownCopies lists, as "PREFIX on NODE", the copies of a VIP's addresses that keepalived did not add.
// It leaves out VRRP's address owner, which is meant to have one.
func ownCopies(nodes []nomad.Node, name string) (copies []string) {
	for _, n := range nodes {
		if c, _ := n.VIP(name); len(c.IgnoredPrefixes) > 0 && c.Priority != keepalived.OwnerPriority {
			copies = append(copies, vip.JoinAddresses(c.IgnoredPrefixes)+" on "+n.Name)
		}
	}
	return copies
}

func rpcFromVIP(exam *examination) {
	for _, source := range exam.RPCSources {
		if name := vipWith(exam.localVIPs(), source); name != "" {
			exam.broken(
				fmt.Sprintf("this host reaches Nomad's servers from %s, of VIP %s, so the agent's connection hangs whenever the VIP leaves", source, name),
				"give the route to the servers the host's own address as its src, or give the VIP a /32 or /128 prefix in keepalived.conf")
		}
	}
}

func (snap *Snapshot) localVIPs() []vip.VIP { return (&vip.Reading{States: snap.Local}).VIPs() }

// addressIn returns the IP address in ADDRESS or ADDRESS:PORT, or else an invalid one.
func addressIn(text string) netip.Addr {
	if host, _, err := net.SplitHostPort(text); err == nil {
		text = host
	}
	addr, _ := netip.ParseAddr(text)
	return addr
}

// ownAddresses returns the address that Nomad gives to a node's ports and services,
// and the one that its agent advertises for HTTP. One that is not known is invalid.
func ownAddresses(n nomad.Node) (forTasks, advertised netip.Addr) {
	return addressIn(n.Attributes["unique.network.ip-address"]), addressIn(n.Advertised)
}
