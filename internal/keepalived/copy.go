package keepalived

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
)

var errIncompleteCopy = errors.New("keepalived's copy of its config is incomplete")

// CopyOf returns the name of the main file that a copy was made from, or "".
func CopyOf(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	if name, ok := strings.CutPrefix(first, "# "); ok {
		return name
	}
	return ""
}

// ReadCopy is Read for the copy that keepalived makes of its files at each start
// and reload. name replaces the main file's name in it.
//
// The copy has no comments. Each file starts with the line "# NAME" and ends with
// the line "!", and an included file follows the line that includes it.
func ReadCopy(text, name, id string) (Config, error) {
	if CopyOf(text) == "" || len(text) > maxBytes {
		return Config{}, errIncompleteCopy
	}
	in := &includer{report: &report{counts: map[string]int{}}, inlined: true}
	open := []textFile{{name: name}}
	_, text, _ = strings.Cut(text, "\n")
	var start, end int // of the lines since the last marker
	for l := range strings.Lines(text) {
		included, begins := strings.CutPrefix(strings.TrimSuffix(l, "\n"), "# ")
		if end += len(l); !begins && l != "!\n" {
			continue
		}
		if len(open) == 0 {
			return Config{}, errIncompleteCopy
		}
		top := &open[len(open)-1]
		part := &textFile{name: top.name, ended: top.ended, rest: text[start : end-len(l)]}
		in.stack = append(in.stack, &inclusion{file: part})
		top.ended, start = top.ended+strings.Count(part.rest, "\n"), end
		if !begins {
			open = open[:len(open)-1]
			continue
		}
		if dir, _ := path.Split(top.name); !path.IsAbs(included) {
			included = dir + included
		}
		open = append(open, textFile{name: included})
	}
	if len(open) > 0 {
		return Config{}, errIncompleteCopy
	}
	slices.Reverse(in.stack) // the includer reads from the top
	host, _ := os.Hostname() // Read reports a failure
	host, _, _ = strings.Cut(host, ".")
	return in.config(cmp.Or(id, host))
}
