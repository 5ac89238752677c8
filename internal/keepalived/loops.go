package keepalived

import (
	"strconv"
	"strings"
)

// loop repeats body, with names set to new values in each round.
type loop struct {
	names []string
	round func() (values []string, ok bool) // values may be shorter than names
	body  string
}

// startLoop reports whether l starts with ~SEQ, ~SEQx or ~LST, and if so
// queues its rounds.
func (s *scanner) startLoop(l line) bool {
	var (
		lp loop
		ok bool
	)
	switch {
	case strings.HasPrefix(l.text, "~SEQ"):
		lp, ok = s.parseSequence(l)
	case strings.HasPrefix(l.text, "~LST"):
		lp, ok = parseList(l.text[len("~LST"):])
	default:
		return false
	}
	if !ok {
		if strings.Contains(l.text, "${_ENV") {
			s.failOnEnvironment(l.at, "a loop")
		}
		s.doubt(l.at, "skipped a malformed %s", l.text[:len("~SEQ")])
		return true
	}

	s.expand(l.at, func() (string, bool) {
		values, ok := lp.round()
		if !ok {
			return "", false
		}
		for i, name := range lp.names {
			var v variable
			if i < len(values) {
				v.text = values[i]
			}
			s.set(l.at, name, v)
			s.spend(l.at, len(name))
		}
		return lp.body, true
	})
	return true
}

// parseSequence reads "~SEQ(name, [first, [step,]] last) body".
func (s *scanner) parseSequence(l line) (loop, bool) {
	text, hex := strings.CutPrefix(l.text[len("~SEQ"):], "x")
	text, opened := strings.CutPrefix(trimLeft(text), "(")
	inside, body, closed := strings.Cut(text, ")")
	name, numbers := cutAny(trimLeft(inside), blanks+",")
	if numbers = trimLeft(numbers); !opened || !closed || name == "" || numbers == "" {
		return loop{}, false
	}
	// The bracket keeps a multi-line variable from expanding here.
	numbers, _ = s.substitute(line{text: numbers[1:] + ")", at: l.at})
	if fromEnvironment(numbers) {
		s.failOnEnvironment(l.at, "a loop")
	}
	next, step, last, ok := parseBounds(strings.TrimSuffix(numbers, ")"))
	if !ok || hex && (next < 0 || last < 0) {
		return loop{}, false
	}

	base := 10
	if hex {
		base = 16
	}
	done := false
	round := func() ([]string, bool) {
		if done {
			return nil, false
		}
		value := strconv.FormatInt(next, base)
		next += step
		done = step > 0 && next > last || step < 0 && next < last
		return []string{value}, true
	}
	return loop{names: []string{name}, round: round, body: trimLeft(body)}, true
}

func parseBounds(text string) (first, step, last int64, ok bool) {
	var numbers []int64
	for field := range strings.SplitSeq(text, ",") {
		n, ok := parseNumber(strings.Trim(field, blanks))
		if !ok {
			return 0, 0, 0, false
		}
		numbers = append(numbers, n)
	}

	first, step, last = numbers[0], 1, numbers[len(numbers)-1]
	switch len(numbers) {
	case 1:
		if first = 1; last < 0 {
			first = -1
		}
		if last < 1 {
			step = -1
		}
	case 2:
		if first > last {
			step = -1
		}
	case 3:
		step = numbers[1]
	default:
		return 0, 0, 0, false
	}
	return first, step, last, step > 0 && first <= last || step < 0 && first >= last
}

// parseNumber reads a C integer: decimal, octal after 0, hexadecimal after 0x.
// An empty one is 0. It is small enough for a step not to overflow.
func parseNumber(text string) (int64, bool) {
	if text == "" {
		return 0, true
	}
	unsigned := strings.ToLower(strings.TrimLeft(text, "+-"))
	if strings.HasPrefix(unsigned, "0b") || strings.ContainsAny(unsigned, "o_") {
		return 0, false
	}
	n, err := strconv.ParseInt(text, 0, 62)
	return n, err == nil
}

// parseList reads "(name, a, b) body" or "({name, name}, {a, b}, {c, d}) body".
func parseList(text string) (loop, bool) {
	text, ok := strings.CutPrefix(trimLeft(text), "(")
	if !ok {
		return loop{}, false
	}
	var tuples [][]string
	for more := true; more; text, more = strings.CutPrefix(text, ",") {
		var tuple []string
		tuple, text, ok = cutTuple(trimLeft(text))
		if !ok || len(tuples) > 0 && len(tuple) > len(tuples[0]) {
			return loop{}, false
		}
		tuples = append(tuples, tuple)
	}
	body, closed := strings.CutPrefix(text, ")")
	if !closed || len(tuples) < 2 {
		return loop{}, false
	}

	names := tuples[0]
	round := func() ([]string, bool) {
		if len(tuples) == 1 {
			return nil, false
		}
		tuples = tuples[1:]
		return tuples[0], true
	}
	return loop{names: names, round: round, body: trimLeft(body)}, true
}

// cutTuple cuts "a" or "{a, b}", and the blanks after it, off text.
func cutTuple(text string) (items []string, rest string, ok bool) {
	text, braced := strings.CutPrefix(text, "{")
	for more := true; more; text, more = strings.CutPrefix(text, ",") {
		var item string
		item, text = cutAny(trimLeft(text), blanks+",})")
		items, text = append(items, item), trimLeft(text)
		if !braced {
			return items, text, true
		}
	}
	text, ok = strings.CutPrefix(text, "}")
	return items, trimLeft(text), ok
}
