package inspect

import (
	"cmp"
	"errors"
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
func unread(snap *Snapshot) (findings []Finding) {
	if snap.NomadErr != nil {
		return []Finding{problem("nomad_unread", "this is by Consul alone, so nothing is known of backups and jobs: "+snap.NomadErr.Error())}
	}
	if late := where(snap.candidates(), func(n nomad.Node) bool { return n.ReportLags }); len(late) > 0 {
		why := cmp.Or(snap.ReportsErr, errors.New("no watcher writes its report to a Nomad variable, or the token may not read that"))
		findings = append(findings, note("what is known of "+nodeNames(late)+" may be 10 s old, and older just after an outage of the servers: "+why.Error()))
	}
	if snap.ConsulErr != nil {
		findings = append(findings, note("Consul was not read: "+snap.ConsulErr.Error()))
	} else if len(snap.Records) == 0 {
		findings = append(findings, note("Consul shows no keys under the prefix"))
	}
	if snap.JobsErr != nil {
		findings = append(findings, note("jobs may be missing: "+snap.JobsErr.Error()))
	}
	return findings
}

// eachVIP turns a check of one VIP into a check of them all.
func eachVIP(find func(*Snapshot, VIP) []Finding) func(*Snapshot) []Finding {
	return func(snap *Snapshot) (findings []Finding) {
		for _, v := range snap.vips {
			findings = append(findings, find(snap, v)...)
		}
		return findings
	}
}

func holderAndFailover(snap *Snapshot, v VIP) (findings []Finding) {
	if v.Detail != "" {
		findings = append(findings, problem(string(v.State), "VIP "+v.Name+": "+v.Detail))
	}
	if i := slices.IndexFunc(v.Candidates, func(h Candidate) bool { return h.Held && (h.Silent || h.State == NodeDown) }); i >= 0 {
		findings = append(findings, problem("holder_silent", "VIP "+v.Name+": its holder "+v.Candidates[i].Node+" does not answer: that host or its Nomad agent is down"))
	}
	if v.Failover.finding.Evidence != "" {
		findings = append(findings, v.Failover.finding)
	}
	if len(snap.Records) > 0 && len(v.Holders) == 1 && v.ConsulHolder != v.Holders[0] {
		findings = append(findings, note(fmt.Sprintf("Consul's holder key for %s names %s, not %s", v.Name, cmp.Or(v.ConsulHolder, "nobody"), v.Holders[0])))
	}
	return findings
}

func stuckJobs(snap *Snapshot) (findings []Finding) {
	for _, row := range snap.rows {
		if row.State == verdict.Stuck {
			findings = append(findings, problem(string(row.Reason), page.Group(row.group)+": "+row.Detail))
		}
	}
	return findings
}

// drainLimit is how long a VIP's jobs may take to leave a draining node.
const drainLimit = 2 * time.Minute

// drainOverdue looks only at service jobs. A drain stops system jobs last, and lets batch jobs finish.
func drainOverdue(snap *Snapshot) (findings []Finding) {
	for _, row := range snap.rows {
		if began := snap.node(row.nodeID).DrainBegan; row.allocation.Live && row.group.Type == "service" && !began.IsZero() && snap.Now.Sub(began) >= drainLimit {
			findings = append(findings, broken(fmt.Sprintf("node %s: its drain has waited over %.0f minutes for %s", row.Node, drainLimit.Minutes(), page.Group(row.group)),
				"`nomad-vip doctor` gives the migrate block that it needs"))
		}
	}
	return findings
}

func stopOverdue(snap *Snapshot) (findings []Finding) {
	for _, n := range where(snap.Nodes, func(n nomad.Node) bool { return n.Ready }) {
		for _, a := range snap.overdueStops(n) {
			findings = append(findings, broken(
				fmt.Sprintf("node %s: %s %.8s was told to stop and has not ended, which can keep Nomad from placing anything there", n.Name, page.Group(a.Group), a.ID),
				"if its processes are gone, run `nomad operator api /v1/client/allocation/"+a.ID+"/gc`, and then restart that node's agent"))
		}
	}
	return findings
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
