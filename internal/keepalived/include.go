package keepalived

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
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

var (
	errDirectory  = errors.New("it is a directory")
	errIrregular  = errors.New("it is not a regular file")
	errExecutable = errors.New("it is executable, and keepalived reads no such file")
	errTooLarge   = fmt.Errorf("the files hold more than the limit of %d MiB", maxBytes>>20)
)

// cutInclude takes an include line apart. The pattern is the whole rest of the
// line, spaces and quotes included.
func cutInclude(text string) (pattern string, own checks, ok bool) {
	if !strings.HasPrefix(text, "include") {
		return "", 0, false
	}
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
	bytes    int64
}

func (in *includer) openMain(name string) {
	info, err := in.recorder.stat(name)
	if err == nil {
		err = usable(info)
	}
	var file *textFile
	if err == nil {
		file, err = in.load(name, info)
	}
	if err != nil {
		in.failWith(fmt.Errorf("%s: cannot be read: %w", printable(name), withoutPath(err)))
		return
	}
	if in.err == nil && file.isBlank() {
		in.fail(file.start(), "the file holds no statement; it may be half written")
	}
	in.stack = []*inclusion{{file: file}}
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
		file.resolvedDir = in.recorder.inputs.files.resolve(in.dir() + ".")
	}
	return file.resolvedDir
}

func (in *includer) include(at Position, pattern string, own checks) {
	patterns := expandBraces(pattern, func(size int) bool { return in.spend(at, size) })
	if !in.within(at, len(patterns), maxAlternatives, "alternatives in braces") {
		return
	}
	found, err := in.recorder.glob(in.dir(), patterns)
	if err != nil {
		in.fail(at, "cannot include %s: %w", quoteUpTo(pattern, maxPath), withoutPath(err))
		return
	}

	inc := &inclusion{at: at, own: own, outer: in.checks, waiting: found.paths}
	switch {
	case found.missing && (len(found.paths) > 0 || strings.Contains(pattern, "{")):
		in.skip(inc, checkBrace, pattern, errors.New("a file that its braces name does not exist"))
	case found.missing && strings.HasPrefix(pattern, `"`):
		in.skip(inc, checkMatch, pattern, errors.New("keepalived takes the quotes as part of the name"))
	case found.missing:
		in.skip(inc, checkMatch, pattern, fs.ErrNotExist)
	case len(found.paths) == 0 && (own|in.checks)&checkWildcard != 0:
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

// advance puts inc on the stack with its next usable file, if it has one.
func (in *includer) advance(inc *inclusion) {
	for len(inc.waiting) > 0 && in.err == nil {
		name := inc.waiting[0]
		inc.waiting = inc.waiting[1:]
		file, err := in.openIncluded(inc, name)
		if err != nil {
			in.fail(inc.at, "cannot include %s: %w", quoteUpTo(name, maxPath), withoutPath(err))
		} else if file != nil {
			inc.file = file
			in.stack = append(in.stack, inc)
			return
		}
	}
}

// openIncluded returns nil for a file that keepalived would skip. One that is
// merely closed to this process is an error, since keepalived runs as root.
func (in *includer) openIncluded(inc *inclusion, name string) (*textFile, error) {
	info, err := in.recorder.stat(name)
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	if err == nil {
		err = usable(info)
	}
	if err != nil {
		in.skip(inc, checkRead, name, withoutPath(err))
		return nil, nil
	}
	for _, outer := range in.stack {
		if os.SameFile(outer.file.info, info) {
			return nil, errors.New("include cycle")
		}
	}
	if len(in.stack) > maxIncludeDepth {
		return nil, fmt.Errorf("more than the limit of %d nested includes", maxIncludeDepth)
	}
	return in.load(name, info)
}

func (in *includer) load(name string, info fs.FileInfo) (*textFile, error) {
	if in.files++; in.files > maxFiles {
		return nil, fmt.Errorf("more than the limit of %d files", maxFiles)
	}
	if info.Size() > maxBytes-in.bytes {
		return nil, errTooLarge
	}
	in.bytes += info.Size()
	text, err := in.recorder.contents(name, info)
	if err != nil {
		return nil, err
	}
	file := &textFile{name: name, info: info, rest: text}
	file.checkEncoding(in.report)
	return file, nil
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

func usable(info fs.FileInfo) error {
	switch mode := info.Mode(); {
	case mode.IsDir():
		return errDirectory
	case !mode.IsRegular():
		return errIrregular
	case mode&0o111 != 0:
		return errExecutable
	}
	return nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
