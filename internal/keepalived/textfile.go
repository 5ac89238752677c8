package keepalived

import (
	"io/fs"
	"strings"
	"unicode"
	"unicode/utf8"
)

// line is a piece of text and the line of a file that it came from.
type line struct {
	text string
	at   Position
}

// textFile cuts one file into lines, and names what an editor may have put in
// it that keepalived misreads.
type textFile struct {
	name  string
	info  fs.FileInfo
	rest  string
	ended int // lines so far

	resolvedDir string // set on first use
}

// checkText refuses a file in which keepalived would find no lines.
func (f *textFile) checkText(r *report) {
	if before, _, found := strings.Cut(f.rest, "\x00"); found {
		at := Position{File: f.name, Line: 1 + strings.Count(before, "\n")}
		r.fail(at, "NUL byte: the file is UTF-16 or damaged; save it as UTF-8")
	}
	if text := strings.TrimRight(f.rest, whitespace); strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		r.fail(Position{f.name, 1}, "lines end in a lone carriage return (CR), which keepalived does not take for a line end; save the file with LF")
	}
}

// isBlank reports whether the file holds only comments and white space.
func (f *textFile) isBlank() bool {
	for text := range strings.Lines(f.rest) {
		if text = strings.TrimLeft(text, whitespace); text != "" && text[0] != '#' && text[0] != '!' {
			return false
		}
	}
	return true
}

func (f *textFile) next(r *report) (line, bool) {
	if f.rest == "" {
		return line{}, false
	}
	at := Position{File: f.name, Line: f.ended + 1}
	raw, _, ended := strings.Cut(f.rest[:min(len(f.rest), maxLine)], "\n")
	f.rest = f.rest[len(raw):]
	if ended {
		f.rest = f.rest[1:]
		f.ended++
	} else if f.rest != "" && f.rest[0] != '\n' {
		r.doubt(at, "the line is longer than %d bytes, so keepalived reads the rest as a new line", maxLine)
	}

	raw = strings.TrimRight(raw, "\r")
	if strings.Contains(strings.Trim(raw, whitespace), "\r") {
		r.doubt(at, "lone carriage return (CR), which keepalived does not take for a line end")
	}
	text := stripComment(raw)
	if strings.ContainsFunc(text, invisible) {
		r.doubt(at, "byte-order mark (BOM), non-breaking space or other unprintable character, which keepalived takes as part of a word")
	}
	// keepalived parses a copy that it has stripped once already, so "\#"
	// survives only in the include lines that it follows while copying.
	if _, _, ok := cutInclude(text); !ok {
		text = stripComment(text)
	}
	return line{text: text, at: at}, true
}

func invisible(c rune) bool {
	return c == utf8.RuneError || c >= utf8.RuneSelf && !unicode.IsPrint(c)
}
