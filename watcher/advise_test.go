package watcher

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steer"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestAdviceTellsOfTheHostsThatShareTheAddress(t *testing.T) {
	node := func(id, spec string, ready, eligible bool, standing vip.Standing) nomadapi.Node {
		n := nomadapi.Node{Declared: viptest.MustParse(spec), Node: decide.Node{ID: id, Ready: ready, Eligible: eligible}}
		n.Attributes = attribute.OfStandings(map[string]vip.Standing{n.Declared[0].Name: standing})
		return n
	}
	fit := vip.Standing{Keepalived: vip.KeepalivedRunning, Steering: vip.SteeringFit}
	self := node("self", "web=::1", true, false, fit)
	for name, c := range map[string]struct {
		peer nomadapi.Node
		want steer.Advice
	}{
		"fit":                {node("p", "web=::1", true, true, fit), steer.Advice{OtherEligible: true, FitPeers: []string{"p"}}},
		"renamed":            {node("p", "new=::1", true, true, fit), steer.Advice{OtherEligible: true, FitPeers: []string{"p"}}},
		"an earlier release": {node("p", "web=::1", true, true, vip.Standing{}), steer.Advice{OtherEligible: true}},
		"draining":           {node("p", "web=::1", true, false, fit), steer.Advice{LastResort: true}},
		"down":               {node("p", "web=::1", false, true, fit), steer.Advice{}},
		"keepalived stopped": {node("p", "web=::1", true, true, vip.Standing{Keepalived: vip.KeepalivedStopped, Steering: vip.SteeringFit}), steer.Advice{}},
		"another site":       {node("p", "web=::2", true, true, fit), steer.Advice{}},
	} {
		c.want.Ineligible = true
		if diff := cmp.Diff(c.want, advise(self.Declared, "self", []nomadapi.Node{self, c.peer}, nil)["web"]); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestOnlyANewRequestForThisVIPsHostsStartsAMove(t *testing.T) {
	vips := viptest.MustParse("web=::1")
	vips[0].FormerNames = []string{"old"}
	nodes := []nomadapi.Node{
		{Node: decide.Node{ID: "self"}}, {Node: decide.Node{ID: "peer"}, Declared: vips},
		{Node: decide.Node{ID: "elsewhere"}, Declared: viptest.MustParse("web=::2")},
	}
	var ages requestAges
	now := time.Now()
	for _, step := range []struct {
		later      time.Duration
		name, node string
		serial     uint64
		want       steer.Target
	}{
		{0, "web", "self", 1, ""}, // it was there at the start
		{0, "web", "self", 2, steer.ThisHost},
		{time.Second, "web", "self", 2, steer.ThisHost},
		{newFor, "web", "self", 2, ""},
		{0, "old", "peer", 3, steer.OtherHost},
		{0, "web", "elsewhere", 4, ""},
		{0, "web", "", 5, ""},
	} {
		now = now.Add(step.later)
		requests, _ := ages.withoutOldTargets(&map[string]nomadapi.MoveRequest{step.name: {Serial: step.serial, NodeID: step.node}}, now)
		if got := advise(vips, "self", nodes, requests)["web"].Request; *got != (steer.Request{Serial: step.serial, Target: step.want}) {
			t.Errorf("%v: got %v", step, got)
		}
	}
}

func TestReadyIsAbsentWhereItCannotBeKnown(t *testing.T) {
	run := func(state string) []decide.Allocation {
		return []decide.Allocation{{
			Live: true, Group: decide.Group{Tasks: []decide.Task{{Name: "t", Run: &decide.Run{VIP: "web"}}}},
			Tasks: map[string]decide.TaskState{"t": {State: state}},
		}}
	}
	eligible := decide.Node{Eligible: true}
	for _, c := range []struct {
		keepalived vip.KeepalivedState
		steering   vip.SteeringState
		snapshot   decide.Snapshot
		want       []float64
	}{
		{vip.KeepalivedRunning, vip.SteeringOff, decide.Snapshot{Node: eligible, Allocations: run("running")}, []float64{1}},
		{vip.KeepalivedRunning, vip.SteeringOff, decide.Snapshot{Node: eligible, Allocations: run("pending")}, []float64{0}},
		{vip.KeepalivedRunning, vip.SteeringOff, decide.Snapshot{}, []float64{0}},
		{vip.KeepalivedRunning, vip.SteeringBroken, decide.Snapshot{Node: eligible}, []float64{0}},
		{vip.KeepalivedStopped, vip.SteeringFit, decide.Snapshot{Lost: true}, []float64{0}},
		{vip.KeepalivedUnknown, vip.SteeringFit, decide.Snapshot{Node: eligible}, nil},
		{vip.KeepalivedRunning, vip.SteeringFit, decide.Snapshot{Node: eligible, Lost: true}, nil},
	} {
		s := standings{views: &latest.Value[share.View]{}, snapshots: &latest.Value[decide.Snapshot]{}}
		s.snapshots.Set(c.snapshot)
		s.views.Set(share.View{
			Reading:   *viptest.Reading(viptest.MustParse("web=::1")),
			Standings: map[string]vip.Standing{"web": {Keepalived: c.keepalived, Steering: c.steering}},
		})
		registry := prometheus.NewRegistry()
		registry.MustRegister(s)
		families, err := registry.Gather()
		var got []float64
		for _, family := range families {
			if family.GetName() == "nomad_vip_ready" {
				got = append(got, family.GetMetric()[0].GetGauge().GetValue())
			}
		}
		if err != nil || !cmp.Equal(got, c.want) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
