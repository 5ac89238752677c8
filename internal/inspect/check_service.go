package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// This file has the checks that only `status` runs: whether the VIPs and their jobs are in service now.

// unread tells of what could not be read, or only late.
func unread(exam *examination) {
	if exam.NomadErr != nil {
		exam.problem("nomad_unread", "this is by Consul alone, so nothing is known of backups and jobs: "+exam.NomadErr.Error())
		return
	}
	if late := exam.LateReports(); late != "" {
		exam.note(late)
	}
	if exam.ConsulErr != nil {
		exam.note("Consul was not read: " + exam.ConsulErr.Error())
	} else if len(exam.Records) == 0 {
		exam.note("Consul shows no keys under the prefix")
	}
	if exam.JobsErr != nil {
		exam.note("jobs may be missing: " + exam.JobsErr.Error())
	}
}

func holderAndFailover(exam *examination, v VIP) {
	if v.Detail != "" {
		exam.problem(string(v.State), "VIP "+v.Name+": "+v.Detail)
	}
	if i := slices.IndexFunc(v.Candidates, func(h Candidate) bool { return h.Held && (h.Silent || h.State == NodeDown) }); i >= 0 {
		exam.problem("holder_silent", "VIP "+v.Name+": its holder "+v.Candidates[i].Node+" does not answer: that host or its Nomad agent is down")
	}
	if f := v.Failover; f.code != "" {
		exam.problem(f.code, "VIP "+v.Name+": "+f.remark)
	} else if f.remark != "" {
		exam.note("VIP " + v.Name + ": " + f.remark)
	}
	if len(exam.Records) > 0 && len(v.Holders) == 1 && v.ConsulHolder != v.Holders[0] {
		exam.note(fmt.Sprintf("Consul's holder key for %s names %s, not %s", v.Name, cmp.Or(v.ConsulHolder, "nobody"), v.Holders[0]))
	}
}

func stuckJobs(exam *examination) {
	for _, row := range exam.rows {
		if row.State == verdict.Stuck {
			exam.problem(string(row.Reason), page.Group(row.group)+": "+row.Detail)
		}
	}
}

// drainLimit is how long a VIP's jobs may take to leave a draining node.
const drainLimit = 2 * time.Minute

// drainOverdue looks only at service jobs. A drain stops system jobs last, and lets batch jobs finish.
func drainOverdue(exam *examination) {
	for _, row := range exam.rows {
		if began := exam.node(row.nodeID).DrainBegan; row.allocation.Live && row.group.Type == "service" && !began.IsZero() && exam.Now.Sub(began) >= drainLimit {
			exam.broken(fmt.Sprintf("node %s: its drain has waited over %.0f minutes for %s", row.Node, drainLimit.Minutes(), page.Group(row.group)),
				"`nomad-vip doctor` gives the migrate block that it needs")
		}
	}
}

func stopOverdue(exam *examination) {
	for _, n := range where(exam.Nodes, func(n nomad.Node) bool { return n.Ready }) {
		for _, a := range exam.overdueStops(n) {
			exam.broken(
				fmt.Sprintf("node %s: %s %.8s was told to stop and has not ended, which can keep Nomad from placing anything there", n.Name, page.Group(a.Group), a.ID),
				"if its processes are gone, run `nomad operator api /v1/client/allocation/"+a.ID+"/gc`, and then restart that node's agent")
		}
	}
}

// overdueStops returns a node's allocations that should have ended. A server that was frozen can
// put an old report of one over its last, which its client never sends again. The servers then
// count its static ports twice, and place nothing on the node.
func (snap *Snapshot) overdueStops(n nomad.Node) (found []model.Allocation) {
	for _, a := range snap.Allocations {
		if a.NodeID == n.ID && !a.StoppingAt.IsZero() && snap.Now.Sub(a.StoppingAt) >= a.Group.StopTime+overdue && !snap.Silent[n.ID] && !runsPoststop(a) {
			found = append(found, a)
		}
	}
	return found
}

// runsPoststop reports whether a poststop task runs, which no timeout limits.
func runsPoststop(a model.Allocation) bool {
	return slices.ContainsFunc(a.Group.Tasks, func(t model.Task) bool { return t.Hook == "poststop" && a.Tasks[t.Name].State == "running" })
}
