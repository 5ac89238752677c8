package nomad

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

func TestListedNodesCarryTheirDriversAttributes(t *testing.T) {
	c := newCanned(t, map[string]string{"/v1/nodes": `[
	  {"ID": "1", "Name": "n1", "Datacenter": "dc1", "NodePool": "edge", "NodeClass": "big", "Status": "ready",
	   "SchedulingEligibility": "eligible", "Drivers": {"exec": {}, "vip": {"Attributes": {"vip.held": "true"}}}},
	  {"ID": "2", "Status": "down", "SchedulingEligibility": "ineligible", "Drivers": null}]`})
	got, _, err := c.Nodes(t.Context(), remote.Block{})
	if err != nil || len(got) != 2 {
		t.Fatal(got, err)
	}
	want := []model.Node{{
		ID: "1", Name: "n1", Datacenter: "dc1", Pool: "edge", Class: "big", Ready: true, Eligible: true,
		Attributes: map[string]string{"vip.held": "true"}, Devices: map[string]bool{},
	}, {ID: "2", Devices: map[string]bool{}}}
	if diff := cmp.Diff(want, []model.Node{got[0].Node, got[1].Node}); diff != "" {
		t.Error(diff)
	}
}

func TestWhatANodeDeclares(t *testing.T) {
	const devices = `"NodeResources": {"Devices": [
	  {"Vendor": "keepalived", "Type": "vip", "Name": "db", "Instances": [{"Healthy": true}], "Attributes": {"addresses": {"String": "::2"}}},
	  {"Vendor": "keepalived", "Type": "vip", "Name": "off", "Instances": [{"Healthy": false}], "Attributes": {"odd": {"Int": 1}, "no": null}},
	  {"Vendor": "acme", "Type": "vip", "Name": "theirs", "Attributes": {"addresses": {"String": "::3"}}}]}`
	const web = `"Attributes": {"vip.web.addresses": "::1"}`
	for _, c := range []struct{ name, node, want string }{
		{"no plugin", web, "unsaid map[]"},
		{"driver", `"Drivers": {"vip": {"Healthy": true, ` + web + `}}`, "[web] map[]"},
		{"driver with no VIP", `"Drivers": {"vip": {"Healthy": true}}`, "[] map[]"},
		{"crashed driver", web + `, "Drivers": {"vip": {"Healthy": false}}`, "unsaid map[]"},
		{"driver on its last good set", `"Drivers": {"vip": {"Healthy": false, ` + web + `}}`, "[web] map[]"},
		{"device", devices, "[db] map[db:true off:false]"},
		{"both", devices + `, "Drivers": {"vip": {"Healthy": true, ` + web + `}}`, "[web] map[db:true off:false]"},
	} {
		node, _, err := newCanned(t, map[string]string{"/v1/node/1": "{" + c.node + "}"}).Node(t.Context(), "1", remote.Block{})
		var names []string
		for _, v := range node.Declared {
			names = append(names, v.Name)
		}
		got := fmt.Sprint(names, node.Devices)
		if !node.HasDeclared {
			got = fmt.Sprint("unsaid ", node.Devices)
		}
		if got != c.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", c.name, got, err, c.want)
		}
	}
}

func TestNodeDetailsReadsOnlyWhatChanged(t *testing.T) {
	c := newCanned(t, map[string]string{
		"/v1/nodes":  `[{"ID": "1", "ModifyIndex": 5}, {"ID": "2", "ModifyIndex": 5}, {"ID": "purged", "ModifyIndex": 5}]`,
		"/v1/node/1": `{"ID": "1", "ModifyIndex": 5, "Meta": {"rack": "a"}}`,
		"/v1/node/2": `{"ID": "2", "ModifyIndex": 5, "Meta": {"rack": "b"}}`,
	})
	details := &NodeDetails{Client: c.Client}
	racks := func() (text string) {
		nodes, _, err := details.Nodes(t.Context(), remote.Block{})
		if err != nil {
			return "failed"
		}
		for _, n := range nodes {
			text += n.Meta["rack"]
		}
		return text
	}
	if got := racks(); got != "ab" {
		t.Errorf("at first: %s", got)
	}
	c.set("/v1/nodes", `[{"ID": "1", "ModifyIndex": 5}, {"ID": "2", "ModifyIndex": 6}]`)
	c.set("/v1/node/2", "500 No cluster leader")
	if got := racks(); got != "failed" {
		t.Errorf("with a node unread: %s", got)
	}
	c.set("/v1/node/2", `{"ID": "2", "ModifyIndex": 6, "Meta": {"rack": "c"}}`)
	c.asked()
	if got, asked := racks(), c.asked(); got != "ac" || asked != "GET /v1/nodes\nGET /v1/node/2" {
		t.Errorf("got %s by asking %s", got, asked)
	}
}

func TestLocalNodeID(t *testing.T) {
	const nodes = `[{"ID": "old", "Name": "n1", "Status": "down"}, {"ID": "new", "Name": "n1", "Status": "ready"},
	  {"ID": "a", "Name": "twin", "Status": "ready"}, {"ID": "b", "Name": "twin", "Status": "ready"}]`
	for _, c := range []struct{ self, name, want string }{
		{`{"stats": {"client": {"node_id": "own"}}}`, "n1", "own <nil>"},
		{`{"stats": {"nomad": {}}}`, "n1", "is not a client: use this host's own agent, or give -node-id"},
		{"403 Permission denied", "n1", "new <nil>"},
		{"403 Permission denied", "twin", `2 ready nodes are named "twin", and Nomad denied permission: add agent { policy = "read" }`},
		{"500 No cluster leader", "n1", "No cluster leader"},
	} {
		id, err := newCanned(t, map[string]string{"/v1/agent/self": c.self, "/v1/nodes": nodes}).LocalNodeID(t.Context(), c.name)
		if got := fmt.Sprintln(id, err); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.self, got, c.want)
		}
	}
}
