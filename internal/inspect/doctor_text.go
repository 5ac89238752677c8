package inspect

import (
	"strings"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
)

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
