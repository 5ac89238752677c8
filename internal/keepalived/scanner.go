package keepalived

import "strings"

// statement is a lone brace, or the words between braces and line ends. It has
// at least one word.
type statement struct {
	words []string
	at    Position
}

func (st statement) is(word string) bool { return st.words[0] == word }

// expansion is the lines of a loop or a multi-line variable.
type expansion struct {
	at          Position
	done, count int64
	line        func(i int64) string
}

// scanner turns lines into statements and checks that their braces balance.
type scanner struct {
	*report
	includer   *includer
	id         string
	variables  map[string]variable
	expansions []*expansion
	rest       line       // what followed the last statement on its line
	open       []Position // braces yet to be closed
}

// next returns false at the end of the main file, or on an error.
func (s *scanner) next() (statement, bool) {
	for {
		l, ok := s.nextLine()
		if !ok {
			if len(s.open) > 0 {
				s.fail(s.open[len(s.open)-1], `unbalanced braces: this "{" is never closed`)
			}
			return statement{}, false
		}
		text := s.interpret(l)
		if pattern, own, ok := cutInclude(text); ok {
			if fromEnvironment(pattern) {
				s.failOnEnvironment(l.at, "an include")
			}
			s.includer.include(l.at, pattern, own)
			continue
		}

		first, rest := cutStatement(text)
		s.rest = line{text: trimLeft(rest), at: l.at}
		s.spotPlaceholder(l.at, first, rest)
		s.balance(l.at, first)
		words, closed := splitWords(first)
		if !closed {
			s.warn(l.at, "skipped the text after a quote that is never closed")
		}
		if len(words) > 0 && s.err == nil {
			return statement{words: words, at: l.at}, true
		}
	}
}

func (s *scanner) nextLine() (line, bool) {
	for len(s.expansions) > 0 && s.rest.text == "" {
		top := s.expansions[len(s.expansions)-1]
		if top.done++; top.done <= top.count {
			text := top.line(top.done - 1)
			return line{text, top.at}, s.spend(top.at, len(text))
		}
		s.expansions = s.expansions[:len(s.expansions)-1]
	}
	l, ok := s.rest, true
	if s.rest = (line{}); l.text == "" {
		l, ok = s.includer.next()
	}
	return l, ok && s.spend(l.at, len(l.text))
}

// expand queues count lines, which come before all others that are queued.
func (s *scanner) expand(at Position, count int64, line func(i int64) string) {
	s.expansions = append(s.expansions, &expansion{at: at, count: count, line: line})
	s.within(at, len(s.expansions), maxNesting, "nested loops and multi-line variables")
}

// interpret applies a line's conditional, definition, loop and variables, and
// returns the text that is left to parse.
func (s *scanner) interpret(l line) string {
	for s.err == nil {
		l.text = s.applyConditional(l)
		if s.define(l) || s.startLoop(l) {
			return ""
		}
		if strings.HasPrefix(l.text, "~") {
			return l.text
		}
		text, replaced := s.substitute(l)
		if !replaced {
			return l.text
		}
		l.text = stripComment(text)
		if !strings.HasPrefix(l.text, "@") && !strings.Contains(l.text, "$") {
			return l.text
		}
	}
	return ""
}

// applyConditional returns what "@id text" or "@^id text" leaves on this host.
func (s *scanner) applyConditional(l line) string {
	if !strings.HasPrefix(l.text, "@") {
		return l.text
	}
	word, rest := cutAny(l.text, blanks)
	id, negated := strings.CutPrefix(word[1:], "^")
	if fromEnvironment(id) {
		s.failOnEnvironment(l.at, "a conditional")
	}
	if id != s.id && strings.Contains(id, "@") {
		s.doubt(l.at, "%s looks like a template placeholder", quote(word))
	}
	if (id == s.id) == negated {
		return ""
	}
	return trimLeft(rest)
}

// spotPlaceholder names "${NAME}", "{{" and "{%" where a line is cut at a
// brace. keepalived takes those braces for a block's, and so does the parser.
func (s *scanner) spotPlaceholder(at Position, first, rest string) {
	switch {
	case strings.HasSuffix(first, "$") && strings.HasPrefix(rest, "{"):
		name := "a variable"
		if !strings.Contains(first, "auth_pass") {
			name, _ = cutName(rest[1:])
			name = quote("${" + name + "}")
		}
		s.doubt(at, "%s is undefined or a template placeholder, and its \"}\" ends the block", name)
	case first == "{" && (strings.HasPrefix(rest, "{") || strings.HasPrefix(rest, "%")):
		s.doubt(at, "%s starts a template placeholder, and its \"}\" ends the block", quote(first+rest[:1]))
	}
}

func (s *scanner) balance(at Position, text string) {
	switch {
	case text == "{":
		s.open = append(s.open, at)
	case text == "}" && len(s.open) == 0:
		s.fail(at, `unbalanced braces: this "}" closes nothing`)
	case text == "}":
		s.open = s.open[:len(s.open)-1]
	}
}
