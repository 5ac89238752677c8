package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func TestWhichCopyIsActive(t *testing.T) {
	runs := func(run model.Run) func(*snapshot.Cluster) {
		return func(c *snapshot.Cluster) { reporttest.Everywhere(c, reporttest.RunGroup(run), "n1 n2", "running") }
	}
	task := func(i int, state model.TaskState) func(*snapshot.Cluster) {
		return func(c *snapshot.Cluster) { runs(model.Run{VIP: "web"})(c); c.Allocations[i].Tasks["main"] = state }
	}
	steered := func(steer bool, state vip.SteeringState) func(*snapshot.Cluster) {
		return func(c *snapshot.Cluster) {
			reporttest.Everywhere(c, reporttest.RunGroup(model.Run{VIP: "web", Steer: steer}), "n1", "running")
			reporttest.Allocate(c, reporttest.RunGroup(model.Run{VIP: "web", Steer: steer}), "n2", reporttest.JustNow, "running")
			c.Nodes[1].Attributes[attribute.SteerNamespaces] = "default"
			reporttest.Stand(c, 1, func(s *vip.Standing) { s.Steering = state })
		}
	}
	gated := func(written, resolved string) func(*snapshot.Cluster) {
		return func(c *snapshot.Cluster) {
			spec, placed := reporttest.Standby(), reporttest.Standby()
			spec.Tasks[0].WaitFor, placed.Tasks[0].WaitFor = written, resolved
			reporttest.Register(c, spec)
			reporttest.Allocate(c, placed, "n1", reporttest.LongAgo, "dead", "running")
		}
	}
	const fine = "n1 in place active; n2 in place ready"
	for name, c := range map[string]struct {
		change       func(*snapshot.Cluster)
		want, detail string
	}{
		"on the holder": {runs(model.Run{VIP: "web"}), fine, ""},
		"-promote":      {runs(model.Run{VIP: "web", Promotes: true}), fine, ""},
		"-backup":       {runs(model.Run{VIP: "web", Backup: true}), "n1 in place ready; n2 in place active", ""},
		"no allocation": {func(c *snapshot.Cluster) { reporttest.Register(c, reporttest.RunGroup(model.Run{VIP: "web"})) }, " stuck unplaced", "it has no allocation"},
		"none on the holder": {func(c *snapshot.Cluster) {
			reporttest.Everywhere(c, reporttest.RunGroup(model.Run{VIP: "web"}), "n2", "running")
		},
			"n1 stuck no_copy; n2 in place ready", "no allocation on the holder"},

		"just placed":          {task(0, model.TaskState{State: "pending", At: reporttest.JustNow}), "n1 moving not_running; n2 in place ready", ""},
		"never started":        {task(0, model.TaskState{State: "pending", At: reporttest.LongAgo}), "n1 stuck not_running; n2 in place ready", "do not run on the holder"},
		"the same on a backup": {task(1, model.TaskState{State: "pending", At: reporttest.LongAgo}), "n1 in place active; n2 stuck not_running", "no progress on n2"},
		"crashed once": {task(1, model.TaskState{State: "pending", Event: "Restarting", Delay: 15 * time.Second, At: reporttest.JustNow}),
			"n1 in place active; n2 stuck not_running", "no candidate is ready"},
		"between two crashes": {task(0, model.TaskState{State: "running", At: reporttest.JustNow, Crashes: 2, RetryAt: reporttest.JustNow}),
			"n1 stuck crash_loop; n2 in place ready", "keeps crashing"},

		"broken by its standing":    {steered(true, vip.SteeringBroken), "n1 in place active; n2 stuck crash_loop", "keeps crashing on n2"},
		"failing by it":             {steered(true, vip.SteeringFailing), "n1 in place active; n2 moving starting", ""},
		"another job's run is that": {steered(false, vip.SteeringFailing), fine, ""},

		"a node's variable": {func(c *snapshot.Cluster) {
			c.Nodes[0].Class, c.Nodes[1].Class = "web", "web"
			runs(model.Run{VIP: "${node.class}"})(c)
		}, fine, ""},
		"any other variable":                  {runs(model.Run{VIP: "${FROM_TEMPLATE}"}), "n1 stuck vip_ambiguous; n2 stuck vip_ambiguous", "which VIP it means is unknown"},
		"a VIP of its own":                    {runs(model.Run{VIP: "mine", DeclaresVIPs: true}), "n1 stuck vip_ambiguous; n2 stuck vip_ambiguous", "only its own flags"},
		"a gate's name as its plugin gave it": {gated("${NOMAD_JOB_NAME}", "web"), "n1 in place active; n2 stuck no_copy", "candidate n2"},
		"one that no plugin gave":             {gated("${NOMAD_JOB_NAME}", "${NOMAD_JOB_NAME}"), "n1 stuck vip_ambiguous", "is unknown"},
	} {
		cluster := reporttest.Candidates(2)
		c.change(&cluster)
		s := Judge(cluster)
		var rows []string
		for _, p := range s.Jobs {
			rows = append(rows, fmt.Sprintf("%s %s %s", p.Node, p.State, p.Reason))
		}
		if got := strings.Join(rows, "; "); got != c.want || s.OK != (c.detail == "") || !strings.Contains(s.said(), c.detail) {
			t.Errorf("%s: got %q with the problems %q, want %q with %q", name, got, s.Problems, c.want, c.detail)
		}
	}
}
