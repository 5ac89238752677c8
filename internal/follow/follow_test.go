package follow

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

var (
	stopped       = ruling{reason: verdict.Misplaced, action: decision.Stop, cluster: true}
	stoppedStrict = ruling{reason: verdict.Misplaced, action: decision.Stop}

	awaitingServers = ruling{reason: verdict.AwaitingServers, again: 45 * second, cluster: true}
	serversBehind   = ruling{reason: verdict.ServersBehind, again: 45 * second}
)

// leftBehind is a follower whose VIP has moved to n2, as all know.
func leftBehind() *scene {
	s := newScene(model.Group{Constraints: []model.Constraint{onHolder}, Revision: model.Revision{Created: 7, Version: 3}}, false)
	s.Cluster = &Cluster{Nodes: []model.Node{s.Node, nodeOf("n2", true)}}
	return s
}

func (s *scene) vipBack()  { s.kernel(true, longAgo); s.Node = nodeOf("n1", true) }
func (s *scene) noHolder() { s.Cluster.Nodes[1] = nodeOf("n2", false) }

func (s *scene) halt(r model.Revision) {
	s.Cluster.Halted = map[model.JobID]model.Revision{s.Group.Job: r}
}

func TestFollowWaitsForBothViews(t *testing.T) {
	judge(t, leftBehind, []row{
		{"both say misplaced", func(*scene) {}, stopped},
		{"both say in place", (*scene).vipBack, ruling{reason: verdict.InPlace}},
		{"only the kernel", func(s *scene) { s.kernel(false, 0); s.Node = nodeOf("n1", true) }, awaitingServers},
		{"only the kernel, for long", func(s *scene) { s.Node = nodeOf("n1", true) }, ruling{reason: verdict.ServersStale, cluster: true}},
		{"only the servers", func(s *scene) { s.kernel(true, 0) }, serversBehind},
		{"only the servers, for long", func(s *scene) { s.kernel(true, -45*second) }, ruling{reason: verdict.ServersStale}},
		{"unknown", func(s *scene) { s.Kernel.Unknown = true }, ruling{reason: verdict.ReadingUnknown}},
		{"unknown, last in place", func(s *scene) { s.vipBack(); s.Kernel.Unknown = true }, ruling{reason: verdict.InPlace}},
		{"ended", func(s *scene) { s.Live = false }, ruling{}},
		{"a bystander", func(s *scene) { s.Group.Constraints = nil }, ruling{}},
	})
}

func TestFollowEveryWay(t *testing.T) {
	for _, g := range []model.Group{
		{Constraints: []model.Constraint{{Left: "${attr.vip.held}", Operator: "=", Right: "true"}}},
		{Constraints: []model.Constraint{{Left: "${meta.vip.held}", Operator: "=", Right: "true"}}},
		{Constraints: []model.Constraint{{Left: "false", Operator: "!=", Right: "${meta.vip.web.held}"}}},
		{Constraints: []model.Constraint{{Left: "${attr.vip.web.held}", Operator: "!=", Right: "${meta.unwanted}"}}},
		{Devices: []model.DeviceRequest{{Name: "web", Count: 1}}},
		{Devices: []model.DeviceRequest{{Name: "", Count: 1}}},
	} {
		t.Run(fmt.Sprint(g.Constraints, g.Devices), func(t *testing.T) {
			views := func(kernel, servers bool) func(*scene) {
				return func(s *scene) {
					s.Group.Constraints, s.Group.Devices = g.Constraints, g.Devices
					s.kernel(kernel, 0)
					s.Node = nodeOf("n1", servers)
					s.Node.Meta["unwanted"], s.Cluster.Nodes[1].Meta["unwanted"] = "false", "false"
				}
			}
			judge(t, leftBehind, []row{
				{"held", views(true, true), ruling{reason: verdict.InPlace}},
				{"just lost", views(false, true), awaitingServers},
				{"lost", views(false, false), stopped},
				{"back", views(true, false), serversBehind},
			})
		})
	}
}

func TestFollowOnlyWatchedVIPs(t *testing.T) {
	other := func(s *scene) { s.Kernel = &vip.Reading{States: []vip.State{stateOf("db", false, at(longAgo))}} }
	anyHeld := func(value string) []model.Constraint {
		return []model.Constraint{{Left: "${attr.vip.held}", Operator: "=", Right: value}}
	}
	gone := func(s *scene) { other(s); delete(s.Node.Attributes, "vip.web.held"); s.Node.Devices = nil }
	away := []model.Constraint{{Left: "${attr.vip.web.held}", Operator: "!=", Right: "true"}}
	unwatched := ruling{reason: verdict.VIPUnwatched}
	judge(t, leftBehind, []row{
		{"an attribute", other, unwatched},
		{"a device", func(s *scene) {
			other(s)
			s.Group.Constraints, s.Group.Devices = nil, []model.DeviceRequest{{Name: "web", Count: 1}}
		}, unwatched},
		{"any device", func(s *scene) {
			other(s)
			s.Group.Constraints, s.Group.Devices = nil, []model.DeviceRequest{{Name: "", Count: 1}}
		}, unwatched},
		{"vip.held, true by that VIP", func(s *scene) { s.vipBack(); other(s); s.Group.Constraints = anyHeld("true") }, unwatched},
		{"a backup, on that VIP's holder", func(s *scene) { s.vipBack(); other(s); s.Group.Constraints = anyHeld("false") }, unwatched},
		{"vip.held, the config never read", func(s *scene) { s.Kernel, s.Group.Constraints = &vip.Reading{Partial: true}, anyHeld("true") }, unwatched},
		{"vip.held, false by all", func(s *scene) { other(s); s.Group.Constraints = anyHeld("true") }, stopped},
		{"no longer declared on this node", func(s *scene) { other(s); delete(s.Node.Attributes, "vip.web.held") }, unwatched},
		{"no longer declared, and strict", func(s *scene) { gone(s); s.Group.Follow = "strict" }, unwatched},
		{"a device that is no longer declared", func(s *scene) {
			gone(s)
			s.Group.Constraints, s.Group.Devices = nil, []model.DeviceRequest{{Name: "web", Count: 1}}
		}, unwatched},
		{"renamed", func(s *scene) { gone(s); s.Kernel.States[0].FormerNames = []string{"web"} }, unwatched},
		{"a backup, renamed", func(s *scene) { gone(s); s.Kernel.States[0].FormerNames, s.Group.Constraints = []string{"web"}, away }, unwatched},
		{"a backup, on a node that never had the VIP", func(s *scene) { gone(s); s.Group.Constraints = away }, ruling{reason: verdict.InPlace}},
	})
}

func TestFollowNeedsADestination(t *testing.T) {
	nowhere, halted := ruling{reason: verdict.NoDestination, cluster: true}, ruling{reason: verdict.DeploymentHalted, cluster: true}
	judge(t, leftBehind, []row{
		{"not read yet", func(s *scene) { s.Cluster = nil }, ruling{reason: verdict.AwaitingCluster, cluster: true}},
		{"no holder", (*scene).noHolder, nowhere},
		{"no holder yet", func(s *scene) { s.noHolder(); s.kernel(false, -6*second) },
			ruling{reason: verdict.AwaitingDestination, again: 9 * second, cluster: true}},
		{"the holder is down", func(s *scene) { s.Cluster.Nodes[1].Ready = false }, nowhere},
		{"the holder drains", func(s *scene) { s.Cluster.Nodes[1].Eligible = false }, nowhere},
		{"the list is behind on this node", func(s *scene) { s.Cluster.Nodes = []model.Node{nodeOf("n1", true)} }, nowhere},
		{"a backup, on the holder", func(s *scene) {
			s.vipBack()
			s.noHolder()
			s.Group.Constraints = []model.Constraint{{Left: "${attr.vip.web.held}", Operator: "!=", Right: "true"}}
		}, stopped},
		{"its deployment failed", func(s *scene) { s.halt(model.Revision{Created: 7, Version: 3}) }, halted},
		{"a later deployment failed", func(s *scene) { s.halt(model.Revision{Created: 7, Version: 4}) }, halted},
		{"an earlier deployment failed", func(s *scene) { s.halt(model.Revision{Created: 7, Version: 2}) }, stopped},
		{"a purged job's deployment failed", func(s *scene) { s.halt(model.Revision{Created: 5, Version: 3}) }, stopped},
		{"a system job's deployment failed", func(s *scene) { s.halt(model.Revision{Created: 7, Version: 3}); s.Group.Type = "system" }, stopped},
	})
}

func TestFollowModes(t *testing.T) {
	mode := func(kind, follow string, more ...func(*scene)) func(*scene) {
		return func(s *scene) {
			s.Group.Type, s.Group.Follow = kind, follow
			for _, edit := range more {
				edit(s)
			}
		}
	}
	off, invalid := ruling{reason: verdict.FollowOff}, ruling{reason: verdict.FollowInvalid}
	judge(t, leftBehind, []row{
		{"service", mode("service", ""), stopped},
		{"system", mode("system", ""), stopped},
		{"batch", mode("batch", ""), off},
		{"sysbatch", mode("sysbatch", ""), off},
		{"batch, auto", mode("batch", "auto"), stopped},
		{"sysbatch, strict", mode("sysbatch", "strict"), stoppedStrict},
		{"off", mode("service", "off"), off},
		{"off, in place", mode("service", "off", (*scene).vipBack), ruling{reason: verdict.InPlace}},
		{"case and space", mode("service", " Off\n"), off},
		{"misspelt", mode("service", "of"), invalid},
		{"misspelt, in place", mode("service", "false", (*scene).vipBack), invalid},
		{"strict, no holder", mode("service", "strict", (*scene).noHolder), stoppedStrict},
		{"strict, no cluster", mode("service", "strict", func(s *scene) { s.Cluster = nil }), stoppedStrict},
		{"strict, halted", mode("service", "strict", func(s *scene) { s.halt(model.Revision{Created: 7, Version: 3}) }), stoppedStrict},
		{"strict, servers behind", mode("service", "strict", func(s *scene) { s.Node = nodeOf("n1", true) }), ruling{reason: verdict.ServersStale}},
		{"strict, unknown", mode("service", "strict", func(s *scene) { s.Kernel.Unknown = true }), ruling{reason: verdict.ReadingUnknown}},
	})
}

func TestFollowStopsOnce(t *testing.T) {
	stopping := ruling{reason: verdict.Stopping}
	judge(t, leftBehind, []row{
		{"in flight", func(s *scene) { s.calling("a", decision.Stop) }, stopping},
		{"a restart in flight", func(s *scene) { s.calling("a", decision.Restart) }, ruling{reason: verdict.Restarting, cluster: true}},
		{"sent", func(s *scene) { s.called("a", decision.Stop, decision.Done, -second) }, ruling{reason: verdict.Stopping, again: 14 * second}},
		{"sent, and never marked", func(s *scene) { s.called("a", decision.Stop, decision.Done, -15*second) }, stopped},
		{"just failed", func(s *scene) { s.called("a", decision.Stop, decision.Failed, -400*ms) }, ruling{reason: verdict.Stopping, again: 600 * ms, cluster: true}},
		{"failed", func(s *scene) { s.called("a", decision.Stop, decision.Failed, -second) }, stopped},
		{"failed, and the VIP is back", func(s *scene) { s.called("a", decision.Stop, decision.Failed, -second); s.vipBack() }, ruling{reason: verdict.InPlace}},
		{"marked by another", func(s *scene) { s.Migrating = true }, stopping},
		{"marked, the scheduler busy", func(s *scene) { s.called("a", decision.Stop, decision.Done, -time.Minute); s.Migrating = true }, stopping},
		{"marked, the answer lost", func(s *scene) { s.called("a", decision.Stop, decision.Failed, -second); s.Migrating = true }, stopping},
		{"its predecessor was just stopped here", func(s *scene) { s.called("before", decision.Stop, decision.Done, -second) },
			ruling{reason: verdict.BackingOff, again: second, cluster: true}},
	})
}

func TestFollowBacksOffWithoutStranding(t *testing.T) {
	s := leftBehind()
	var last time.Duration
	landAgain := func() time.Duration {
		s.ID, s.Previous = s.ID+"'", s.ID
		before := last
		last = s.act(t, last)
		return (last - before) / second
	}
	var waits []time.Duration
	for range 70 {
		waits = append(waits, landAgain())
	}
	if want := append([]time.Duration{0, 2, 4, 8, 16}, slices.Repeat([]time.Duration{30}, 65)...); !slices.Equal(waits, want) {
		t.Errorf("waited %d s, want %d", waits, want)
	}

	s.ID, s.Previous = "in place", s.ID
	s.vipBack()
	s.plan(last)
	s.kernel(false, longAgo)
	s.Node = nodeOf("n1", false)
	if got := s.act(t, last); got != last {
		t.Errorf("after a stop that helped, the next waited %s", got-last)
	}
}

func TestFailingStopIsRepeatedLessAndLessOften(t *testing.T) {
	s := leftBehind()
	var waits []time.Duration
	for now := time.Duration(0); len(waits) < 6; now += waits[len(waits)-1] * second {
		s.memory.Began(s.plan(now), s.Now)
		s.memory.Ended("a", decision.Failed, s.Now)
		waits = append(waits, s.plan(now).Again.Sub(s.Now)/second)
	}
	if want := []time.Duration{1, 2, 4, 8, 15, 15}; !slices.Equal(waits, want) {
		t.Errorf("waited %d s, want %d", waits, want)
	}
}
