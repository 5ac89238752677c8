package keepalived

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// glob returns what pattern matches below dir, which is empty or ends in a
// slash. isAbsent is true of the error if a name before any wildcard is missing.
//
// filepath.Glob would not find what glob(3) finds for keepalived: it passes over
// directories that it may not read, matches hidden files, and cleans away "..".
// With it, three cases of TestForms give other VIPs, or another order, than keepalived
// does, a missing directory goes unreported, and nothing bounds the entries listed.
func (r *recorder) glob(dir, pattern string) ([]string, error) {
	element, rest, more := strings.Cut(pattern, "/")
	wildcard := shellToGo.Replace(element)
	if _, err := path.Match(wildcard, ""); err != nil || !strings.ContainsAny(element, "*?[") {
		name := dir + escaped.ReplaceAllString(element, "$1")
		if more {
			return r.glob(name+"/", rest)
		}
		if err := r.look(lookup{path: name}).err; err != nil && !isUnusable(err) {
			return nil, err
		}
		return []string{name}, nil
	}

	found := r.look(lookup{dir, wildcard})
	if found.err != nil || !more {
		return found.paths, found.err
	}
	var paths []string
	for _, name := range found.paths {
		below, err := r.glob(name+"/", rest)
		if err != nil && !isAbsent(err) {
			return nil, err
		}
		paths = append(paths, below...)
	}
	slices.Sort(paths)
	return paths, nil
}

var escaped = regexp.MustCompile(`\\(.)`)

// shellToGo rewrites the bracket forms that path.Match lacks.
var shellToGo = strings.NewReplacer(
	"[!", "[^", "[-", `[\-`, "-]", `\-]`,
	"[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z",
	"[:alpha:]", "A-Za-z", "[:alnum:]", "0-9A-Za-z", "[:xdigit:]", "0-9A-Fa-f",
)

// match returns the sorted paths in dir whose names match wildcard, and counts
// the directory's entries up to one past the limit.
func match(files fs.FS, dir, wildcard string) (paths []string, count int, err error) {
	// The final dot makes the open fail on anything but a directory.
	file, err := files.Open(dir + ".")
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	entries, err := file.(fs.ReadDirFile).ReadDir(maxLookups + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	for _, entry := range entries {
		hidden := entry.Name()[0] == '.' && wildcard[0] != '.'
		if ok, _ := path.Match(wildcard, entry.Name()); ok && !hidden {
			paths = append(paths, dir+entry.Name())
		}
	}
	slices.Sort(paths)
	return paths, len(entries), nil
}

// expandBraces appends the patterns that "a{b,c}" stands for to done, in order.
// It stops at a limit.
func (r *report) expandBraces(at Position, done []string, pattern string) []string {
	cuts := firstBraces(pattern)
	if cuts == nil {
		r.within(at, len(done)+1, maxAlternatives, "alternatives in braces")
		return append(done, pattern)
	}
	before, after := pattern[:cuts[0]], pattern[cuts[len(cuts)-1]+1:]
	for i := 1; i < len(cuts) && r.spend(at, len(pattern)); i++ {
		done = r.expandBraces(at, done, before+pattern[cuts[i-1]+1:cuts[i]]+after)
	}
	return done
}

// firstBraces returns the offsets of the first "{", its own commas and its
// "}", or nil if there is no such pair.
func firstBraces(pattern string) []int {
	var cuts []int
	depth := 0
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case c == '{':
			if depth++; depth == 1 {
				cuts = append(cuts, i)
			}
		case c == ',' && depth == 1:
			cuts = append(cuts, i)
		case c == '}' && depth > 0:
			if depth--; depth == 0 {
				return append(cuts, i)
			}
		}
	}
	return nil
}
