package inspect

import (
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
)

// Diagnosis is what is wrong with a host's set-up. Its JSON only ever gains fields.
type Diagnosis struct {
	// OK is false when a finding is Broken.
	OK         bool      `json:"ok"`
	Findings   []Finding `json:"findings"`
	NotChecked []Gap     `json:"not_checked"`
}

// Gap is something that was not looked at.
type Gap struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// Diagnosis returns the view of `nomad-vip doctor`.
func (snap Snapshot) Diagnosis() Diagnosis {
	findings, hidden := snap.addUp().check(inDoctor)
	// Broken comes before advice.
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(string(b.Severity), string(a.Severity)) })
	return Diagnosis{OK: len(findings) == 0 || findings[0].Severity != Broken, Findings: findings, NotChecked: append(append([]Gap{}, snap.Unread...), hidden...)}
}

// Text returns the diagnosis for people.
func (d Diagnosis) Text(coloured bool) string {
	p := &page.Page{Coloured: coloured}
	for _, f := range d.Findings {
		p.Paragraph()
		p.Line(map[Severity]page.Colour{Broken: page.Red, Advice: page.Yellow}[f.Severity], string(f.Severity)+":", f.Code)
		p.Indented(2, "seen: ", f.Evidence)
		p.Indented(2, "fix:  ", f.Fix)
		for _, line := range f.Lines {
			indent := 4 + len(line) - len(strings.TrimLeft(line, " "))
			p.Indented(indent, "", line)
		}
	}
	if len(d.Findings) == 0 {
		p.Line(page.Green, "ok:", "nothing wrong was found")
	}
	if len(d.NotChecked) > 0 {
		p.Paragraph()
	}
	for _, gap := range d.NotChecked {
		p.Line(page.Plain, "not checked:", gap.What+": "+gap.Why)
	}
	return p.String()
}
