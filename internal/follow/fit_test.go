package follow

import (
	"testing"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// crowded is leftBehind with a holder that has room for one such group.
func crowded() *scene {
	s := leftBehind()
	s.Group.Needs = model.Needs{
		Resources: model.Resources{CPU: 500, MemoryMB: 600, DiskMB: 300},
		Drivers:   []string{"exec"}, Ports: []model.Port{{HostNetwork: "default", Number: 80}, {HostNetwork: "default", Number: 0}},
	}
	s.Cluster.Nodes[1].Room = &model.Room{
		Capacity: model.Resources{CPU: 2000, Cores: 2, MemoryMB: 1000, DiskMB: 1000},
		Drivers:  []string{"exec"}, HostNetworks: []string{"default"},
	}
	return s
}

func (s *scene) tenant(g model.Group) {
	room := s.Cluster.Nodes[1].Room
	room.Tenants = append(room.Tenants, model.Allocation{Group: g, Live: true})
}

func TestRefusalNamesItsCause(t *testing.T) {
	large := model.Needs{Resources: model.Resources{MemoryMB: 500}}
	onBackup := []model.Constraint{{Left: "${attr.vip.web.held}", Operator: "=", Right: "false"}}
	constrain := func(c model.Constraint) func(*scene) {
		return func(s *scene) { s.Group.Needs.Constraints = []model.Constraint{c} }
	}
	full := placement.Refusal{Reason: verdict.NoRoom, Detail: "n2 has 500 MiB of memory free, and the group needs 600"}
	for name, c := range map[string]struct {
		edit func(*scene)
		want placement.Refusal
	}{
		"it fits":        {func(*scene) {}, placement.Refusal{}},
		"exactly":        {func(s *scene) { s.Group.Needs.MemoryMB = 1000 }, placement.Refusal{}},
		"not inspected":  {func(s *scene) { s.Cluster.Nodes[1].Room = nil }, placement.Refusal{}},
		"not the holder": {(*scene).noHolder, placement.Refusal{Reason: verdict.NoDestination}},
		"memory":         {func(s *scene) { s.tenant(model.Group{Needs: large}) }, full},
		"whole cores": {func(s *scene) { s.tenant(model.Group{Needs: model.Needs{Resources: model.Resources{Cores: 2}}}) },
			placement.Refusal{Reason: verdict.NoRoom, Detail: "n2 has 0 MHz of CPU free, and the group needs 500"}},
		"disk": {func(s *scene) { s.Group.Needs.DiskMB = 1001 }, placement.Refusal{Reason: verdict.NoRoom, Detail: "n2 has 1000 MiB of disk free, and the group needs 1001"}},
		"a static port": {func(s *scene) {
			s.tenant(model.Group{Needs: model.Needs{Ports: []model.Port{{HostNetwork: "default", Number: 80}}}})
		},
			placement.Refusal{Reason: verdict.NoRoom, Detail: "n2 has given port 80 to another allocation"}},
		"other ports": {func(s *scene) {
			s.tenant(model.Group{Needs: model.Needs{Ports: []model.Port{{HostNetwork: "default", Number: 0}, {HostNetwork: "private", Number: 80}}}})
		}, placement.Refusal{}},
		"a tenant that leaves":    {func(s *scene) { s.tenant(model.Group{Needs: large, Constraints: onBackup}) }, placement.Refusal{}},
		"one that never follows":  {func(s *scene) { s.tenant(model.Group{Needs: large, Constraints: onBackup, Follow: "off"}) }, full},
		"a system job's own copy": {func(s *scene) { s.Group.Type = "system"; s.tenant(s.Group) }, placement.Refusal{}},
		"a constraint":            {constrain(model.Constraint{Left: "${meta.rack}", Operator: "=", Right: "r1"}), placement.Refusal{Reason: verdict.ConstraintUnmet, Detail: "n2 fails the constraint ${meta.rack} = r1"}},
		"a pre-release":           {constrain(model.Constraint{Left: "1.22.0-rc1", Operator: "semver", Right: ">= 1.8.0"}), placement.Refusal{}},
		"distinct_hosts": {func(s *scene) { constrain(model.Constraint{Operator: "distinct_hosts"})(s); s.tenant(s.Group) },
			placement.Refusal{Reason: verdict.ConstraintUnmet, Detail: "n2 has a copy already, and the job asks for distinct_hosts"}},
		"a driver": {func(s *scene) { s.Group.Needs.Drivers = []string{"docker"} }, placement.Refusal{Reason: verdict.ConstraintUnmet, Detail: `n2 has no healthy driver "docker"`}},
		"a volume": {func(s *scene) { s.Group.Needs.HostVolumes = []model.HostVolume{{Name: "certs"}} }, placement.Refusal{Reason: verdict.ConstraintUnmet, Detail: `n2 has no host volume "certs"`}},
		"a host network": {func(s *scene) { s.Group.Needs.Ports = []model.Port{{HostNetwork: "vip", Number: 0}} },
			placement.Refusal{Reason: verdict.NoHostNetwork, Detail: `n2 has no address in the host_network "vip"`}},
	} {
		s := crowded()
		c.edit(s)
		if got := placement.Refuses(s.Cluster.Nodes[1], s.Group); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
		if d := s.plan(0); (d.Action == decision.Stop) != (c.want == placement.Refusal{}) || d.Action == decision.Leave && (placement.Refusal{Reason: d.Reason, Detail: d.Detail}) != c.want {
			t.Errorf("%s: the verdict is %s %q %q", name, d.Reason, d.Action, d.Detail)
		}
		if s.Group.Follow = "strict"; s.plan(0).Action != decision.Stop {
			t.Errorf("%s: a strict follower stays", name)
		}
	}
}

func TestOnlyOneOfTwoIsStoppedForOnePlace(t *testing.T) {
	s := crowded()
	other := *s.Allocation
	other.ID, other.Group.Name = "b", "other"
	s.Allocations = append(s.Allocations, other)
	expect := func(when string, first, second verdict.Reason) {
		t.Helper()
		if plan := Plan(s.World, &s.memory); plan[0].Reason != first || plan[1].Reason != second {
			t.Errorf("%s: got %s and %s, want %s and %s", when, plan[0].Reason, plan[1].Reason, first, second)
		}
	}
	expect("in one pass", verdict.Misplaced, verdict.NoRoom)
	s.calling("a", decision.Stop)
	expect("while the stop is in flight", verdict.Stopping, verdict.NoRoom)
	s.called("a", decision.Stop, decision.Done, -second)
	expect("before the replacement shows", verdict.Stopping, verdict.NoRoom)

	room := s.Cluster.Nodes[1].Room
	s.Allocations[0].Group.Needs.Ports = nil
	room.Capacity.MemoryMB, room.Tenants = 1200, []model.Allocation{{Previous: "a", Group: s.Allocations[0].Group}}
	expect("with room for two, the replacement counts once", verdict.Stopping, verdict.Misplaced)
}

// The two nodes are not read at the same instant.
func TestAnAllocationsOwnReplacementIsNoLackOfRoom(t *testing.T) {
	s := crowded()
	s.Cluster.Nodes[1].Room.Tenants = []model.Allocation{{Previous: s.ID, Group: s.Group, Live: true}}
	if d := s.plan(0); d.Reason != verdict.Stopping || d.Action != decision.Leave {
		t.Errorf("the verdict is %s %q", d.Reason, d.Action)
	}
}
