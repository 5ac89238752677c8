package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func TestWhichCopyIsActive(t *testing.T) {
	runs := func(run decide.Run) func(*Cluster) {
		return func(c *Cluster) { c.everywhere(runGroup(run), "n1 n2", "running") }
	}
	task := func(i int, state decide.TaskState) func(*Cluster) {
		return func(c *Cluster) { runs(decide.Run{VIP: "web"})(c); c.Allocations[i].Tasks["main"] = state }
	}
	steered := func(steer bool, state vip.SteeringState) func(*Cluster) {
		return func(c *Cluster) {
			c.everywhere(runGroup(decide.Run{VIP: "web", Steer: steer}), "n1", "running")
			c.allocate(runGroup(decide.Run{VIP: "web", Steer: steer}), "n2", justNow, "running")
			c.Nodes[1].Attributes[attribute.SteerNamespaces] = "default"
			c.stand(1, func(s *vip.Standing) { s.Steering = state })
		}
	}
	gated := func(written, resolved string) func(*Cluster) {
		return func(c *Cluster) {
			spec, placed := standby(), standby()
			spec.Tasks[0].WaitFor, placed.Tasks[0].WaitFor = written, resolved
			c.register(spec)
			c.allocate(placed, "n1", longAgo, "dead", "running")
		}
	}
	const fine = "n1 in place active; n2 in place ready"
	for name, c := range map[string]struct {
		change       func(*Cluster)
		want, detail string
	}{
		"on the holder": {runs(decide.Run{VIP: "web"}), fine, ""},
		"-promote":      {runs(decide.Run{VIP: "web", Promotes: true}), fine, ""},
		"-backup":       {runs(decide.Run{VIP: "web", Backup: true}), "n1 in place ready; n2 in place active", ""},
		"no allocation": {func(c *Cluster) { c.register(runGroup(decide.Run{VIP: "web"})) }, " stuck unplaced", "it has no allocation"},
		"none on the holder": {func(c *Cluster) { c.everywhere(runGroup(decide.Run{VIP: "web"}), "n2", "running") },
			"n1 stuck no_copy; n2 in place ready", "no allocation on the holder"},

		"just placed":          {task(0, decide.TaskState{State: "pending", At: justNow}), "n1 moving not_running; n2 in place ready", ""},
		"never started":        {task(0, decide.TaskState{State: "pending", At: longAgo}), "n1 stuck not_running; n2 in place ready", "do not run on the holder"},
		"the same on a backup": {task(1, decide.TaskState{State: "pending", At: longAgo}), "n1 in place active; n2 stuck not_running", "no progress on n2"},
		"crashed once": {task(1, decide.TaskState{State: "pending", Event: "Restarting", Delay: 15 * time.Second, At: justNow}),
			"n1 in place active; n2 stuck not_running", "no candidate is ready"},
		"between two crashes": {task(0, decide.TaskState{State: "running", At: justNow, Crashes: 2, RetryAt: justNow}),
			"n1 stuck crash_loop; n2 in place ready", "keeps crashing"},

		"broken by its standing":    {steered(true, vip.SteeringBroken), "n1 in place active; n2 stuck crash_loop", "keeps crashing on n2"},
		"failing by it":             {steered(true, vip.SteeringFailing), "n1 in place active; n2 moving starting", ""},
		"another job's run is that": {steered(false, vip.SteeringFailing), fine, ""},

		"a node's variable": {func(c *Cluster) {
			c.Nodes[0].Class, c.Nodes[1].Class = "web", "web"
			runs(decide.Run{VIP: "${node.class}"})(c)
		}, fine, ""},
		"any other variable":                  {runs(decide.Run{VIP: "${FROM_TEMPLATE}"}), "n1 stuck vip_ambiguous; n2 stuck vip_ambiguous", "which VIP it means is unknown"},
		"a VIP of its own":                    {runs(decide.Run{VIP: "mine", DeclaresVIPs: true}), "n1 stuck vip_ambiguous; n2 stuck vip_ambiguous", "only its own flags"},
		"a gate's name as its plugin gave it": {gated("${NOMAD_JOB_NAME}", "web"), "n1 in place active; n2 stuck no_copy", "candidate n2"},
		"one that no plugin gave":             {gated("${NOMAD_JOB_NAME}", "${NOMAD_JOB_NAME}"), "n1 stuck vip_ambiguous", "is unknown"},
	} {
		cluster := candidates(2)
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
