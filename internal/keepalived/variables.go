package keepalived

import "strings"

// variable is the value of $NAME.
type variable struct {
	text string   // its first line
	more []string // the others
	kind variableKind
}

type variableKind uint8

const (
	oneLine     variableKind = iota
	manyLines                // expands only at the end of a line
	directory                // ${_PWD}
	random                   // ${_RANDOM MIN MAX}
	environment              // ${_ENV NAME}
)

func builtIns(id string) map[string]variable {
	return map[string]variable{
		"_INSTANCE": {text: id},
		"_HASH":     {text: "#"},
		"_BANG":     {text: "!"},
		"_PWD":      {kind: directory},
		// The number that keepalived drew is unknown. An address that holds
		// this text instead is skipped with a warning rather than guessed.
		"_RANDOM": {text: randomMark, kind: random},
		"_ENV":    {text: environmentMark, kind: environment},
	}
}

const randomMark = "_RANDOM"

// environmentMark stands for the value of ${_ENV NAME}, which only the
// keepalived process knows.
const environmentMark = "<_ENV>"

func fromEnvironment(text string) bool { return strings.Contains(text, environmentMark) }

// failOnEnvironment refuses a configuration whose VIPs cannot be known.
func (r *report) failOnEnvironment(at Position, what string) {
	r.fail(at, "%s depends on ${_ENV}, and keepalived's environment cannot be read; write the value out, or list the VIPs in nomad-vip's own settings", what)
}

func (s *scanner) set(at Position, name string, v variable) {
	if _, defined := s.variables[name]; !defined {
		s.count(at, 1, maxVariables, "variables")
	}
	s.variables[name] = v
}

// define reports whether l is "$NAME=value", and if so takes it and the lines
// that continue it.
func (s *scanner) define(l line) bool {
	if !strings.HasPrefix(l.text, "$") {
		return false
	}
	name, rest := cutName(l.text[1:])
	if name == "" || !strings.HasPrefix(rest, "=") {
		return false
	}

	var lines []string
	text, more := strings.CutSuffix(trimLeft(rest[1:]), `\`)
	for more {
		if text = trimRight(text); text != "" {
			lines = append(lines, text)
		}
		next, _ := s.nextLine() // the end of the input, like an empty line, ends the value
		text, more = strings.CutSuffix(next.text, `\`)
		if _, _, ok := cutInclude(text); ok && more {
			s.fail(next.at, "keepalived cannot follow an include within a multi-line variable")
		}
	}
	v := variable{text: text}
	if len(lines) > 0 {
		v = variable{text: lines[0], more: lines[1:], kind: manyLines}
		if text != "" {
			v.more = append(v.more, text)
		}
	}
	s.set(l.at, name, v)
	return true
}

// substitute replaces the defined variables in l, and those in their values.
// The later lines of a multi-line value are queued as an expansion.
func (s *scanner) substitute(l line) (text string, replaced bool) {
	text = l.text
	for from := 0; ; {
		i := strings.IndexByte(text[from:], '$')
		if i < 0 {
			return text, replaced
		}
		from += i
		v, after, ok := s.lookUp(text[from+1:])
		if !ok {
			from++
			continue
		}

		if v.kind == directory {
			v.text = s.includer.workingDir()
		}
		if more := v.more; len(more) > 0 {
			s.expand(l.at, int64(len(more)), func(i int64) string { return more[i] })
		}
		text, replaced = text[:from]+v.text+after, true
		if !s.within(l.at, len(text), maxLine, "bytes in a line after its variables are replaced") || !s.spend(l.at, len(text)) {
			return "", true
		}
		// A loop replaces the variables on its line anew in each round.
		if strings.HasPrefix(v.text, "~") {
			return text, true
		}
	}
}

// lookUp finds the variable that the text after a "$" refers to.
func (s *scanner) lookUp(text string) (v variable, after string, ok bool) {
	text, braced := strings.CutPrefix(text, "{")
	name, after := cutName(text)
	if v, ok = s.variables[name]; !ok || name == "" {
		return variable{}, "", false
	}
	if braced {
		switch v.kind {
		case random:
			after = strings.TrimLeft(after, " "+digits)
		case environment:
			_, after = cutAny(after, "${}")
		}
		after, ok = strings.CutPrefix(after, "}")
	} else {
		ok = after == "" || strings.ContainsAny(after[:1], blanks+",)")
	}
	return v, after, ok && (v.kind != manyLines || after == "")
}
