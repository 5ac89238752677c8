package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Text returns the status for people.
func (s Status) Text(now time.Time, coloured bool) string {
	p := &page.Page{Coloured: coloured}
	var vips, failovers, jobs, leases []page.Row
	for _, v := range s.VIPs {
		vips, failovers = append(vips, v.row(now)), append(failovers, v.failoverRow(now))
	}
	for _, j := range s.Jobs {
		c := map[verdict.Progress]page.Colour{verdict.Settled: page.Green, verdict.Moving: page.Yellow, verdict.Stuck: page.Red}[j.State]
		name := page.JobName(model.JobID{Namespace: j.Namespace, Name: j.Job})
		jobs = append(jobs, page.Row{Colour: c, Cells: []string{name, j.Group, j.Way, j.Node, fmt.Sprintf("%.8s", j.Allocation), string(j.State), string(j.Reason)}})
	}
	for _, l := range s.Leases {
		leases = append(leases, l.row())
	}
	p.Table([]string{"VIP", "STATE", "HOLDER", "SINCE", "ADDRESSES", "OTHER CANDIDATES"}, "STATE", vips)
	p.Table([]string{"VIP", "FAILOVER", "TO", "STEERING", "LAST MOVE"}, "FAILOVER", failovers)
	p.Table([]string{"JOB", "GROUP", "WAY", "NODE", "ALLOCATION", "STATE", "REASON"}, "STATE", jobs)
	p.Table([]string{"LEASE OF", "VIP", "HOLDER", "IN STEP", "BEHIND", "UNKNOWN"}, "HOLDER", leases)
	if len(s.Problems)+len(s.Notes) > 0 {
		p.Paragraph()
	}
	for _, problem := range s.Problems {
		p.Line(page.Red, "problem:", problem)
	}
	for _, note := range s.Notes {
		p.Line(page.Plain, "note:", note)
	}
	return p.String()
}

func (v VIP) row(now time.Time) page.Row {
	var holders, others []string
	for _, c := range v.Candidates {
		if c.Held {
			holders = append(holders, c.text())
		} else {
			others = append(others, c.text())
		}
	}
	var since string
	if v.Since != nil {
		age := elapsed(*v.Since, now)
		if !v.SinceExact {
			age = "at least " + age
		}
		since = fmt.Sprintf("%s (%s)", v.Since.Format(time.RFC3339), age)
	}
	c := cmp.Or(map[VIPState]page.Colour{Held: page.Green, Moving: page.Yellow}[v.State], page.Red)
	return page.Row{Colour: c, Cells: []string{v.Name, string(v.State), vip.Abridge(holders), since, vip.JoinAddresses(v.Addresses), vip.Abridge(others)}}
}

func elapsed(since, now time.Time) string {
	return max(now.Sub(since), 0).Truncate(time.Second).String()
}

func (v VIP) failoverRow(now time.Time) page.Row {
	var move string
	if m := v.LastMove; m != nil {
		move = elapsed(m.At, now) + " ago"
		if m.From != "" {
			move += " from " + m.From
		}
		move += " to " + cmp.Or(m.To, "no host")
		if m.Cause != vip.CauseUnknown {
			move += " (" + strings.ReplaceAll(string(m.Cause), "_", " ") + ")"
		}
	}
	c := cmp.Or(map[Readiness]page.Colour{Prepared: page.Green, Unprepared: page.Red}[v.Failover.State], page.Yellow)
	return page.Row{Colour: c, Cells: []string{v.Name, string(v.Failover.State), vip.Abridge(v.Failover.To), v.steeringText(), move}}
}

func (v VIP) steeringText() string {
	switch {
	case v.Paused && v.Pinned != "":
		return "paused, pinned to " + v.Pinned
	case v.Paused:
		return "paused"
	case v.Pinned != "":
		return "pinned to " + v.Pinned
	case slices.ContainsFunc(v.Candidates, func(c Candidate) bool { return c.Steering.Works() }):
		return "on"
	case slices.ContainsFunc(v.Candidates, func(c Candidate) bool { return c.Steering != "" }):
		return "off"
	}
	return ""
}

// text returns the node's name, and what is amiss with it.
func (c Candidate) text() string {
	var marks []string
	if c.Silent {
		marks = append(marks, "silent")
	}
	if c.State != NodeReady && c.State != NodeUnknown {
		marks = append(marks, strings.ReplaceAll(string(c.State), "_", " "))
	}
	switch {
	case c.Stale:
		marks = append(marks, "stale")
	case c.State == NodeDown:
	case c.Watcher == WatcherMissing:
		marks = append(marks, "no watcher")
	case c.Watcher == WatcherDryRun:
		marks = append(marks, "dry run")
	}
	if c.State != NodeDown && !c.Keepalived.CanTakeOver() {
		marks = append(marks, "keepalived "+keepalivedWords[c.Keepalived])
	}
	if len(marks) == 0 {
		return c.Node
	}
	return c.Node + " (" + strings.Join(marks, ", ") + ")"
}
