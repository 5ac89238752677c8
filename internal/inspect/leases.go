package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Lease is one job's lease, as the hosts that are up have reported it.
type Lease struct {
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Task      string `json:"task"`
	VIP       string `json:"vip"`
	// Holder is a node's name, or empty. The lists have the other copies' nodes.
	Holder  string   `json:"holder"`
	InStep  []string `json:"in_step"`
	Behind  []string `json:"behind"`
	Unknown []string `json:"unknown"`

	path string
	// lastPrimary is the node whose copy is known to have served last, or empty.
	lastPrimary string
}

func (l Lease) jobName() string {
	return page.JobName(model.JobID{Namespace: l.Namespace, Name: l.Job})
}

func (snap *Snapshot) addUpLeases() []Lease {
	all := []Lease{}
	heldSince := map[int]time.Time{}
	for _, n := range snap.Nodes {
		for _, said := range n.Report.Leases() {
			i := slices.IndexFunc(all, func(l Lease) bool { return l.Namespace == said.Namespace && l.path == said.Lease })
			if i < 0 {
				i, all = len(all), append(all, Lease{said.Namespace, said.Job, said.Task, said.VIP, "", []string{}, []string{}, []string{}, said.Lease, snap.lastToServe(said.GroupID())})
			}
			switch l, state := &all[i], said.LeaseState; {
			case snap.unreachable(n):
				l.Unknown = append(l.Unknown, n.Name)
			case state == hostreport.LeaseHeld && l.Holder == "":
				l.Holder, heldSince[i] = n.Name, said.Since
			case state == hostreport.LeaseHeld && said.Since.After(heldSince[i]): // the other report is from before a handover
				l.Holder, l.Unknown, heldSince[i] = n.Name, append(l.Unknown, l.Holder), said.Since
			case state == hostreport.LeaseInStep:
				l.InStep = append(l.InStep, n.Name)
			case state == hostreport.LeaseBehind:
				l.Behind = append(l.Behind, n.Name)
			default:
				l.Unknown = append(l.Unknown, n.Name)
			}
		}
	}
	slices.SortFunc(all, func(a, b Lease) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.path, b.path))
	})
	return all
}

// lastToServe goes by the hosts' last reports, also of those that are down. It returns "" if none says.
func (snap *Snapshot) lastToServe(g model.GroupID) (name string) {
	var last time.Time
	for _, n := range snap.Nodes {
		for _, a := range cmp.Or(n.Report, &hostreport.Report{}).Allocations {
			if a.GroupID() == g && a.Serves() {
				return n.Name
			} else if a.GroupID() == g && a.Served.After(last) {
				name, last = n.Name, a.Served
			}
		}
	}
	return name
}

func (l Lease) row() page.Row {
	colour := page.Green
	if l.Holder == "" {
		colour = page.Red
	}
	return page.Row{Colour: colour, Cells: []string{l.jobName(), l.VIP, cmp.Or(l.Holder, "none"), vip.Abridge(l.InStep), vip.Abridge(l.Behind), vip.Abridge(l.Unknown)}}
}

func noCopyInStep(exam *examination) {
	for _, l := range exam.leases {
		if l.Holder == "" && len(l.InStep) == 0 && len(l.Behind) > 0 {
			seen := fmt.Sprintf("job %s has no primary, and no copy that runs is in step", l.jobName())
			if l.lastPrimary != "" && !slices.Contains(l.Behind, l.lastPrimary) {
				seen += "; it last served on " + l.lastPrimary
			}
			exam.broken(seen,
				fmt.Sprintf("start the last primary's copy again; if its data is gone, choose the best of %s and run `nomad-vip move -force %s NODE`, "+
					"which loses the writes that it lacks", vip.Abridge(l.Behind), l.VIP))
		}
	}
}

// leaseUnprepared finds a run that would exit 1 at its next start.
func leaseUnprepared(exam *examination, g model.Group) {
	if i := slices.IndexFunc(exam.Allocations, func(a model.Allocation) bool {
		return a.Live && a.Group.ID() == g.ID() && exam.reported(a).Reason == verdict.LeaseUnknown && !exam.unreachable(exam.node(a.NodeID))
	}); i >= 0 {
		exam.broken("its copy on "+exam.node(exam.Allocations[i].NodeID).Name+" cannot read the lease, though Nomad's servers reach that host",
			"apply jobs/lease.policy.hcl for the job; the task's log has the cause")
	}
	for _, t := range runTasks(g) {
		switch r := t.Run; {
		case r.Promotes && r.Program == "" && r.Lease == 0:
			exam.advice("task "+t.Name+" has -promote and no lease, and a script hides its flags: its next start fails unless it has -lease=0",
				"give it -ready and what else a lease needs, or -lease=0 if its hooks guard no data")
		case r.Lease == 0 || r.Program == "":
		case r.Promotes && !r.Ready:
			exam.broken("task "+t.Name+" has -promote and so a lease, but no -ready: its next start will fail",
				"give it -ready, -release, a -state-dir beside its data, identity { file = true } and the lease's ACL policy; or -lease=0 if its hooks guard no data")
		case !t.Identity:
			exam.broken("task "+t.Name+" has a lease, but no identity to take it with: its next start will fail", "add identity { file = true } to the task")
		}
	}
}

// leaseAtRisk finds a job whose lease works, but leaves it open to a loss or an outage.
func leaseAtRisk(exam *examination, g model.Group) {
	for _, t := range runTasks(g) {
		r := t.Run
		if r.Lease == 0 || r.Program == "" || r.Promotes && !r.Ready {
			continue
		}
		if !r.Steer {
			exam.advice("task "+t.Name+" has a lease and no -steer, so the VIP stays on a host whose copy may not be active", "add -steer")
		}
		if r.Promotes && !r.Releases {
			exam.advice("task "+t.Name+" has no -release, so a planned handover loses the writes that are not yet replicated",
				"add a -release that stops writes and waits for the standbys")
		}
		if r.Promotes && !r.OwnStateDir {
			exam.advice("task "+t.Name+" has no -state-dir, so after `nomad job stop` or a long outage no copy is known to be in step",
				"keep its data on a host volume, and give -state-dir a directory there")
		}
	}
}
