// Package page writes reports as text or JSON that is safe to show on a terminal.
package page

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/nomadvip/nomad-vip/internal/printable"
)

// Colour is an ANSI colour. All have the same length, so a column stays aligned
// if each of its cells has one.
type Colour string

// The colours.
const (
	Plain  Colour = "\x1b[39m"
	Red    Colour = "\x1b[31m"
	Green  Colour = "\x1b[32m"
	Yellow Colour = "\x1b[33m"
)

// Page builds text for a terminal. It escapes the control characters in all text and cells.
type Page struct {
	Coloured bool

	text strings.Builder
}

func (p *Page) String() string { return p.text.String() }

func (p *Page) paint(c Colour, text string) string {
	if p.Coloured {
		return string(c) + printable.Line(text) + string(Plain)
	}
	return printable.Line(text)
}

// Line writes a coloured label, and text after it.
func (p *Page) Line(c Colour, label, text string) {
	fmt.Fprintln(&p.text, p.paint(c, label), printable.Line(text))
}

// Indented writes a line that begins with some spaces, and then a label that may be empty.
func (p *Page) Indented(spaces int, label, text string) {
	fmt.Fprintln(&p.text, strings.Repeat(" ", spaces)+label+printable.Line(text))
}

// Paragraph leaves an empty line, except at the top of the page.
func (p *Page) Paragraph() {
	if p.text.Len() > 0 {
		p.text.WriteByte('\n')
	}
}

// Row is a row of a table.
type Row struct {
	Colour Colour
	Cells  []string
}

// Table writes a paragraph of aligned rows. coloured is the heading of the column that gets each row's colour.
func (p *Page) Table(headings []string, coloured string, rows []Row) {
	if len(rows) == 0 {
		return
	}
	p.Paragraph()
	out := tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	for _, r := range append([]Row{{Plain, headings}}, rows...) {
		cells := make([]string, len(r.Cells))
		for i, cell := range r.Cells {
			if cells[i] = cmp.Or(printable.Line(cell), "-"); headings[i] == coloured {
				cells[i] = p.paint(r.Colour, cell)
			}
		}
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	_ = out.Flush() // a Builder cannot fail
}

// JSON returns a report as JSON that is as safe for a terminal as its text.
// With no indent it is one line.
func JSON[Report any](report Report, indent string) string {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(report) // reports hold only values that always encode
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
