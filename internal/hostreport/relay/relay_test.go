package relay

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

func TestTheWatcherTellsOfLiveAllocationsOnly(t *testing.T) {
	group := func(name string, tasks ...model.Task) model.Group {
		return model.Group{Job: model.JobID{Namespace: "default", Name: name}, Revision: model.Revision{Version: 3}, Name: "g", Tasks: tasks}
	}
	sharing := model.Allocation{ID: "b", Live: true, JobIndex: 40, Deploying: true, Group: group("sharing", model.Task{Share: true})}
	gated := model.Allocation{ID: "a", Live: true, Group: group("gated", model.Task{WaitFor: "web"})}
	ended := model.Allocation{ID: "c", Group: gated.Group}

	want := &share.Watcher{
		Allocations: []hostreport.Allocation{
			{ID: "a", Namespace: "default", Job: "gated", Group: "g", Version: new(uint64(3)), Reason: verdict.Standby},
			{ID: "b", Namespace: "default", Job: "sharing", Group: "g", Version: new(uint64(3))},
		},
		Versions: map[string]share.Version{"b": {Index: 40, Deploying: true}}, Followed: []string{"web"},
	}
	got := describe([]model.Allocation{ended, sharing, gated}, []decision.Decision{{Allocation: gated, Reason: verdict.Standby}})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if describe([]model.Allocation{ended, sharing}, nil).Followed != nil {
		t.Error("a job that has ended, or only has a share task, counts as a follower")
	}
}

func TestAGroupFollowsOnlyTheVIPsWhoseMoveWouldStopIt(t *testing.T) {
	on := func(key, operator, value string) []model.Constraint {
		return []model.Constraint{{Left: "${attr." + key + "}", Operator: operator, Right: value}}
	}
	for name, c := range map[string]struct {
		group model.Group
		want  []string
	}{
		"any VIP":          {model.Group{Constraints: on("vip.held", "=", "true")}, []string{""}},
		"one VIP":          {model.Group{Constraints: on("vip.db.held", "=", "true")}, []string{"db"}},
		"only on backups":  {model.Group{Constraints: on("vip.db.held", "=", "false")}, []string{"db"}},
		"every candidate":  {model.Group{Constraints: on("vip.db.held", "is_set", "")}, nil},
		"by address":       {model.Group{Constraints: on("vip.db.address", "=", "192.0.2.1")}, nil},
		"following is off": {model.Group{Constraints: on("vip.held", "=", "true"), Follow: "off"}, nil},
		"a device":         {model.Group{Devices: []model.DeviceRequest{{Name: "db"}}}, []string{"db"}},
		"a guard":          {model.Group{Tasks: []model.Task{{ExitWithout: "db"}}}, []string{"db"}},
	} {
		if diff := cmp.Diff(c.want, followed(c.group)); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestAMissingRuleIsReportedAndIsNoFailure(t *testing.T) {
	r, down := Relay{Log: hclog.NewNullLogger()}, errors.New("no leader")
	unknownToken := &remote.Denied{System: "Nomad"}
	for _, step := range []struct {
		err, want error
		rule      string
	}{
		{&remote.Denied{System: "Nomad", Rule: "the rule"}, nil, "the rule"},
		{down, down, "the rule"},
		{unknownToken, unknownToken, "the rule"},
		{nil, nil, ""},
	} {
		err := r.noteRefusal(step.err)
		if rule, _ := r.lacksRule.Get(); !errors.Is(err, step.want) || *rule != step.rule {
			t.Errorf("after %v: got %v and the rule %q", step.err, err, *rule)
		}
	}
}
