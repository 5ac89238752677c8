package keepalived

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
)

// matches is the outcome of glob(3) with GLOB_BRACE.
type matches struct {
	paths   []string
	missing bool // a file or directory that the pattern names outright is absent
}

// glob matches patterns, the alternatives of one include, relative to dir.
// dir is empty or ends in a slash, and is never taken for a pattern.
func (r *recorder) glob(dir string, patterns []string) (matches, error) {
	var all matches
	for _, pattern := range patterns {
		start := dir
		pattern = strings.ReplaceAll(pattern, `\/`, "/")
		if strings.HasPrefix(pattern, "/") {
			start, pattern = "/", strings.TrimLeft(pattern, "/")
		}
		var found matches
		if err := r.walk(start, pattern, false, &found); err != nil {
			return matches{}, err
		}
		slices.Sort(found.paths)
		all.paths = append(all.paths, found.paths...)
		all.missing = all.missing || found.missing
	}
	return all, nil
}

// walk adds what pattern matches below dir. wild says that a wildcard led to dir.
func (r *recorder) walk(dir, pattern string, wild bool, found *matches) error {
	first, rest, more := strings.Cut(pattern, "/")
	names := []string{unescape(first)}
	var err error
	if shell, ok := wildcard(first); ok {
		names, err = r.list(search{dir: dir, pattern: shell})
		wild = wild || err == nil
	} else if !more {
		_, err = r.stat(dir + names[0])
	}
	if isAbsent(err) {
		found.missing = found.missing || !wild
		return nil
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		if !more {
			found.paths = append(found.paths, dir+name)
		} else if err := r.walk(dir+name+"/", rest, wild, found); err != nil {
			return err
		}
	}
	return nil
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) ||
		errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENAMETOOLONG)
}

// shellToGo rewrites the bracket forms that path.Match lacks.
var shellToGo = strings.NewReplacer(
	"[!", "[^", "[-", `[\-`, "-]", `\-]`,
	"[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z",
	"[:alpha:]", "A-Za-z", "[:alnum:]", "0-9A-Za-z", "[:xdigit:]", "0-9A-Fa-f",
)

// wildcard returns one element of a pattern in the syntax of path.Match, or
// false if it is a plain name.
func wildcard(element string) (string, bool) {
	if !strings.ContainsAny(element, "*?[") {
		return "", false
	}
	pattern := shellToGo.Replace(element)
	_, err := path.Match(pattern, "")
	return pattern, err == nil
}

func unescape(element string) string {
	var name strings.Builder
	for i := 0; i < len(element); i++ {
		if element[i] == '\\' && i+1 < len(element) {
			i++
		}
		name.WriteByte(element[i])
	}
	return name.String()
}

// search asks for the names in one directory that match a pattern.
type search struct{ dir, pattern string }

type listing struct {
	names   []string // sorted
	entries int      // matching or not
	err     error
}

func (s search) run(files fileSystem) listing {
	// The final dot makes the open fail on anything but a directory.
	file, err := files.open(s.dir + ".")
	if err != nil {
		return listing{err: err}
	}
	defer func() { _ = file.Close() }()
	dir, ok := file.(fs.ReadDirFile)
	if !ok {
		return listing{err: syscall.ENOTDIR}
	}

	var found listing
	for found.entries <= maxLookups {
		entries, err := dir.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			slices.Sort(found.names)
			return found
		}
		if err != nil {
			return listing{err: err}
		}
		found.entries += len(entries)
		for _, entry := range entries {
			if s.matches(entry.Name()) {
				found.names = append(found.names, entry.Name())
			}
		}
	}
	return listing{err: errTooManyLookups}
}

func (s search) matches(name string) bool {
	if name[0] == '.' && s.pattern[0] != '.' {
		return false
	}
	ok, _ := path.Match(s.pattern, name) // wildcard has checked the syntax
	return ok
}

// expandBraces returns the patterns that "a{b,c}" stands for, in order. It
// stops as soon as it has more than maxAlternatives, or spend says to.
func expandBraces(pattern string, spend func(size int) bool) []string {
	var done []string
	todo := []string{pattern}
	for len(todo) > 0 && len(done) <= maxAlternatives {
		next := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if !spend(len(next)) {
			break
		}
		cuts := firstBraces(next)
		if cuts == nil {
			done = append(done, next)
			continue
		}
		before, after := next[:cuts[0]], next[cuts[len(cuts)-1]+1:]
		for i := len(cuts) - 1; i > 0; i-- {
			todo = append(todo, before+next[cuts[i-1]+1:cuts[i]]+after)
		}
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
