package inspect

import (
	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// steering puts both nodes in one state, and gives n1 the config that goes with it.
func steering(state vip.SteeringState) func(*Snapshot) {
	return func(h *Snapshot) {
		in := keepalived.Instance{Name: "web", Priority: 102, At: keepalived.Position{File: "k.conf", Line: 1}}
		if state.Works() {
			pasted(&in)
		}
		if state != vip.SteeringOff {
			h.Agent.Plugins[1].TrackDir = "/track"
		}
		h.Instances, h.InFiles = []keepalived.Instance{in}, reading(webSpec).VIPs()
		for i, n := range h.Nodes {
			stands(i, vip.Standing{Priority: 102 - 2*i, Steering: state})(h)
			n.Attributes[attribute.SteerNamespaces] = "default,edge"
		}
	}
}

func pasted(in *keepalived.Instance) {
	in.TrackFiles = []keepalived.TrackFile{{Name: "web", Path: "/track/web", Weight: 150}}
}

func steeringJob(namespace string) func(*Snapshot) {
	return with(runner(), func(g *model.Group) { g.Job.Namespace, g.Tasks[0].Run.Steer = namespace, true; shared(g) })
}

var steeringDiagnoses = []diagnosis{
	{"broken steering_failing: on n2, since the disk is full", func(h *Snapshot) {
		steering(vip.SteeringFit)(h)
		stand(h, 1, func(s *vip.Standing) { s.Problem = "the disk is full" })
	}},
	{"", steering(vip.SteeringOff)},
	{"", all(steering(vip.SteeringFit), steeringJob("edge"))},
	{"advice steering_offadvice steering_setup: file /run/nomad-vip/track/web", all(steering(vip.SteeringOff), steeringJob("other"))},
	{"broken steering_off: other hosts steer VIP web", all(steering(vip.SteeringFit), stands(1, vip.Standing{Steering: vip.SteeringOff}))},
	{"broken track_dir_missing: /track", all(steering(vip.SteeringFit), func(h *Snapshot) { h.NoTrackDir = true })},
	{"broken steering_setupbroken steering_setup: track_file web {\n    file /track/web\n    weight 150\n}", all(steering(vip.SteeringUntracked), steeringJob("default"))},
	{"advice steering_setup: does not track /track/web", all(steering(vip.SteeringUntracked), with(follower(), nil))},
	{"broken steering_setup: n2 from 200 to 100", all(steering(vip.SteeringFit), stands(1, vip.Standing{Priority: 200, Steering: vip.SteeringFit}))},
	{"advice steering_setup: same priority", all(steering(vip.SteeringFit), stands(1, vip.Standing{Priority: 102, Steering: vip.SteeringFit}))},
	{"broken steering_setup: keepalived on n2 does not", all(steering(vip.SteeringFit), stands(1, vip.Standing{Steering: vip.SteeringUntracked}))},
	{"broken steering_setup: may read the agent", all(steering(vip.SteeringUntracked), steeringJob("default"), func(h *Snapshot) { h.Agent, h.PluginFiles = nil, nil })},
	{"advice steering_setup: VIP db", all(steering(vip.SteeringFit), func(h *Snapshot) { h.Instances = append(h.Instances, keepalived.Instance{Name: "db", Priority: 100}) })},
	{"advice keepalived_not_reloaded: steers web", all(steering(vip.SteeringUntracked), func(h *Snapshot) { pasted(&h.Instances[0]) })},
	{"broken steering_unadvised: on n2,", all(steering(vip.SteeringFit), func(h *Snapshot) { h.Nodes[1].Report.Advised = false })},
	{`broken steer_not_allowed: job other/app: it has -steer, but the namespace "other"`, all(steering(vip.SteeringFit), steeringJob("other"))},
}
