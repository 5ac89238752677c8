package nomad

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

func TestOnlyTheLatestDeploymentHaltsAJob(t *testing.T) {
	c := newCanned(t, map[string]string{"/v1/deployments": `[
	  {"Namespace": "a", "JobID": "mended", "Status": "successful", "CreateIndex": 9},
	  {"Namespace": "a", "JobID": "mended", "Status": "failed", "CreateIndex": 1},
	  {"Namespace": "a", "JobID": "web", "Status": "failed", "CreateIndex": 5, "JobCreateIndex": 2, "JobVersion": 1},
	  {"Namespace": "a", "JobID": "web", "Status": "successful", "CreateIndex": 3},
	  {"Namespace": "b", "JobID": "web", "Status": "running", "CreateIndex": 7},
	  {"Namespace": "b", "JobID": "db", "Status": "paused", "CreateIndex": 8, "JobCreateIndex": 6}]`})
	got, _, err := c.Halted(t.Context(), remote.Block{})
	want := map[model.JobID]model.Revision{{Namespace: "a", Name: "web"}: {Created: 2, Version: 1}, {Namespace: "b", Name: "db"}: {Created: 6}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}
