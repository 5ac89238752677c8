package inspect

import (
	"cmp"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/lease"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// reported returns what an allocation's host says or has last said of it, or the zero value.
func (snap *Snapshot) reported(a model.Allocation) hostreport.Allocation {
	if r := snap.node(a.NodeID).Report; r != nil {
		if i := slices.IndexFunc(r.Allocations, func(e hostreport.Allocation) bool { return e.ID == a.ID }); i >= 0 {
			return r.Allocations[i]
		}
	}
	return hostreport.Allocation{}
}

// addReportedRuns completes the jobs and allocations with what each `run` has said of itself. That
// gives its VIP's name with no variables, and shows a `run` that a script has started.
func (snap *Snapshot) addReportedRuns() {
	type version struct {
		model.GroupID
		model.Revision
	}
	ofVersion := map[version][]hostreport.Run{}
	for _, a := range snap.Allocations {
		if runs := snap.reported(a).Runs; len(runs) > 0 {
			ofVersion[version{a.Group.ID(), a.Group.Revision}] = runs
		}
	}
	complete := func(g model.Group) model.Group {
		if g.Runs() {
			return g
		}
		return withRuns(g, ofVersion[version{g.ID(), g.Revision}])
	}
	snap.Allocations, snap.Jobs = slices.Clone(snap.Allocations), slices.Clone(snap.Jobs)
	for i, a := range snap.Allocations {
		snap.Allocations[i].Group = withRuns(complete(a.Group), snap.reported(a).Runs)
	}
	for i, job := range snap.Jobs {
		snap.Jobs[i].Groups = nil
		for _, g := range job.Groups {
			snap.Jobs[i].Groups = append(snap.Jobs[i].Groups, complete(g))
		}
	}
}

// withRuns gives tasks these runs. Program stays empty in one that the job does not show.
func withRuns(g model.Group, runs []hostreport.Run) model.Group {
	g.Tasks = slices.Clone(g.Tasks)
	for i, t := range g.Tasks {
		if at := slices.IndexFunc(runs, func(r hostreport.Run) bool { return r.Task == t.Name }); at >= 0 {
			said, run := runs[at], *cmp.Or(t.Run, &model.Run{})
			run.VIP, run.Steer = said.VIP, said.Steer
			run.Backup, run.Promotes, run.DeclaresVIPs = said.Backup, said.Promotes || run.Promotes, said.DeclaresVIPs || run.DeclaresVIPs
			if said.Lease != "" {
				run.Lease = cmp.Or(run.Lease, lease.Default)
			}
			g.Tasks[i].Run = &run
		}
	}
	return g
}
