package cmdline

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// splitWords splits a command line as a POSIX shell would, and removes its
// quotes. Nothing is expanded: $HOME, $(date), ~ and * stay as they are. What
// only a shell could carry out, such as a pipe, is an error.
func splitWords(line string) ([]string, error) {
	var words []string
	var word []string // the parts so far
	for line = strings.ReplaceAll(line, "\r\n", "\n"); line != "" || word != nil; {
		part, closed := firstPart(cmp.Or(line, " "), false) // the end is like a space
		switch {
		case strings.ContainsAny(part[:1], "|&;<>()"):
			return nil, fmt.Errorf("%s is not quoted (use sh -c for pipes and the like)", part[:1])
		case !closed:
			return nil, errors.New("a quote or bracket is never closed")
		case part == "#" && word == nil:
			part, _, _ = strings.Cut(line, "\n")
		case part == "\\\n":
		case !strings.ContainsAny(part[:1], " \t\r\n"):
			word = append(word, unquote(part, false))
		case word != nil:
			words, word = append(words, strings.Join(word, "")), nil
		}
		line = strings.TrimPrefix(line, part)
	}
	if len(words) == 0 || words[0] == "" {
		return nil, errors.New("it names no program")
	}
	return words, nil
}

var closers = map[string]string{"'": "'", `"`: `"`, "`": "`", "$(": ")", "${": "}", "(": ")"}

// firstPart returns what text starts with: a quoted string or an expansion, with
// all that it nests, or else one byte and any backslash before it. quoted says
// that text is within double quotes.
func firstPart(text string, quoted bool) (part string, closed bool) {
	opener := text[:1]
	if len(text) > 1 && (opener == `\` || text[:2] == "$$" || closers[text[:2]] != "") {
		opener = text[:2]
	}
	closer := closers[opener]
	if closer == "" || quoted && (opener == "'" || opener == "(") {
		return opener, true
	}
	for end := len(opener); end < len(text); end += len(part) {
		if part = text[end : end+1]; part == closer {
			return text[:end+1], true
		}
		if opener != "'" {
			part, _ = firstPart(text[end:], opener == `"` || opener == "${")
		}
	}
	return text, false
}

// unquote returns what a part stands for.
func unquote(part string, quoted bool) string {
	switch {
	case len(part) == 1:
	case part == "\\\n":
		return ""
	// Within double quotes a backslash escapes only these four.
	case part[0] == '\\' && (!quoted || strings.ContainsAny(part[1:], "$`\"\\")):
		return part[1:]
	case part[0] == '\'':
		return part[1 : len(part)-1]
	case part[0] == '"':
		var text strings.Builder
		for rest := part[1 : len(part)-1]; rest != ""; rest = rest[len(part):] {
			part, _ = firstPart(rest, true)
			text.WriteString(unquote(part, true))
		}
		return text.String()
	}
	return part
}
