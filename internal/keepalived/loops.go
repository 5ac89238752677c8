package keepalived

import (
	"cmp"
	"strconv"
	"strings"
)

// loop repeats body, with names set to new values in each round.
type loop struct {
	names  []string
	rounds int64                      // 0 if the loop is malformed
	values func(round int64) []string // one for each name
	body   string
}

// startLoop reports whether l starts with ~SEQ, ~SEQx or ~LST, and if so
// queues its rounds.
func (s *scanner) startLoop(l line) bool {
	var lp loop
	if text, ok := strings.CutPrefix(l.text, "~SEQ"); ok {
		lp = s.parseSequence(l.at, text)
	} else if text, ok := strings.CutPrefix(l.text, "~LST"); ok {
		lp = parseList(text)
	} else {
		return false
	}
	if lp.rounds == 0 {
		if strings.Contains(l.text, "${_ENV") {
			s.failOnEnvironment(l.at, "a loop")
		}
		s.doubt(l.at, "skipped a malformed %s", l.text[:len("~SEQ")])
	}
	s.expand(l.at, lp.rounds, func(round int64) string {
		for i, value := range lp.values(round) {
			s.set(l.at, lp.names[i], variable{text: value})
			s.spend(l.at, len(lp.names[i]))
		}
		return trimLeft(lp.body)
	})
	return true
}

// parseSequence reads "[x](name, [first, [step,]] last) body".
func (s *scanner) parseSequence(at Position, text string) loop {
	text, hex := strings.CutPrefix(text, "x")
	text, opened := strings.CutPrefix(trimLeft(text), "(")
	inside, body, closed := strings.Cut(text, ")")
	name, numbers := cutAny(trimLeft(inside), blanks+",")
	if numbers = trimLeft(numbers); !opened || !closed || name == "" || numbers == "" {
		return loop{}
	}
	// The bracket keeps a multi-line variable from expanding here.
	numbers, _ = s.substitute(line{text: numbers[1:] + ")", at: at})
	if fromEnvironment(numbers) {
		s.failOnEnvironment(at, "a loop")
	}
	first, step, last, ok := parseBounds(strings.TrimSuffix(numbers, ")"))
	if !ok || hex && min(first, last) < 0 {
		return loop{}
	}
	base := 10
	if hex {
		base = 16
	}
	values := func(round int64) []string { return []string{strconv.FormatInt(first+round*step, base)} }
	return loop{names: []string{name}, rounds: (last-first)/step + 1, values: values, body: body}
}

func parseBounds(text string) (first, step, last int64, ok bool) {
	var numbers []int64
	for field := range strings.SplitSeq(text, ",") {
		n, ok := parseNumber(strings.Trim(field, blanks))
		if !ok || len(numbers) == 3 {
			return 0, 0, 0, false
		}
		numbers = append(numbers, n)
	}

	first, last = numbers[0], numbers[len(numbers)-1]
	if len(numbers) == 1 {
		first = direction(0, last)
	}
	if step = direction(first, last); len(numbers) == 3 {
		step = numbers[1]
	}
	return first, step, last, step > 0 && first <= last || step < 0 && first >= last
}

// direction is -1 downwards, and otherwise 1.
func direction(from, to int64) int64 { return int64(cmp.Or(cmp.Compare(to, from), 1)) }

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
func parseList(text string) loop {
	var tuples [][]string
	text, more := strings.CutPrefix(trimLeft(text), "(")
	for more {
		tuple, rest, ok := cutTuple(trimLeft(text))
		if tuples = append(tuples, tuple); !ok || len(tuple) > len(tuples[0]) {
			return loop{}
		}
		text, more = strings.CutPrefix(rest, ",")
	}
	body, closed := strings.CutPrefix(text, ")")
	if !closed || len(tuples) < 2 {
		return loop{}
	}
	values := func(round int64) []string {
		padded := make([]string, len(tuples[0]))
		copy(padded, tuples[round+1])
		return padded
	}
	return loop{names: tuples[0], rounds: int64(len(tuples) - 1), values: values, body: body}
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
