package nomad

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

func TestANodesLimitsAreRead(t *testing.T) {
	n, err := newCanned(t, map[string]string{"*": "[]", "/v1/node/n": `{"ID": "n", "NodeMaxAllocs": 5,
	  "HostVolumes": {"certs": {"ReadOnly": true}}, "CSINodePlugins": {"a": {"Healthy": true}, "b": {}},
	  "ReservedResources": {"Cpu": {"ReservedCpuCores": [0]}, "Networks": {"ReservedHostPorts": "22, 80-90,x"}},
	  "NodeResources": {"Cpu": {"ReservableCpuCores": [0, 1, 2]}, "Networks": [{"Mode": "bridge"}],
	    "NodeNetworks": [{"Addresses": [{"Alias": "lan", "ReservedPorts": "53"}]}],
	    "Devices": [{"Vendor": "a", "Type": "gpu", "Name": "x", "Instances": [{"Healthy": true}, {}]}]}}`}).Inspect(t.Context(), "n")
	want := &model.Room{
		ReservableCores: 2, MaxAllocations: 5, CSI: true, HostNetworks: []string{"lan"}, NetworkModes: []string{"bridge"},
		HostVolumes:   []model.HostVolume{{Name: "certs", ReadOnly: true}},
		Devices:       []model.Devices{{Vendor: "a", Type: "gpu", Model: "x", Count: 1}},
		ReservedPorts: []model.PortRange{{First: 22, Last: 22}, {First: 80, Last: 90}, {HostNetwork: "lan", First: 53, Last: 53}},
	}
	if diff := cmp.Diff(want, n.Room); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestAGroupsRarerNeedsAreRead(t *testing.T) {
	got := decodeAllocations(t, `{"Name": "web.g[2]", "TaskGroup": "g", "Job": {"Constraints": [{"Operand": "distinct_hosts"}], "TaskGroups": [{
	  "Name": "g", "Constraints": [{"LTarget": "${attr.vip.held}"}, {"Operand": "distinct_property"}], "Networks": [{"Mode": "cni/a"}],
	  "Volumes": {"a": {"Type": "host", "Source": "data", "PerAlloc": true, "ReadOnly": true}},
	  "Tasks": [{"Resources": {"MemoryMB": 10, "SecretsMB": 5, "Devices": [{"Name": "gpu"}, {"Name": "a/gpu/x/1", "Count": 2}]}}]}]}}`)
	want := model.Needs{
		Resources: model.Resources{MemoryMB: 15}, NetworkMode: "cni/a",
		Constraints:  []model.Constraint{{Operator: "distinct_hosts", WholeJob: true}, {Operator: "distinct_property"}},
		HostVolumes:  []model.HostVolume{{Name: "data[2]", ReadOnly: true}},
		OtherDevices: []model.Devices{{Type: "gpu", Count: 1}, {Vendor: "a", Type: "gpu", Model: "x/1", Count: 2}},
	}
	if diff := cmp.Diff(want, got[0].Group.Needs); diff != "" {
		t.Error(diff)
	}
}

func TestDistinctPropertyCountsASiblingOnTheWatchersOwnNode(t *testing.T) {
	const self, other = `{"ID": "self", "Datacenter": "a"}`, `{"ID": "other", "Datacenter": "a", "Status": "ready", "SchedulingEligibility": "eligible"}`
	const sibling = `[{"NodeID": "self", "TaskGroup": "h", "ClientStatus": "running", "DesiredStatus": "run", "Job": {"ID": "web", "TaskGroups": [{"Name": "h"}]}}]`
	c := newCanned(t, map[string]string{
		"*": "[]", "/v1/nodes": "[" + self + "," + other + "]", "/v1/node/self": self, "/v1/node/other": other,
		"/v1/job/web/allocations": sibling, "/v1/node/self/allocations": sibling,
	})
	g := model.Group{Job: model.JobID{Name: "web"}, Name: "g"}
	g.Needs.Constraints = []model.Constraint{{Left: "${node.datacenter}", Operator: model.DistinctProperty, WholeJob: true}}
	nodes, _, err := (&NodeDetails{Client: c.Client}).Destinations(t.Context(), "self", []model.Group{g}, remote.Block{})
	if err != nil || len(nodes) != 2 || placement.Refuses(nodes[1], g, nodes...).Detail == "" {
		t.Error(nodes, err)
	}
}
