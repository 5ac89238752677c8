package keepalived

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/printable"
)

// checks says which faults of an include stop keepalived. It skips the others.
type checks uint8

const (
	checkRead     checks = 1 << iota // a match is not a plain file
	checkMatch                       // a named file or directory is absent
	checkWildcard                    // a wildcard matches nothing
	checkBrace                       // an alternative in braces is absent

	checkAll = checkRead | checkMatch | checkWildcard | checkBrace
)

var includeKeywords = map[string]checks{
	"include":  0,
	"includer": checkRead,
	"includem": checkRead | checkMatch,
	"includew": checkRead | checkMatch | checkWildcard,
	"includeb": checkRead | checkBrace,
	"includea": checkAll,
}

var checkNames = map[string]checks{
	"read":           checkRead,
	"match":          checkMatch,
	"wildcard_match": checkWildcard,
	"brace_match":    checkBrace,
}

// cutInclude takes an include line apart. The pattern is the whole rest of the
// line, spaces and quotes included.
func cutInclude(text string) (pattern string, own checks, ok bool) {
	keyword, rest := cutAny(text, whitespace)
	own, ok = includeKeywords[keyword]
	if !ok || rest == "" {
		return "", 0, false
	}
	return trimLeft(rest[1:]), own, true
}

// inclusion is an include line being carried out.
type inclusion struct {
	at      Position
	own     checks // from its keyword
	outer   checks // include_check as it stood at the line
	waiting []string
	file    *textFile
}

// includer yields the lines of the main file and of what it includes.
type includer struct {
	*report
	recorder *recorder
	stack    []*inclusion
	checks   checks // set by include_check until the end of the file
	files    int
	bytes    int
	inlined  bool // the text of each included file already follows its include line
}

func (in *includer) openMain(name string) {
	main := &inclusion{}
	if err := in.open(main, name); err != nil {
		in.failWith(fmt.Errorf("%s: cannot be read: %w", printable.Line(name), err))
	} else if main.file.isBlank() {
		in.fail(Position{name, 1}, "the file holds no statement; it may be half written")
	}
}

// next returns the next line, without its comment. It may be empty.
func (in *includer) next() (line, bool) {
	for len(in.stack) > 0 && in.err == nil {
		top := in.stack[len(in.stack)-1]
		if l, ok := top.file.next(in.report); ok {
			return l, true
		}
		in.stack = in.stack[:len(in.stack)-1]
		in.checks = top.outer
		in.advance(top)
	}
	return line{}, false
}

// dir is the directory of the file being read: empty, or ending in a slash.
func (in *includer) dir() string {
	dir, _ := path.Split(in.stack[len(in.stack)-1].file.name)
	return dir
}

// workingDir is ${_PWD}: dir, absolute and free of symbolic links.
func (in *includer) workingDir() string {
	file := in.stack[len(in.stack)-1].file
	if file.resolvedDir == "" {
		dir := in.dir()
		if cwd, err := os.Getwd(); err == nil && !path.IsAbs(dir) {
			dir = cwd + "/" + dir
		}
		resolved, _ := filepath.EvalSymlinks(dir)
		file.resolvedDir = cmp.Or(resolved, dir)
	}
	return file.resolvedDir
}

func (in *includer) include(at Position, pattern string, own checks) {
	if in.inlined {
		return
	}
	inc := &inclusion{at: at, own: own, outer: in.checks}
	missing := false
	for _, alternative := range in.expandBraces(at, nil, strings.ReplaceAll(pattern, `\/`, "/")) {
		dir := in.dir()
		if path.IsAbs(alternative) {
			dir = ""
		}
		paths, err := in.recorder.glob(dir, alternative)
		if err != nil && !isAbsent(err) {
			in.fail(at, "cannot include %s: %w", quoteUpTo(pattern, maxPath), err)
			return
		}
		inc.waiting, missing = append(inc.waiting, paths...), missing || err != nil
	}

	switch {
	case missing && strings.Contains(pattern, "{"):
		in.skip(inc, checkBrace, pattern, errors.New("a file that its braces name does not exist"))
	case missing && strings.HasPrefix(pattern, `"`):
		in.skip(inc, checkMatch, pattern, errors.New("keepalived takes the quotes as part of the name"))
	case missing:
		in.skip(inc, checkMatch, pattern, fs.ErrNotExist)
	case len(inc.waiting) == 0 && (own|in.checks)&checkWildcard != 0:
		in.skip(inc, checkWildcard, pattern, errors.New("no file matches"))
	}
	in.advance(inc)
}

// skip reports a fault: as an error if check is in force, else as a warning.
func (in *includer) skip(inc *inclusion, check checks, name string, cause error) {
	if (inc.own|inc.outer)&check != 0 {
		in.fail(inc.at, "cannot include %s: %w", quoteUpTo(name, maxPath), cause)
		return
	}
	in.warn(inc.at, "skipped include %s: %v", quoteUpTo(name, maxPath), cause)
}

// advance opens the next usable file of inc, if it has one. A file that is
// merely closed to this process is an error, since keepalived runs as root.
func (in *includer) advance(inc *inclusion) {
	for len(inc.waiting) > 0 && in.err == nil {
		name := inc.waiting[0]
		inc.waiting = inc.waiting[1:]
		switch err := in.open(inc, name); {
		case err == nil:
			return
		case isAbsent(err), isUnusable(err):
			in.skip(inc, checkRead, name, err)
		default:
			in.fail(inc.at, "cannot include %s: %w", quoteUpTo(name, maxPath), err)
		}
	}
}

// open puts inc on the stack, with the named file.
func (in *includer) open(inc *inclusion, name string) error {
	found := in.recorder.look(lookup{path: name})
	if found.err != nil {
		return found.err
	}
	in.files++
	in.bytes += len(found.data)
	switch {
	case slices.ContainsFunc(in.stack, func(outer *inclusion) bool { return os.SameFile(outer.file.info, found.info) }):
		return errors.New("include cycle")
	case len(in.stack) > maxIncludeDepth:
		return fmt.Errorf("more than the limit of %d nested includes", maxIncludeDepth)
	case in.files > maxFiles:
		return fmt.Errorf("more than the limit of %d files", maxFiles)
	case in.bytes > maxBytes:
		return errTooLarge
	}
	inc.file = &textFile{name: name, info: found.info, rest: string(found.data)}
	inc.file.checkText(in.report)
	in.stack = append(in.stack, inc)
	return nil
}

// setChecks carries out include_check.
func (in *includer) setChecks(st statement) {
	if len(st.words) == 1 {
		in.checks = checkAll
	}
	for i, word := range st.words[1:] {
		check, known := checkNames[strings.TrimLeft(word, "+-")]
		switch {
		case strings.HasPrefix(word, "+"):
			in.checks |= check
		case strings.HasPrefix(word, "-"):
			in.checks &^= check
		case i > 0:
			known = false
		case known:
			in.checks = checkRead | check
		default:
			in.checks = 0
		}
		if !known {
			in.warn(st.at, "skipped include_check option %s", quote(word))
		}
	}
}
