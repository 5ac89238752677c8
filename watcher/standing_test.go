package watcher

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestReadyIsAbsentWhereItCannotBeKnown(t *testing.T) {
	run := func(state string) []model.Allocation {
		return []model.Allocation{{
			Live: true, Group: model.Group{Tasks: []model.Task{{Name: "t", Run: &model.Run{VIP: "web"}}}},
			Tasks: map[string]model.TaskState{"t": {State: state}},
		}}
	}
	eligible := model.Node{Eligible: true}
	for _, c := range []struct {
		keepalived vip.KeepalivedState
		steering   vip.SteeringState
		snapshot   follow.Snapshot
		want       []float64
	}{
		{vip.KeepalivedRunning, vip.SteeringOff, follow.Snapshot{Node: eligible, Allocations: run("running")}, []float64{1}},
		{vip.KeepalivedRunning, vip.SteeringOff, follow.Snapshot{Node: eligible, Allocations: run("pending")}, []float64{0}},
		{vip.KeepalivedRunning, vip.SteeringOff, follow.Snapshot{}, []float64{0}},
		{vip.KeepalivedRunning, vip.SteeringBroken, follow.Snapshot{Node: eligible}, []float64{0}},
		{vip.KeepalivedStopped, vip.SteeringFit, follow.Snapshot{Lost: true}, []float64{0}},
		{vip.KeepalivedUnknown, vip.SteeringFit, follow.Snapshot{Node: eligible}, nil},
		{vip.KeepalivedRunning, vip.SteeringFit, follow.Snapshot{Node: eligible, Lost: true}, nil},
	} {
		s := standings{views: &latest.Value[share.View]{}, snapshots: &latest.Value[follow.Snapshot]{}}
		s.snapshots.Set(c.snapshot)
		s.views.Set(share.View{
			Reading:   *viptest.Reading(viptest.MustParse("web=::1")),
			Standings: map[string]vip.Standing{"web": {Keepalived: c.keepalived, Steering: c.steering}},
		})
		registry := prometheus.NewRegistry()
		registry.MustRegister(prometheus.CollectorFunc(s.collect))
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
