package placement

import (
	"slices"
	"strconv"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

func TestConstraints(t *testing.T) {
	node := model.Node{
		ID: "id-1", Name: "n1", Datacenter: "dc1", Pool: "edge", Class: "small",
		Attributes: map[string]string{
			"vip.held": "true", "vip.web.held": "true", "vip.db.held": "false",
			"vip.web.address": "192.0.2.100", "vip.web.addresses": "192.0.2.100,2001:db8::100", "vip.web.interface": "9",
			"unique.vip.host_addresses": "192.0.2.1,192.0.2.100,2001:db8::100",
		},
		Meta: map[string]string{"vip.held": "false", "wanted": "true", "empty": ""},
	}
	const (
		yes, no, missing = "${attr.vip.web.held}", "${attr.vip.db.held}", "${attr.vip.mail.held}"
		address, both    = "${attr.vip.web.address}", "${attr.vip.web.addresses}"
		nine, host       = "${attr.vip.web.interface}", "${attr.unique.vip.host_addresses}"
	)
	type pairs [][2]string
	for _, tc := range []struct {
		operators  []string
		met, unmet pairs
	}{
		{
			[]string{"=", "==", "is"},
			pairs{
				{yes, "true"}, {"true", yes}, {no, "false"}, {yes, "${attr.vip.held}"}, {yes, "${meta.wanted}"}, {"${meta.vip.held}", "false"},
				{"${node.unique.id}", "id-1"}, {"${node.unique.name}", "n1"}, {"${node.datacenter}", "dc1"},
				{"${node.pool}", "edge"}, {"${node.class}", "small"}, {"${meta.empty}", ""},
			},
			pairs{
				{no, "true"}, {yes, "True"}, {yes, " true"}, {yes, no}, {"${meta.vip.held}", "true"},
				{missing, "false"}, {missing, ""}, {"", missing}, {missing, missing}, {"${node.other}", ""}, {"${other}", "${other}"},
			},
		},
		{
			[]string{"!=", "not"},
			pairs{{no, "true"}, {"true", no}, {yes, no}, {missing, "true"}, {missing, "false"}, {yes, missing}},
			pairs{{yes, "true"}, {yes, "${attr.vip.held}"}, {missing, missing}, {missing, ""}},
		},
		{[]string{"is_set"}, pairs{{yes, ""}, {no, ""}, {no, missing}, {"${meta.empty}", ""}}, pairs{{missing, ""}, {missing, yes}}},
		{[]string{"is_not_set"}, pairs{{missing, ""}, {"${meta.vip.web.held}", ""}}, pairs{{yes, ""}, {no, ""}}},
		{
			[]string{"<"},
			pairs{{no, "true"}, {no, yes}, {nine, "10"}, {nine, "9.5"}, {address, "192.0.2.99"}},
			pairs{{yes, "true"}, {yes, no}, {nine, "10th"}, {missing, "true"}, {no, missing}},
		},
		{[]string{"<="}, pairs{{no, yes}, {yes, "true"}, {nine, "9.0"}}, pairs{{yes, no}, {"10", nine}, {missing, "true"}}},
		{[]string{">"}, pairs{{yes, "false"}, {"10", nine}, {nine, "10th"}}, pairs{{yes, "true"}, {no, yes}, {yes, missing}}},
		{[]string{">="}, pairs{{yes, no}, {yes, "true"}, {nine, "09"}}, pairs{{no, yes}, {nine, "10"}, {missing, missing}}},
		{
			[]string{"regexp"},
			pairs{{yes, "^true$"}, {yes, "ru"}, {host, `192\.0\.2\.100`}, {host, address}},
			pairs{{no, "true"}, {yes, "("}, {missing, ".*"}, {yes, missing}},
		},
		{
			[]string{"set_contains", "set_contains_all"},
			pairs{{host, "192.0.2.100"}, {host, " 2001:db8::100 , 192.0.2.1"}, {host, both}, {"false, true", yes}},
			pairs{{host, "192.0.2.10"}, {host, "192.0.2.1,192.0.2.2"}, {both, host}, {host, ""}, {missing, ""}, {host, missing}},
		},
		{
			[]string{"set_contains_any"},
			pairs{{host, "192.0.2.2, 192.0.2.1"}, {both, host}, {yes, "true,yes"}},
			pairs{{host, "192.0.2.2,192.0.2.10"}, {no, "true,yes"}, {missing, ""}, {host, missing}},
		},
		{
			[]string{"version", "semver"},
			pairs{{nine, ">= 8, < 10"}, {"9.0.0", nine}},
			pairs{{nine, "> 9"}, {nine, "newest"}, {yes, ">= 0"}, {missing, ">= 0"}},
		},
		{[]string{"distinct_hosts", "distinct_property"}, pairs{{yes, "1"}, {missing, ""}}, nil},
		{[]string{"from_a_later_release"}, pairs{{no, "true"}}, pairs{{missing, "true"}}},
	} {
		for _, operator := range tc.operators {
			for i, pair := range slices.Concat(tc.met, tc.unmet) {
				c := model.Constraint{Left: pair[0], Operator: operator, Right: pair[1]}
				if got, want := Meets(node, model.Group{Constraints: []model.Constraint{c}}), i < len(tc.met); got != want {
					t.Errorf("%v: met = %t, want %t", c, got, want)
				}
			}
		}
	}
	if Meets(node, model.Group{Constraints: []model.Constraint{{Left: yes, Operator: "=", Right: "true"}, {Left: no, Operator: "=", Right: "true"}}}) {
		t.Error("one constraint of two was enough")
	}
}

func TestDeviceRequests(t *testing.T) {
	one, two := map[string]bool{"web": true, "db": false}, map[string]bool{"web": true, "db": true, "mail": false}
	for _, tc := range []struct {
		name     string
		devices  map[string]bool
		requests []model.DeviceRequest
		want     bool
	}{
		{"none wanted", nil, nil, true},
		{"held", one, []model.DeviceRequest{{Name: "web", Count: 1}}, true},
		{"not held", one, []model.DeviceRequest{{Name: "db", Count: 1}}, false},
		{"not declared", one, []model.DeviceRequest{{Name: "mail", Count: 1}}, false},
		{"any", one, []model.DeviceRequest{{Name: "", Count: 1}}, true},
		{"any of none", map[string]bool{"web": false}, []model.DeviceRequest{{Name: "", Count: 1}}, false},
		{"any two of one", one, []model.DeviceRequest{{Name: "", Count: 2}}, false},
		{"any two of two", two, []model.DeviceRequest{{Name: "", Count: 2}}, true},
		{"two of one name", two, []model.DeviceRequest{{Name: "web", Count: 2}}, false},
		{"two names", two, []model.DeviceRequest{{Name: "web", Count: 1}, {Name: "db", Count: 1}}, true},
		{"two tasks, one VIP", one, []model.DeviceRequest{{Name: "", Count: 1}, {Name: "", Count: 1}}, false},
		{"a name and any, one VIP", one, []model.DeviceRequest{{Name: "web", Count: 1}, {Name: "", Count: 1}}, false},
		{"a name and any, two VIPs", two, []model.DeviceRequest{{Name: "web", Count: 1}, {Name: "", Count: 1}}, true},
	} {
		if got := Meets((model.Node{Devices: tc.devices}), model.Group{Devices: tc.requests}); got != tc.want {
			t.Errorf("%s: met = %t, want %t", tc.name, got, tc.want)
		}
	}
}

func TestConstraintKeys(t *testing.T) {
	for _, tc := range []struct {
		left, right string
		keys        []string
		detail      bool
	}{
		{"${attr.vip.held}", "true", []string{"vip.held"}, false},
		{"true", "${attr.vip.web.held}", []string{"vip.web.held"}, false},
		{"${meta.vip.held}", "true", []string{"vip.held"}, true},
		{"${attr.unique.vip.host_addresses}", "${attr.vip.web.address}", []string{"unique.vip.host_addresses", "vip.web.address"}, false},
		{"${attr.vip.web.address}", "${attr.unique.network.ip-address}", []string{"vip.web.address"}, true},
		{"${attr.vip.web.interface}", "${node.class}", []string{"vip.web.interface"}, false},
		{"${meta.vip.tier}", "gold", nil, true},
		{"${meta.vip.web.owner}", "ops", nil, true},
		{"${node.vip.held}", "vip.held", nil, false},
	} {
		c := model.Constraint{Left: tc.left, Operator: "=", Right: tc.right}
		if got := c.Keys(); !slices.Equal(got, tc.keys) {
			t.Errorf("%v: keys = %q, want %q", c, got, tc.keys)
		}
		if got := NeedsNodeDetail((model.Group{Constraints: []model.Constraint{c}})); got != tc.detail {
			t.Errorf("%v: needs node detail = %t, want %t", c, got, tc.detail)
		}
	}
	if !NeedsNodeDetail((model.Group{Devices: []model.DeviceRequest{{Name: "web", Count: 1}}})) {
		t.Error("the list of nodes was taken to carry devices")
	}
}

func TestAccepts(t *testing.T) {
	for _, tc := range []struct {
		name string
		edit func(*model.Node, *model.Group)
		want bool
	}{
		{"the holder", func(*model.Node, *model.Group) {}, true},
		{"a backup", func(n *model.Node, _ *model.Group) { *n = nodeThatHolds(false) }, false},
		{"down, still saying true", func(n *model.Node, _ *model.Group) { n.Ready = false }, false},
		{"draining", func(n *model.Node, _ *model.Group) { n.Eligible = false }, false},
		{"a listed datacenter", func(_ *model.Node, g *model.Group) { g.Datacenters = []string{"dc2", "dc1"} }, true},
		{"another datacenter", func(_ *model.Node, g *model.Group) { g.Datacenters = []string{"dc2", "dc"} }, false},
		{"a datacenter by prefix", func(_ *model.Node, g *model.Group) { g.Datacenters = []string{"dc*"} }, true},
		{"a star spans a slash", func(n *model.Node, g *model.Group) { n.Datacenter, g.Datacenters = "eu/west", []string{"eu*"} }, true},
		{"a star in the middle", func(n *model.Node, g *model.Group) {
			n.Datacenter, g.Datacenters = "eu-west-1", []string{"eu*2", "us*1"}
		}, false},
		{"only a star is special", func(_ *model.Node, g *model.Group) { g.Datacenters = []string{"dc?", "dc[12]", "dc.", "d.*"} }, false},
		{"its pool", func(_ *model.Node, g *model.Group) { g.Pool = "default" }, true},
		{"another pool", func(_ *model.Node, g *model.Group) { g.Pool = "edge" }, false},
		{"every pool", func(_ *model.Node, g *model.Group) { g.Pool = "all" }, true},
	} {
		node, group := nodeThatHolds(true), model.Group{Constraints: []model.Constraint{{Left: "${attr.vip.web.held}", Operator: "=", Right: "true"}}}
		tc.edit(&node, &group)
		if got := Accepts(node, group); got != tc.want {
			t.Errorf("%s: accepts = %t, want %t", tc.name, got, tc.want)
		}
	}
}

func nodeThatHolds(held bool) model.Node {
	return model.Node{ID: "n2", Datacenter: "dc1", Pool: "default", Ready: true, Eligible: true, Attributes: map[string]string{"vip.web.held": strconv.FormatBool(held)}}
}
