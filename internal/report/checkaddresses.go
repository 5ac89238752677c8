package report

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// vipDisagreement finds a name with several sets of addresses, and a set with several names.
func vipDisagreement(h Host) []Finding {
	views := map[string]map[string][]string{} // the nodes, by the subject and by what they say of it
	note := func(subject, says, node string) {
		if views[subject] == nil {
			views[subject] = map[string][]string{}
		}
		views[subject][says] = append(views[subject][says], node)
	}
	for _, n := range h.candidates() {
		names := map[string][]string{} // one node may have an address in several VIPs
		for _, s := range published(n) {
			addresses := vip.JoinAddresses(slices.SortedFunc(slices.Values(s.Addresses), netip.Addr.Compare))
			note("VIP "+s.Name, addresses, n.Name)
			names[addresses] = append(names[addresses], s.Name)
		}
		for addresses, list := range names {
			note(addresses, "named "+strings.Join(list, " and "), n.Name)
		}
	}
	var findings []Finding
	for _, subject := range slices.Sorted(maps.Keys(views)) {
		var sides []string
		for _, says := range slices.Sorted(maps.Keys(views[subject])) {
			sides = append(sides, says+" on "+vip.Abridge(views[subject][says]))
		}
		if len(sides) > 1 {
			findings = append(findings, broken(subject+" is "+strings.Join(sides, ", but "),
				"give each VIP the same name and addresses on all its nodes, in keepalived.conf or the plugin block"))
		}
	}
	return findings
}

// vipAsNodeAddress looks at every ready node, and at this host's agent even with no servers.
func vipAsNodeAddress(h Host) []Finding {
	var findings []Finding
	look := func(vips []vip.State, address, use, fix string) {
		if name := vipWith(vips, addressIn(address)); name != "" {
			findings = append(findings, broken(fmt.Sprintf("%s, of VIP %s, is %s", addressIn(address), name, use), fix))
		}
	}
	const advertise = "write the host's own address in the agent's advertise block, and restart the agent"
	self := "this host"
	for _, n := range h.Nodes {
		vips := h.vipsIn(n.Datacenter)
		if h.isSelf(n) {
			self, vips = n.Name, append(vips, h.Local...)
		} else if !n.Ready {
			continue
		}
		look(vips, n.Attributes["unique.network.ip-address"], "the own address of "+n.Name+", which its ports and services get",
			"if it is that host's address, give the VIP another; if not, restart the agent while the VIP is elsewhere, "+
				"and have keepalived add the VIP after the host's own address, or use use_vmac")
		look(vips, n.Advertised, "advertised for http by "+n.Name, advertise)
	}
	if h.Agent != nil {
		for _, key := range slices.Sorted(maps.Keys(h.Agent.Advertised)) {
			look(h.Local, h.Agent.Advertised[key], "advertised for "+key+" by "+self, advertise)
		}
	}
	return findings
}

// vipsIn keeps to one datacenter, since another may use the same private addresses.
func (h Host) vipsIn(datacenter string) []vip.State {
	var vips []vip.State
	for _, n := range h.candidates() {
		if n.Datacenter == datacenter {
			vips = append(vips, published(n)...)
		}
	}
	return vips
}

// vipWith returns the name of the VIP that has an address, or "".
func vipWith(vips []vip.State, address netip.Addr) string {
	for _, s := range vips {
		if slices.Contains(s.Addresses, address) {
			return s.Name
		}
	}
	return ""
}

// reportingLag is how long after a move the servers may still see two holders.
const reportingLag = 15 * time.Second

func vipHeldEverywhere(h Host) []Finding {
	var findings []Finding
	for _, name := range names(h.candidates()) {
		nodes := h.candidatesFor(name)
		settledHolder := func(s vip.State) bool { return s.Name == name && s.Held() && h.Now.Sub(s.Since) > reportingLag }
		lacks := func(n nomadapi.Node) bool { return !slices.ContainsFunc(published(n), settledHolder) }
		if len(nodes) > 1 && !slices.ContainsFunc(nodes, lacks) {
			findings = append(findings, broken(fmt.Sprintf("every candidate says that it holds VIP %s: %s", name, nodeNames(nodes)),
				"unless one of them has just died, take the address out of the hosts' own network config, so that only keepalived adds it; "+
					"if it is not there, let VRRP (IP protocol 112) pass between them"))
		}
	}
	return findings
}

func rpcFromVIP(h Host) []Finding {
	var findings []Finding
	for _, source := range h.RPCSources {
		if name := vipWith(h.Local, source); name != "" {
			findings = append(findings, broken(
				fmt.Sprintf("this host reaches Nomad's servers from %s, of VIP %s, so the agent's connection hangs whenever the VIP leaves", source, name),
				"give the route to the servers the host's own address as its src, or give the VIP a /32 or /128 prefix in keepalived.conf"))
		}
	}
	return findings
}
