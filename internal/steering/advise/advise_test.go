package advise

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestAdviceTellsOfTheHostsThatShareTheAddress(t *testing.T) {
	node := func(id, spec string, ready, eligible bool, standing vip.Standing) nomad.Node {
		n := nomad.Node{Declared: viptest.MustParse(spec), Node: model.Node{ID: id, Ready: ready, Eligible: eligible}}
		if standing.Steering != "" {
			n.Report = &hostreport.Report{VIPs: map[string]hostreport.VIP{n.Declared[0].Name: {Standing: standing}}}
		}
		return n
	}
	fit := vip.Standing{Keepalived: vip.KeepalivedRunning, Steering: vip.SteeringFit}
	self := node("self", "web=::1", true, false, fit)
	for name, c := range map[string]struct {
		peer nomad.Node
		want []share.Peer
	}{
		"fit":                {node("p", "web=::1", true, true, fit), []share.Peer{{ID: "p", Eligible: true}}},
		"renamed":            {node("p", "new=::1", true, true, fit), []share.Peer{{ID: "p", Eligible: true}}},
		"draining":           {node("p", "web=::1", true, false, fit), []share.Peer{{ID: "p"}}},
		"unknown":            {node("p", "web=::1", true, true, vip.Standing{}), []share.Peer{}},
		"down":               {node("p", "web=::1", false, true, fit), []share.Peer{}},
		"keepalived stopped": {node("p", "web=::1", true, true, vip.Standing{Keepalived: vip.KeepalivedStopped, Steering: vip.SteeringFit}), []share.Peer{}},
		"in FAULT":           {node("p", "web=::1", true, true, vip.Standing{Keepalived: vip.KeepalivedFault, Steering: vip.SteeringFit}), []share.Peer{}},
		"another site":       {node("p", "web=::2", true, true, fit), []share.Peer{}},
	} {
		if diff := cmp.Diff(share.Advice{Ineligible: true, Peers: c.want}, advise(self.Declared, "self", []nomad.Node{self, c.peer}, nil)["web"]); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestOnlyANewRequestForThisHostStartsAMove(t *testing.T) {
	vips := viptest.MustParse("web=::1")
	vips[0].FormerNames = []string{"old"}
	nodes := []nomad.Node{
		{Node: model.Node{ID: "self"}}, {Node: model.Node{ID: "peer"}, Declared: vips},
		{Node: model.Node{ID: "elsewhere"}, Declared: viptest.MustParse("web=::2")},
	}
	var ages requestAges
	now := time.Now()
	for _, step := range []struct {
		later      time.Duration
		name, node string
		serial     uint64
		want       string
	}{
		{0, "web", "self", 1, ""}, // it was there at the start
		{0, "web", "self", 2, share.ThisHost},
		{time.Second, "web", "self", 2, share.ThisHost},
		{newFor, "web", "self", 2, ""},
		{0, "old", "self", 3, share.ThisHost},
		{0, "web", "elsewhere", 4, ""},
		{0, "web", "", 5, ""},
	} {
		now = now.Add(step.later)
		requests, _ := ages.withoutOldTargets(&map[string]nomad.MoveRequest{step.name: {Serial: step.serial, NodeID: step.node}}, now)
		if got := advise(vips, "self", nodes, requests)["web"].Request; *got != (share.Request{Serial: step.serial, Target: step.want}) {
			t.Errorf("%v: got %v", step, got)
		}
	}
}
