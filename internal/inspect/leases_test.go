package inspect

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// leased adds a job that has all that a lease needs, but for a change.
func leased(change func(*model.Task, *model.Run)) func(*Snapshot) {
	return with(standby(), func(g *model.Group) {
		run := &model.Run{Program: "nomad-vip", VIP: "web", Promotes: true, Ready: true, Releases: true, OwnStateDir: true, Steer: true, Lease: 15 * time.Second}
		g.Tasks = []model.Task{{Name: "vip", Driver: "vip", Hook: "prestart", Sidecar: true, Share: true}, {Name: "db", Identity: true, Run: run}}
		change(&g.Tasks[1], run)
	})
}

// steered adds that job to a cluster in which steering works.
func steered(change func(*model.Task, *model.Run), more ...func(*Snapshot)) func(*Snapshot) {
	return func(h *Snapshot) {
		for i := range h.Nodes {
			reportOf(h, i, func(v *hostreport.VIP) { v.Steering = "fit" })
		}
		for _, apply := range append(more, leased(change)) {
			apply(h)
		}
	}
}

func threeServers(h *Snapshot) { h.Servers = make([]nomad.Server, 3) }

var leaseDiagnoses = []diagnosis{
	{"", steered(func(*model.Task, *model.Run) {})},
	{"broken lease_setup: no -ready", steered(func(_ *model.Task, r *model.Run) { r.Ready = false })},
	{"", steered(func(t *model.Task, r *model.Run) { t.Identity, r.Ready, r.Lease = false, false, 0 })},
	{"broken lease_setup: identity {", steered(func(t *model.Task, _ *model.Run) { t.Identity = false })},
	{"advice lease_setup: a script hides", steered(func(_ *model.Task, r *model.Run) { r.Program, r.Lease = "", 0 })},
	{"advice lease_setup: no -release", steered(func(_ *model.Task, r *model.Run) { r.Releases = false })},
	{"advice lease_setup: no -state-dir", steered(func(_ *model.Task, r *model.Run) { r.OwnStateDir = false })},
	{"advice lease_setup: no -steer", steered(func(_ *model.Task, r *model.Run) { r.Steer = false })},
	{"advice needs_servers: the rpc block", steered(func(*model.Task, *model.Run) {}, threeServers)},
	{"", steered(func(_ *model.Task, r *model.Run) { r.Lease = time.Minute }, threeServers)},
	{"", steered(func(*model.Task, *model.Run) {}, threeServers, func(h *Snapshot) { h.Agent.RPCTimeout = 8 * time.Second })},
}

func TestALeaseIsAddedUpFromTheHostsThatAreUp(t *testing.T) {
	const held, inStep, behind = hostreport.LeaseHeld, hostreport.LeaseInStep, hostreport.LeaseBehind
	for _, c := range []struct {
		n1, n2 hostreport.LeaseState
		n1Down bool
		want   string
		stuck  bool
	}{
		{held, inStep, false, `"holder":"n1","in_step":["n2"],"behind":[],"unknown":[]`, false},
		{held, behind, false, `"holder":"n1","in_step":[],"behind":["n2"],"unknown":[]`, false},
		{held, held, false, `"holder":"n2","in_step":[],"behind":[],"unknown":["n1"]`, false},
		{held, inStep, true, `"holder":"","in_step":["n2"],"behind":[],"unknown":["n1"]`, false},
		{held, behind, true, `"holder":"","in_step":[],"behind":["n2"],"unknown":["n1"]`, true},
	} {
		snap := healthy()
		snap.Nodes[0].Ready = !c.n1Down
		for i, state := range []hostreport.LeaseState{c.n1, c.n2} {
			snap.Nodes[i].Report.Allocations = []hostreport.Allocation{{
				Namespace: "default", Job: "db", Since: ago(time.Duration(9 - i)), Runs: []hostreport.Run{{VIP: "web", Task: "t", Lease: "path", LeaseState: state}},
			}}
		}
		s := snap.Status()
		want := `"leases":[{"namespace":"default","job":"db","task":"t","vip":"web",` + c.want + `}]`
		if got := page.JSON(s, ""); !strings.Contains(got, want) || slices.Contains(s.ProblemCodes, "no_copy_in_step") != c.stuck {
			t.Errorf("%s: got %s", fmt.Sprint(c), got)
		}
	}
}
