package decide

import "testing"

// crowded is leftBehind with a holder that has room for one such group.
func crowded() *scene {
	s := leftBehind()
	s.Group.Needs = Needs{
		Resources: Resources{CPU: 500, MemoryMB: 600, DiskMB: 300},
		Drivers:   []string{"exec"}, Ports: []Port{{"default", 80}, {"default", 0}},
	}
	s.Cluster.Nodes[1].Room = &Room{
		Capacity: Resources{CPU: 2000, Cores: 2, MemoryMB: 1000, DiskMB: 1000},
		Drivers:  []string{"exec"}, HostNetworks: []string{"default"},
	}
	return s
}

func (s *scene) tenant(g Group) {
	room := s.Cluster.Nodes[1].Room
	room.Tenants = append(room.Tenants, Allocation{Group: g, Live: true})
}

func TestRefusalNamesItsCause(t *testing.T) {
	large := Needs{Resources: Resources{MemoryMB: 500}}
	onBackup := []Constraint{{"${attr.vip.web.held}", "=", "false"}}
	constrain := func(c Constraint) func(*scene) {
		return func(s *scene) { s.Group.Needs.Constraints = []Constraint{c} }
	}
	full := Refusal{NoRoom, "n2 has 500 MiB of memory free, and the group needs 600"}
	for name, c := range map[string]struct {
		edit func(*scene)
		want Refusal
	}{
		"it fits":        {func(*scene) {}, Refusal{}},
		"exactly":        {func(s *scene) { s.Group.Needs.MemoryMB = 1000 }, Refusal{}},
		"not inspected":  {func(s *scene) { s.Cluster.Nodes[1].Room = nil }, Refusal{}},
		"not the holder": {(*scene).noHolder, Refusal{Reason: NoDestination}},
		"memory":         {func(s *scene) { s.tenant(Group{Needs: large}) }, full},
		"whole cores": {func(s *scene) { s.tenant(Group{Needs: Needs{Resources: Resources{Cores: 2}}}) },
			Refusal{NoRoom, "n2 has 0 MHz of CPU free, and the group needs 500"}},
		"disk": {func(s *scene) { s.Group.Needs.DiskMB = 1001 }, Refusal{NoRoom, "n2 has 1000 MiB of disk free, and the group needs 1001"}},
		"a static port": {func(s *scene) { s.tenant(Group{Needs: Needs{Ports: []Port{{"default", 80}}}}) },
			Refusal{NoRoom, "n2 has given port 80 to another allocation"}},
		"other ports":             {func(s *scene) { s.tenant(Group{Needs: Needs{Ports: []Port{{"default", 0}, {"private", 80}}}}) }, Refusal{}},
		"a tenant that leaves":    {func(s *scene) { s.tenant(Group{Needs: large, Constraints: onBackup}) }, Refusal{}},
		"one that never follows":  {func(s *scene) { s.tenant(Group{Needs: large, Constraints: onBackup, Follow: "off"}) }, full},
		"a system job's own copy": {func(s *scene) { s.Group.Type = "system"; s.tenant(s.Group) }, Refusal{}},
		"a constraint":            {constrain(Constraint{"${meta.rack}", "=", "r1"}), Refusal{ConstraintUnmet, "n2 fails the constraint ${meta.rack} = r1"}},
		"a pre-release":           {constrain(Constraint{"1.22.0-rc1", "semver", ">= 1.8.0"}), Refusal{}},
		"distinct_hosts": {func(s *scene) { constrain(Constraint{Operator: "distinct_hosts"})(s); s.tenant(s.Group) },
			Refusal{ConstraintUnmet, "n2 has a copy already, and the job asks for distinct_hosts"}},
		"a driver": {func(s *scene) { s.Group.Needs.Drivers = []string{"docker"} }, Refusal{ConstraintUnmet, `n2 has no healthy driver "docker"`}},
		"a volume": {func(s *scene) { s.Group.Needs.HostVolumes = []string{"certs"} }, Refusal{ConstraintUnmet, `n2 has no host volume "certs"`}},
		"a host network": {func(s *scene) { s.Group.Needs.Ports = []Port{{"vip", 0}} },
			Refusal{NoHostNetwork, `n2 has no address in the host_network "vip"`}},
	} {
		s := crowded()
		c.edit(s)
		if got := s.Cluster.Nodes[1].Refuses(s.Group); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
		if d := s.plan(0); (d.Action == Stop) != (c.want == Refusal{}) || d.Action == Leave && (Refusal{d.Reason, d.Detail}) != c.want {
			t.Errorf("%s: the verdict is %s %q %q", name, d.Reason, d.Action, d.Detail)
		}
		if s.Group.Follow = "strict"; s.plan(0).Action != Stop {
			t.Errorf("%s: a strict follower stays", name)
		}
	}
}

func TestOnlyOneOfTwoIsStoppedForOnePlace(t *testing.T) {
	s := crowded()
	other := *s.Allocation
	other.ID, other.Group.Name = "b", "other"
	s.Allocations = append(s.Allocations, other)
	expect := func(when string, first, second Reason) {
		t.Helper()
		if plan := Plan(s.World, &s.memory); plan[0].Reason != first || plan[1].Reason != second {
			t.Errorf("%s: got %s and %s, want %s and %s", when, plan[0].Reason, plan[1].Reason, first, second)
		}
	}
	expect("in one pass", Misplaced, NoRoom)
	s.calling("a", Stop)
	expect("while the stop is in flight", Stopping, NoRoom)
	s.called("a", Stop, Done, -second)
	expect("before the replacement shows", Stopping, NoRoom)

	room := s.Cluster.Nodes[1].Room
	s.Allocations[0].Group.Needs.Ports = nil
	room.Capacity.MemoryMB, room.Tenants = 1200, []Allocation{{Previous: "a", Group: s.Allocations[0].Group}}
	expect("with room for two, the replacement counts once", Stopping, Misplaced)
}
