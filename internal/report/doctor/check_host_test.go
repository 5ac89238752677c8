package doctor

import (
	"maps"
	"net/netip"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// stands makes a node tell the servers its standing for the VIP web.
func stands(i int, s vip.Standing) func(*Host) {
	return func(h *Host) {
		maps.Copy(h.Nodes[i].Attributes, attribute.OfStandings(map[string]vip.Standing{"web": s}))
	}
}

func servers(release string) func(*Host) {
	return func(h *Host) {
		h.Servers = []nomad.Server{{Name: "s1", Version: "1.11.3"}, {Name: "s2", Version: release}}
	}
}

func cannotRead(list string) func(*Host) {
	return func(h *Host) {
		h.Self.Attributes[attribute.List], h.Self.Driver.HealthDescription = list, "holds web; conf:3: bad; worse"
	}
}

func saved(specs ...string) func(*Host) {
	return func(h *Host) { h.InFiles = append([]vip.VIP{}, reporttest.Reading(specs...).VIPs()...) }
}

func noKeepalived(h *Host) { h.NoKeepalived, h.Local[0].Reason = true, vip.Absent }

func poolAll(h *Host) { h.Jobs[0].Pool = "all" }

func asSystemJob(g *nomad.Group) { g.Type = "system" }

var hostDiagnoses = []diagnosis{
	{"broken plugin_unhealthy: says: conf:3: bad; worse", cannotRead(attribute.ListLastGood)},
	{"broken plugin_unhealthy: says: conf:3: bad; worse", all(cannotRead(attribute.ListPartial), saved("db=192.0.2.9"))},

	{"broken duplicate_node_name: id-n1, id-n2 are all named n1", func(h *Host) { h.Nodes[1].Name = "n1" }},
	{"", func(h *Host) { h.Nodes[1].Name, h.Nodes[1].Ready = "n1", false }},
	{"", func(h *Host) { h.Nodes = append(h.Nodes, reporttest.BareNode("x"), reporttest.BareNode("x")) }},
	{"broken vip_as_node_address: own address of n2", func(h *Host) { h.Nodes[1].Attributes["unique.network.ip-address"] = "192.0.2.100" }},
	{"", func(h *Host) {
		far := reporttest.BareNode("far")
		far.Datacenter, far.Advertised = "far", "192.0.2.100:4646"
		h.Nodes = append(h.Nodes, far)
	}},
	{"broken vip_held_everywhere: n1, n2", func(h *Host) { reporttest.Tell(&h.Cluster, 1, true, reporttest.LongAgo) }},
	{"", func(h *Host) { reporttest.Tell(&h.Cluster, 1, true, reporttest.JustNow) }},
	{"", func(h *Host) { reporttest.Tell(&h.Cluster, 1, true, reporttest.LongAgo); h.Nodes[1].Ready = false }},
	{"broken rpc_from_vip: from 192.0.2.100", func(h *Host) { h.RPCSources = []netip.Addr{reporttest.WebAddr, reporttest.WebAddr} }},
	{"", func(h *Host) { h.RPCSources = []netip.Addr{reporttest.WebAddr.Next()} }},
	{"broken nomad_release_bug: job nomad-vip has node_pool", all(servers("2.0.1+ent"), poolAll)},
	{"", servers("2.0.1")},
	{"", all(servers("2.0.10"), poolAll)},
	{"advice nomad_release_bug: 1.11.2 on s2 does not bring back nomad-vip", all(servers("1.11.2"), with(reporttest.Follower(), asSystemJob))},
	{"", all(servers("1.11.3"), with(reporttest.Follower(), asSystemJob))},

	{"broken keepalived_stopped: take over web", all(noKeepalived, stands(0, vip.Standing{Keepalived: vip.KeepalivedFault}), saved("db=192.0.2.9"))},
	{"", all(noKeepalived, func(h *Host) { h.Local[0].RequireKeepalived = false })}, // another program moves it
	{"broken orphaned_address: no keepalived", all(noKeepalived, func(h *Host) { h.Local[0].Reason = vip.Orphaned })},
	{"", stands(0, vip.Standing{Keepalived: vip.KeepalivedStopped})}, // it has just started
	{"broken keepalived_fault: tracks eth1, /run/off", all(stands(0, vip.Standing{Keepalived: vip.KeepalivedFault}), func(h *Host) {
		h.Instances = []keepalived.Instance{{Name: "web", TrackedLinks: []string{"eth1"}, TrackFiles: []keepalived.TrackFile{{Path: "/run/off"}}}}
	})},
	{"", saved(reporttest.WebSpec)},
	{"advice keepalived_not_reloaded: declares www=192.0.2.100, but web=192.0.2.100 is", saved("www=192.0.2.100")},
	{"advice keepalived_not_reloaded: declares db=192.0.2.9@eth1, but no such VIP", saved(reporttest.WebSpec, "db=192.0.2.9@eth1")},
	{"advice keepalived_not_reloaded: declares no such VIP", saved()},
	{"advice keepalived_not_reloaded: priority 102, but 90", all(steering(vip.SteeringFit), stands(0, vip.Standing{Priority: 90, Steering: vip.SteeringFit}))},
}
