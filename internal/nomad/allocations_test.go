package nomad

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

func decodeAllocations(t *testing.T, list string) []model.Allocation {
	t.Helper()
	c := newCanned(t, map[string]string{"/v1/node/n1/allocations": "[" + list + "]"})
	allocations, index, err := c.Allocations(t.Context(), "n1", remote.Block{})
	if err != nil || index != 42 {
		t.Fatalf("index %d, error %v", index, err)
	}
	return allocations
}

func TestAllocationIsDecodedWithItsOwnGroup(t *testing.T) {
	got := decodeAllocations(t, `{
	  "ID": "a2", "PreviousAllocation": "a1", "NodeID": "n1", "TaskGroup": "proxy", "CreateIndex": 30,
	  "DesiredStatus": "run", "ClientStatus": "pending", "DesiredTransition": {"Migrate": true, "Reschedule": null},
	  "TaskStates": {
	    "main": {"State": "pending", "StartedAt": "1970-01-01T00:00:01Z",
	      "Events": [{"Type": "Started", "Time": 1}, {"Type": "Restarting", "Time": 2000000000, "StartDelay": 5}]},
	    "gate": {"Events": [{"DriverMessage": "Waiting for VIP old to arrive on this node"},
	      {"DriverMessage": "Not waiting, since VIP group is on this node"}, {"Type": "Terminated"}]},
	    "guard": {"State": "dead", "Failed": true, "Events": null}
	  },
	  "Job": {
	    "Namespace": "prod", "ID": "web", "Type": "service", "NodePool": "edge", "Datacenters": ["dc*"], "CreateIndex": 10, "Version": 3,
	    "Meta": {"vip_follow": "off", "which": "job"},
	    "Constraints": [
	      {"LTarget": "${attr.vip.held}", "Operand": "=", "RTarget": "true"},
	      {"LTarget": "${attr.kernel.name}", "Operand": "=", "RTarget": "linux"}
	    ],
	    "TaskGroups": [{
	      "Name": "proxy", "ShutdownDelay": 1000000000, "Meta": {"vip_follow": "strict", "which": "group"},
	      "Constraints": [{"LTarget": "true", "Operand": "!=", "RTarget": "${meta.vip.db.held}"}],
	      "Tasks": [
	        {"Name": "main", "Driver": "docker", "Lifecycle": null, "KillTimeout": 5000000000, "ShutdownDelay": 2000000000,
	         "Config": {"wait_for": {"some": ["other driver's"]}},
	         "Constraints": [{"LTarget": "${attr.vip.web.held}", "Operand": "is_set"}],
	         "Resources": {"Devices": [{"Name": "keepalived/vip/web", "Count": 1}, {"Name": "vip", "Count": 2}, {"Name": "nvidia/gpu"}]}},
	        {"Name": "gate", "Driver": "vip", "Lifecycle": {"Hook": "prestart"}, "Config": {"wait_for": " ${NOMAD_META_which} "}},
	        {"Name": "guard", "Driver": "vip", "Config": {"wait_for": null, "exit_without": 51}, "Resources": null}
	      ]
	    }, {"Name": "other", "Constraints": [{"LTarget": "${attr.vip.other.held}"}]}]
	  }}`)
	want := []model.Allocation{{
		ID: "a2", Previous: "a1", NodeID: "n1", Created: 30, Live: true, Migrating: true,
		Tasks: map[string]model.TaskState{
			"main":  {State: "pending", Started: time.Unix(1, 0).UTC(), Event: "Restarting", At: time.Unix(2, 0), Delay: 5, Crashes: 1, RetryAt: time.Unix(2, 5)},
			"gate":  {Event: "Terminated", At: time.Unix(0, 0)},
			"guard": {State: "dead", Failed: true},
		},
		Group: model.Group{
			Job: model.JobID{Namespace: "prod", Name: "web"}, Revision: model.Revision{Created: 10, Version: 3},
			Name: "proxy", Type: "service", Datacenters: []string{"dc*"}, Pool: "edge", Follow: "strict", StopTime: 8 * time.Second, Submitted: time.Unix(0, 0),
			Constraints: []model.Constraint{
				{Left: "${attr.vip.held}", Operator: "=", Right: "true"},
				{Left: "true", Operator: "!=", Right: "${meta.vip.db.held}"},
				{Left: "${attr.vip.web.held}", Operator: "is_set"},
			},
			Needs: model.Needs{
				Constraints: []model.Constraint{{Left: "${attr.kernel.name}", Operator: "=", Right: "linux"}}, Drivers: []string{"docker", "vip"},
				OtherDevices: []model.Devices{{Vendor: "nvidia", Type: "gpu", Count: 1}},
			},
			Devices: []model.DeviceRequest{{Name: "web", Count: 1}, {Count: 2}},
			Tasks: []model.Task{
				{Name: "main", Driver: "docker", KillTimeout: 5 * time.Second, OwnNetwork: true},
				{Name: "gate", Driver: "vip", Hook: "prestart", WaitFor: "group"}, {Name: "guard", Driver: "vip", ExitWithout: "51"},
			},
		},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCrashesInARowAreCounted(t *testing.T) {
	// Each event is a restart: when it came and its delay, in seconds.
	for _, c := range []struct {
		restarts [][2]int
		want     int
	}{
		{[][2]int{{1000, 15}}, 1},
		{[][2]int{{1000, 15}, {1020, 600}, {1625, 15}}, 3},
		{[][2]int{{1000, 15}, {1075, 15}}, 1},
		{[][2]int{{1000, 15}, {1020, 15}, {1025, 0}}, 0},
	} {
		var events []string
		for _, r := range c.restarts {
			events = append(events, fmt.Sprintf(`{"Type": "Restarting", "Time": %d, "StartDelay": %d}, {"Type": "Started"}`, r[0]*1e9, r[1]*1e9))
		}
		var w wireTaskState
		if err := json.Unmarshal([]byte(`{"Events": [`+strings.Join(events, ",")+`]}`), &w); err != nil || w.state().Crashes != c.want {
			t.Errorf("%v: got %+v and %v, want %d crashes", c.restarts, w.state(), err, c.want)
		}
	}
}

func TestATaskIsReceivedAgainUntilItStarts(t *testing.T) {
	for types, want := range map[string]time.Time{
		"Received":                             {},
		"Received Started Received":            time.Unix(0, 2),
		"Received Started Received Restarting": time.Unix(0, 2),
		"Received Started Received Started":    {},
	} {
		var events []string
		for i, kind := range strings.Fields(types) {
			events = append(events, fmt.Sprintf(`{"Type": %q, "Time": %d}`, kind, i))
		}
		var w wireTaskState
		if err := json.Unmarshal([]byte(`{"Events": [`+strings.Join(events, ",")+`]}`), &w); err != nil || !w.state().ReceivedAgain.Equal(want) {
			t.Errorf("%s: got %+v and %v, want %v", types, w.state(), err, want)
		}
	}
}

func TestBystandersAreLeftOut(t *testing.T) {
	got := decodeAllocations(t, `{"ID": "purged", "Job": null}, {"ID": "bystander", "TaskGroup": "g", "Job": {
	  "Affinities": [{"LTarget": "${attr.vip.held}", "Operand": "=", "RTarget": "true"}],
	  "Constraints": [{"LTarget": "${meta.vip.owner}", "Operand": "=", "RTarget": "ops"}],
	  "TaskGroups": [
	    {"Name": "g", "Tasks": [{"Driver": "exec", "Config": {"wait_for": "web"}, "Resources": {"Devices": [{"Name": "acme/vip/web"}]}}]},
	    {"Name": "sibling", "Constraints": [{"LTarget": "${attr.vip.held}"}]}
	  ]}}`)
	if len(got) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyWhatShouldRunAndHasNotEndedIsLive(t *testing.T) {
	for status, want := range map[[2]string]bool{
		{"run", "running"}: true, {"run", "pending"}: true,
		{"stop", "running"}: false, {"evict", "running"}: false, {"run", "failed"}: false, {"run", "complete"}: false, {"run", "lost"}: false,
	} {
		got := decodeAllocations(t, fmt.Sprintf(`{"DesiredStatus": %q, "ClientStatus": %q, "TaskGroup": "g",
		  "Job": {"TaskGroups": [{"Name": "g", "Constraints": [{"LTarget": "${attr.vip.held}"}]}]}}`, status[0], status[1]))
		if len(got) != 1 || got[0].Live != want {
			t.Errorf("%v: got %+v", status, got)
		}
	}
}

func TestRunsTakesOnlyKnownAnswersForAVerdict(t *testing.T) {
	for answer, want := range map[string]struct{ runs, ended, failed bool }{
		"{}":                                  {runs: true},
		"500 driver does not support signals": {runs: true},
		"500 Task not running":                {},
		"500 Container 4f2a is not running":   {ended: true, failed: true},
		"500 os: process already finished":    {ended: true, failed: true},
		"500 rpc error: code = Canceled desc = grpc: the client connection is closing": {ended: true, failed: true},
		"500 rpc error: code = Unavailable desc = connection error":                    {ended: true, failed: true},
		"500 plugin is shut down":                {failed: true},
		"403 Permission denied":                  {failed: true},
		"404 Unknown allocation":                 {failed: true},
		"500 rpc error: No path to node or peer": {failed: true},
	} {
		runs, err := newCanned(t, map[string]string{"*": answer}).Runs(t.Context(), model.Allocation{ID: "a1"}, "main")
		if runs != want.runs || errors.Is(err, ErrEnded) != want.ended || (err != nil) != want.failed {
			t.Errorf("%s: got %t and %v, want %+v", answer, runs, err, want)
		}
	}
}

func TestOnlyAnAllocationThatShouldEndAndHasNotIsStopping(t *testing.T) {
	for statuses, want := range map[[2]string]time.Time{
		{"stop", "running"}: time.Unix(7, 0), {"stop", "pending"}: time.Unix(7, 0), {"evict", "running"}: time.Unix(7, 0),
		{"run", "running"}: {}, {"stop", "complete"}: {}, {"stop", "lost"}: {}, {"stop", "unknown"}: {},
	} {
		a := wireAllocation{DesiredStatus: statuses[0], ClientStatus: statuses[1], ModifyTime: 7e9}.allocation()
		if !a.StoppingAt.Equal(want) {
			t.Errorf("%v: got %v, want %v", statuses, a.StoppingAt, want)
		}
	}
}

func TestAFailedAllocationIsToBeReplacedByTheEndOfItsLongestDelay(t *testing.T) {
	const failed = `"DesiredStatus": "run", "ClientStatus": "failed"`
	for fields, want := range map[string]time.Time{
		failed: time.Unix(105, 0),
		failed + `, "FollowupEvalID": "e", "RescheduleTracker": null`:                                  time.Unix(105, 0),
		failed + `, "RescheduleTracker": {"Events": [{"Delay": 60000000000}, {"Delay": 20000000000}]}`: time.Unix(140, 0),
		failed + `, "RescheduleTracker": {"Events": [{"Delay": 0}]}`:                                   time.Unix(105, 0),
		failed + `, "NextAllocation": "b"`:                                                             {},
		`"DesiredStatus": "stop", "ClientStatus": "failed"`:                                            {},
		`"DesiredStatus": "run", "ClientStatus": "complete"`:                                           {},
		`"DesiredStatus": "run", "ClientStatus": "running"`:                                            {},
	} {
		got := decodeAllocations(t, `{`+fields+`, "ModifyTime": 100000000000, "TaskGroup": "g", "Job": {"TaskGroups": [
		  {"Name": "g", "ReschedulePolicy": {"Delay": 5000000000}, "Constraints": [{"LTarget": "${attr.vip.held}"}]}]}}`)
		if len(got) != 1 || !got[0].ReplaceBy.Equal(want) {
			t.Errorf("%s: got %+v, want %v", fields, got, want)
		}
	}
}

func TestOnlyAnAllocationThatAnUpdateHasMadeIsDeploying(t *testing.T) {
	const deploying = `{"CreateIndex": 30, "DeploymentID": "d", "DeploymentStatus": {"Healthy": null}, "TaskGroup": "g",
	  "Job": {"Version": 3, "JobModifyIndex": 20, "TaskGroups": [{"Name": "g", "Tasks": [{"Driver": "vip", "Config": {"share": true}}]}]}}`
	for name, edit := range map[string][2]string{
		"deploying":            {},
		"healthy":              {"null", "true"},
		"in no deployment":     {`"d"`, `""`},
		"updated in place":     {"30", "10"},
		"of a job's first run": {`"Version": 3`, `"Version": 0`},
	} {
		if a := decodeAllocations(t, strings.Replace(deploying, edit[0], edit[1], 1))[0]; a.Deploying != (name == "deploying") || a.JobIndex != 20 {
			t.Errorf("%s: got %t and index %d", name, a.Deploying, a.JobIndex)
		}
	}
}
