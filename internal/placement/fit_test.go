package placement

import (
	"testing"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

func group(job, name string, needs model.Needs) model.Group {
	return model.Group{Job: model.JobID{Name: job}, Name: name, Type: "service", Needs: needs}
}

func node(name, rack string, room model.Room, tenants ...model.Group) model.Node {
	for _, g := range tenants {
		room.Tenants = append(room.Tenants, model.Allocation{Group: g, Live: true})
	}
	return model.Node{ID: name, Name: name, Ready: true, Eligible: true, Meta: map[string]string{"rack": rack}, Room: &room}
}

func TestRefusesWhatTheNodeLacks(t *testing.T) {
	room := model.Room{
		ReservableCores: 2, NetworkModes: []string{"host", "bridge"}, HostNetworks: []string{"default", "r1"},
		HostVolumes:   []model.HostVolume{{Name: "certs", ReadOnly: true}, {Name: "data"}},
		ReservedPorts: []model.PortRange{{First: 20, Last: 22}, {HostNetwork: "r1", First: 80, Last: 80}},
		Devices:       []model.Devices{{Vendor: "a", Type: "gpu", Model: "x", Count: 1}, {Vendor: "b", Type: "gpu", Model: "y", Count: 1}},
	}
	volume := func(v model.HostVolume) model.Needs { return model.Needs{HostVolumes: []model.HostVolume{v}} }
	port := func(network string, number int) model.Needs {
		return model.Needs{Ports: []model.Port{{HostNetwork: network, Number: number}}}
	}
	cores := func(n int) model.Needs { return model.Needs{Resources: model.Resources{Cores: n}} }
	gpus := func(vendor string, n int) model.Needs {
		return model.Needs{OtherDevices: []model.Devices{{Vendor: vendor, Type: "gpu", Count: n}}}
	}
	unmet := func(detail string) Refusal { return Refusal{verdict.ConstraintUnmet, "n " + detail} }
	full := func(detail string) Refusal { return Refusal{verdict.NoRoom, "n " + detail} }
	for name, c := range map[string]struct {
		needs, tenant  model.Needs
		maxAllocations int
		want           Refusal
	}{
		"a bridge":                     {needs: model.Needs{NetworkMode: "bridge"}},
		"a CNI network":                {needs: model.Needs{NetworkMode: "cni/a"}, want: unmet(`has no network of mode "cni/a"`)},
		"reading a read-only volume":   {needs: volume(model.HostVolume{Name: "certs", ReadOnly: true})},
		"writing it":                   {needs: volume(model.HostVolume{Name: "certs"}), want: unmet(`has the host volume "certs" read-only`)},
		"writing another":              {needs: volume(model.HostVolume{Name: "data"})},
		"per_alloc with no index":      {needs: volume(model.HostVolume{Name: "db", PerAlloc: true})},
		"a CSI volume":                 {needs: model.Needs{CSI: true}, want: unmet("has no healthy CSI plugin")},
		"below node_max_allocs":        {maxAllocations: 2},
		"at node_max_allocs":           {maxAllocations: 1, want: full("has reached its node_max_allocs of 1")},
		"a reserved port":              {needs: port("default", 22), want: full("has port 22 in its reserved_ports")},
		"the next port":                {needs: port("default", 23)},
		"reserved on its host network": {needs: port("${meta.rack}", 80), want: full("has port 80 in its reserved_ports")},
		"reserved on another":          {needs: port("default", 80)},
		"the last core":                {needs: cores(1), tenant: cores(1)},
		"too many cores":               {needs: cores(2), tenant: cores(1), want: full("has 1 cores free, and the group needs 2")},
		"devices of any vendor":        {needs: gpus("", 2)},
		"of a vendor that it lacks":    {needs: gpus("c", 1), want: full(`has 0 "c/gpu" devices free, and the group needs 1`)},
		"a device in use":              {needs: gpus("", 2), tenant: gpus("a", 1), want: full(`has 1 "gpu" devices free, and the group needs 2`)},
		"one that may be in use":       {needs: gpus("a", 1), tenant: gpus("", 1)},
	} {
		room.MaxAllocations = c.maxAllocations
		if got := Refuses(node("n", "r1", room, group("other", "g", c.tenant)), group("web", "g", c.needs)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestDistinctConstraintsCountTheJobsAllocations(t *testing.T) {
	own, sibling, stranger := group("web", "g", model.Needs{}), group("web", "h", model.Needs{}), group("other", "g", model.Needs{})
	leaving := own
	leaving.Constraints = []model.Constraint{{Left: "${attr.vip.held}", Operator: "=", Right: "true"}}
	hosts := func(value string, wholeJob bool) model.Constraint {
		return model.Constraint{Operator: model.DistinctHosts, Right: value, WholeJob: wholeJob}
	}
	racks := func(limit string, wholeJob bool) model.Constraint {
		return model.Constraint{Left: "${meta.rack}", Operator: model.DistinctProperty, Right: limit, WholeJob: wholeJob}
	}
	const rackFull = "n has ${meta.rack} = r1, where the job has reached its distinct_property limit of "
	for name, c := range map[string]struct {
		constraint                model.Constraint
		system                    bool
		here, sameRack, otherRack model.Group
		want                      string
	}{
		"hosts, a sibling":           {constraint: hosts("true", true), here: sibling, want: "n runs another group of the job, which asks for distinct_hosts"},
		"hosts, on the group":        {constraint: hosts("true", false), here: sibling},
		"hosts, turned off":          {constraint: hosts("0", true), here: own},
		"hosts, a system job":        {constraint: hosts("true", true), here: sibling, system: true},
		"hosts, another job":         {constraint: hosts("true", true), here: stranger, sameRack: own},
		"hosts, one that leaves":     {constraint: hosts("true", true), here: leaving},
		"racks, a copy":              {constraint: racks("", false), sameRack: own, want: rackFull + "1"},
		"racks, the one that leaves": {constraint: racks("", false), sameRack: leaving},
		"racks, in another rack":     {constraint: racks("", true), otherRack: own},
		"racks, on the group":        {constraint: racks("", false), sameRack: sibling},
		"racks, below the limit":     {constraint: racks("2", true), here: sibling},
		"racks, at the limit":        {constraint: racks("2", true), here: sibling, sameRack: own, want: rackFull + "2"},
		"no such property": {constraint: model.Constraint{Left: "${meta.row}", Operator: model.DistinctProperty},
			want: "n has no ${meta.row}, which the job's distinct_property needs"},
	} {
		g := group("web", "g", model.Needs{Constraints: []model.Constraint{c.constraint}})
		if c.system {
			g.Type = "system"
		}
		cluster := []model.Node{node("n", "r1", model.Room{}, c.here), node("a", "r1", model.Room{}, c.sameRack), node("b", "r2", model.Room{}, c.otherRack)}
		if got := Refuses(cluster[0], g, cluster...); got.Detail != c.want {
			t.Errorf("%s: got %q, want %q", name, got.Detail, c.want)
		}
	}
}
