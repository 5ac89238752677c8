package nomad

import (
	"testing"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

func TestUnplacedGivesTheSchedulersLatestReason(t *testing.T) {
	const (
		job      = `{"Type": "service", "TaskGroups": [{"Name": "g", "Count": 2, "Constraints": [{"LTarget": "${attr.vip.held}"}]}]}`
		live     = `{"TaskGroup": "g", "ClientStatus": "running", "DesiredStatus": "run"}`
		stopped  = `{"TaskGroup": "g", "CreateIndex": 5, "DesiredTransition": {"Migrate": true}}`
		old      = `{"ModifyIndex": 4, "FailedTGAllocs": {"g": {"DimensionExhausted": {"cpu": 1}}}}`
		sibling  = `{"ModifyIndex": 9, "FailedTGAllocs": {"h": {"DimensionExhausted": {"disk": 1}}}}`
		failure  = `{"ModifyIndex": 8, "FailedTGAllocs": {"g": {"QuotaExhausted": ["q"], "DimensionExhausted": {"memory": 1}, "ConstraintFiltered": {"c": 1}}}}`
		inDetail = "quota: q; exhausted: memory; filtered: c"
	)
	for name, c := range map[string]struct {
		allocations, evaluations string
		unplaced                 bool
		cause                    string
	}{
		"no allocation":            {stopped, "[" + sibling + "," + failure + "," + old + "]", true, inDetail},
		"only an earlier failure":  {stopped, "[" + old + "]", true, ""},
		"unreadable evaluations":   {stopped, "403 Permission denied", true, ""},
		"one of two is replaced":   {stopped + "," + live, "[" + failure + "]", true, inDetail},
		"both are":                 {stopped + "," + live + "," + live, "[" + failure + "]", false, ""},
		"short, but never stopped": {live, "[" + failure + "]", false, ""},
	} {
		client := newCanned(t, map[string]string{"/v1/job/web": job, "/v1/job/web/allocations": "[" + c.allocations + "]", "/v1/job/web/evaluations": c.evaluations})
		unplaced, cause, err := client.Unplaced(t.Context(), model.Group{Job: model.JobID{Name: "web"}, Name: "g"})
		if unplaced != c.unplaced || cause != c.cause || err != nil {
			t.Errorf("%s: got %v, %q, %v", name, unplaced, cause, err)
		}
	}
}
