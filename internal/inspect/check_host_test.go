package inspect

import (
	"net/netip"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// stands makes a node report its standing for the VIP web.
func stands(i int, s vip.Standing) func(*Snapshot) {
	return func(h *Snapshot) {
		stand(h, i, func(old *vip.Standing) { *old = s })
	}
}

func servers(release string) func(*Snapshot) {
	return func(h *Snapshot) {
		h.Servers = []nomad.Server{{Name: "s1", Version: "1.11.3"}, {Name: "s2", Version: release}}
	}
}

func cannotRead(list string) func(*Snapshot) {
	return func(h *Snapshot) {
		h.Self.Attributes[attribute.List], h.Self.Driver.HealthDescription = list, "holds web; conf:3: bad; worse"
	}
}

func saved(specs ...string) func(*Snapshot) {
	return func(h *Snapshot) { h.InFiles = append([]vip.VIP{}, reading(specs...).VIPs()...) }
}

func noKeepalived(h *Snapshot) { h.NoKeepalived, h.Local[0].Reason = true, vip.Absent }

func poolAll(h *Snapshot) { h.Jobs[0].Pool = "all" }

func asSystemJob(g *model.Group) { g.Type = "system" }

var hostDiagnoses = []diagnosis{
	{"broken plugin_unhealthy: : conf:3: bad; worse", cannotRead(attribute.ListLastGood)},
	{"broken plugin_unhealthy: : conf:3: bad; worse", all(cannotRead(attribute.ListPartial), saved("db=192.0.2.9"))},

	{"broken duplicate_node_name: id-n1, id-n2 are all named n1", func(h *Snapshot) { h.Nodes[1].Name = "n1" }},
	{"", func(h *Snapshot) { h.Nodes[1].Name, h.Nodes[1].Ready = "n1", false }},
	{"", func(h *Snapshot) { h.Nodes = append(h.Nodes, bareNode("x"), bareNode("x")) }},
	{"broken vip_as_node_address: own address of n2", func(h *Snapshot) { h.Nodes[1].Attributes["unique.network.ip-address"] = "192.0.2.100" }},
	{"", func(h *Snapshot) {
		far := bareNode("far")
		far.Datacenter, far.Advertised = "far", "192.0.2.100:4646"
		h.Nodes = append(h.Nodes, far)
	}},
	{"broken vip_held_everywhere: 192.0.2.100/24 on n2", func(h *Snapshot) {
		h.Nodes[1].Attributes["vip.web.other_prefixes"] = "192.0.2.100/24"
	}},
	{"broken vip_held_everywhere: n1, n2", func(h *Snapshot) { tell(h, 1, true, longAgo) }},
	{"", func(h *Snapshot) { tell(h, 1, true, justNow) }},
	{"", func(h *Snapshot) { tell(h, 1, true, longAgo); h.Nodes[1].Ready = false }},
	{"broken rpc_from_vip: from 192.0.2.100", func(h *Snapshot) { h.RPCSources = []netip.Addr{webAddr, webAddr} }},
	{"", func(h *Snapshot) { h.RPCSources = []netip.Addr{webAddr.Next()} }},
	{"broken nomad_release_bug: job nomad-vip has node_pool", all(servers("2.0.1+ent"), poolAll)},
	{"", servers("2.0.1")},
	{"", all(servers("2.0.10"), poolAll)},
	{"advice nomad_release_bug: 1.11.2 on s2 does not bring back nomad-vip", all(servers("1.11.2"), with(follower(), asSystemJob))},
	{"", all(servers("1.11.3"), with(follower(), asSystemJob))},

	{"broken keepalived_stopped: take over web", all(noKeepalived, stands(0, vip.Standing{Keepalived: vip.KeepalivedFault}), saved("db=192.0.2.9"))},
	{"", all(noKeepalived, func(h *Snapshot) { h.Local[0].RequireKeepalived = false })}, // another program moves it
	{"broken orphaned_address: no keepalived", all(noKeepalived, func(h *Snapshot) { h.Local[0].Reason = vip.Orphaned })},
	{"", stands(0, vip.Standing{Keepalived: vip.KeepalivedStopped})}, // it has just started
	{"broken keepalived_fault: tracks eth1, /run/off", all(stands(0, vip.Standing{Keepalived: vip.KeepalivedFault}), func(h *Snapshot) {
		h.Instances = []keepalived.Instance{{Name: "web", TrackedLinks: []string{"eth1"}, TrackFiles: []keepalived.TrackFile{{Path: "/run/off"}}}}
	})},
	{"", saved(webSpec)},
	{"advice keepalived_not_reloaded: declares www=192.0.2.100, but web=192.0.2.100 is", saved("www=192.0.2.100")},
	{"advice keepalived_not_reloaded: declares db=192.0.2.9@eth1, but no such VIP", saved(webSpec, "db=192.0.2.9@eth1")},
	{"advice keepalived_not_reloaded: declares no such VIP", saved()},
	{"advice keepalived_not_reloaded: priority 102, but 90", all(steering(vip.SteeringFit), stands(0, vip.Standing{Priority: 90, Steering: vip.SteeringFit}))},
}
