package doctor

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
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
	for _, n := range h.Candidates() {
		names := map[string][]string{} // one node may have an address in several VIPs
		for _, s := range snapshot.VIPsOf(n) {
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
	look := func(vips []vip.State, address netip.Addr, use, fix string) {
		if name := vipWith(vips, address); name != "" {
			findings = append(findings, broken(fmt.Sprintf("%s, of VIP %s, is %s", address, name, use), fix))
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
		forTasks, advertised := snapshot.OwnAddresses(n)
		look(vips, forTasks, "the own address of "+n.Name+", which its ports and services get",
			"if it is that host's address, give the VIP another; if not, restart the agent while the VIP is elsewhere, "+
				"and have keepalived add the VIP after the host's own address, or use use_vmac")
		look(vips, advertised, "advertised for http by "+n.Name, advertise)
	}
	if h.Agent != nil {
		for _, key := range slices.Sorted(maps.Keys(h.Agent.Advertised)) {
			look(h.Local, snapshot.AddressIn(h.Agent.Advertised[key]), "advertised for "+key+" by "+self, advertise)
		}
	}
	return findings
}

// vipsIn returns the VIPs of one datacenter. Another datacenter may use the same private addresses.
func (h Host) vipsIn(datacenter string) []vip.State {
	var vips []vip.State
	for _, n := range h.Candidates() {
		if n.Datacenter == datacenter {
			vips = append(vips, snapshot.VIPsOf(n)...)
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

func vipHeldEverywhere(h Host) []Finding {
	var findings []Finding
	for _, name := range names(h.Candidates()) {
		nodes := h.candidatesFor(name)
		settledHolder := func(s vip.State) bool { return s.Name == name && s.Held() && h.Now.Sub(s.Since) > follow.AttributeLag }
		lacks := func(n nomad.Node) bool { return !slices.ContainsFunc(snapshot.VIPsOf(n), settledHolder) }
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
