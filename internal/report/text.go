package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/printable"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// colour is an ANSI colour. All are as long as each other, so that a column
// whose every cell has one stays aligned.
type colour string

const (
	plain  colour = "\x1b[39m"
	red    colour = "\x1b[31m"
	green  colour = "\x1b[32m"
	yellow colour = "\x1b[33m"
)

// page is the only way to text, and makes all that is put on it printable.
type page struct {
	strings.Builder
	coloured bool
}

func (p *page) paint(c colour, text string) string {
	if p.coloured {
		return string(c) + printable.Line(text) + string(plain)
	}
	return printable.Line(text)
}

// line writes a coloured label, and text after it.
func (p *page) line(c colour, label, text string) {
	fmt.Fprintln(p, p.paint(c, label), printable.Line(text))
}

// gap starts a paragraph.
func (p *page) gap() {
	if p.Len() > 0 {
		p.WriteByte('\n')
	}
}

type row struct {
	colour colour
	cells  []string
}

// table writes a paragraph of aligned rows, and colours the column called STATE or FAILOVER.
func (p *page) table(heading []string, rows []row) {
	if len(rows) == 0 {
		return
	}
	p.gap()
	out := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, r := range append([]row{{plain, heading}}, rows...) {
		cells := make([]string, len(r.cells))
		for i, cell := range r.cells {
			if cells[i] = cmp.Or(printable.Line(cell), "-"); heading[i] == "STATE" || heading[i] == "FAILOVER" {
				cells[i] = p.paint(r.colour, cell)
			}
		}
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	_ = out.Flush() // a Builder cannot fail
}

// Text returns the status for people.
func (s Status) Text(now time.Time, coloured bool) string {
	p := &page{coloured: coloured}
	var vips, failovers, jobs []row
	for _, v := range s.VIPs {
		vips, failovers = append(vips, v.row(now)), append(failovers, v.failoverRow(now))
	}
	for _, j := range s.Jobs {
		c := map[decide.Progress]colour{decide.Settled: green, decide.Moving: yellow, decide.Stuck: red}[j.State]
		name := jobName(decide.JobID{Namespace: j.Namespace, Name: j.Job})
		jobs = append(jobs, row{c, []string{name, j.Group, j.Way, j.Node, fmt.Sprintf("%.8s", j.Allocation), string(j.State), string(j.Reason)}})
	}
	p.table([]string{"VIP", "STATE", "HOLDER", "SINCE", "ADDRESSES", "OTHER CANDIDATES"}, vips)
	p.table([]string{"VIP", "FAILOVER", "TO", "LAST MOVE"}, failovers)
	p.table([]string{"JOB", "GROUP", "WAY", "NODE", "ALLOCATION", "STATE", "REASON"}, jobs)
	if len(s.Problems)+len(s.Notes) > 0 {
		p.gap()
	}
	for _, problem := range s.Problems {
		p.line(red, "problem:", problem)
	}
	for _, note := range s.Notes {
		p.line(plain, "note:", note)
	}
	return p.String()
}

func (v VIP) row(now time.Time) row {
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
	c := cmp.Or(map[VIPState]colour{Held: green, Moving: yellow}[v.State], red)
	return row{c, []string{v.Name, string(v.State), vip.Abridge(holders), since, vip.JoinAddresses(v.Addresses), vip.Abridge(others)}}
}

func elapsed(since, now time.Time) string {
	return max(now.Sub(since), 0).Truncate(time.Second).String()
}

func (v VIP) failoverRow(now time.Time) row {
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
	c := cmp.Or(map[Readiness]colour{Prepared: green, Unprepared: red}[v.Failover.State], yellow)
	return row{c, []string{v.Name, string(v.Failover.State), vip.Abridge(v.Failover.To), move}}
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

// Text returns the diagnosis for people.
func (d Diagnosis) Text(coloured bool) string {
	p := &page{coloured: coloured}
	for _, f := range d.Findings {
		p.gap()
		p.line(map[Severity]colour{Broken: red, Advice: yellow}[f.Severity], string(f.Severity)+":", f.Code)
		fmt.Fprintf(p, "  seen: %s\n  fix:  %s\n", printable.Line(f.Evidence), printable.Line(f.Fix))
		for _, line := range f.Lines {
			indent := 4 + len(line) - len(strings.TrimLeft(line, " "))
			fmt.Fprintln(p, strings.Repeat(" ", indent)+printable.Line(line))
		}
	}
	if len(d.Findings) == 0 {
		p.line(green, "ok:", "nothing wrong was found")
	}
	if len(d.NotChecked) > 0 {
		p.gap()
	}
	for _, gap := range d.NotChecked {
		p.line(plain, "not checked:", gap.What+": "+gap.Why)
	}
	return p.String()
}

// JSON returns a report as JSON that is as safe for a terminal as its text.
// With no indent it is one line.
func JSON[R Status | Diagnosis](report R, indent string) string {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(report) // none of its fields can fail
	var out strings.Builder
	for _, r := range data.String() {
		if r == '\n' || unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
