package keepalived

import (
	"strconv"
	"strings"
)

const (
	blanks     = " \t"
	whitespace = " \t\n\v\f\r" // between words
	digits     = "0123456789"
)

func trimLeft(text string) string { return strings.TrimLeft(text, blanks) }

func trimRight(text string) string { return strings.TrimRight(text, blanks) }

// cutAny cuts text just before the first of chars, or at its end.
func cutAny(text, chars string) (before, from string) {
	if i := strings.IndexAny(text, chars); i >= 0 {
		return text[:i], text[i:]
	}
	return text, ""
}

// cutName cuts a variable's name, which may be empty, off the start of text.
func cutName(text string) (name, rest string) {
	for i := range len(text) {
		c := text[i]
		letter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (i == 0 || c < '0' || c > '9') {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// stripComment drops a comment and the blanks at both ends. A final backslash
// stays, even from within the comment.
func stripComment(text string) string {
	text = trimLeft(text)
	if !strings.ContainsAny(text, `#!\`) {
		return trimRight(text)
	}
	kept := make([]byte, 0, len(text))
	var quoted, comment bool
	for i := 0; i < len(text); i++ {
		piece := text[i : i+1]
		switch piece {
		case `\`:
			if i++; i == len(text) {
				return trimRight(string(kept)) + `\`
			}
			piece = text[i-1 : i+1]
			if !quoted && (piece == `\#` || piece == `\!`) {
				piece = piece[1:]
			}
		case `"`:
			quoted = !quoted
		case "#", "!":
			comment = comment || !quoted
		}
		if !comment {
			kept = append(kept, piece...)
		}
	}
	return trimRight(string(kept))
}

// cutStatement cuts off a leading brace, or else all before the first brace
// that is outside quotes.
func cutStatement(text string) (first, rest string) {
	quoted := false
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '{' || c == '}'):
			i = max(i, 1)
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// splitWords splits at white space and double quotes. If a quote is left open,
// it returns the words before it and false.
func splitWords(text string) (words []string, closed bool) {
	parts := strings.Split(text, `"`)
	for i, part := range parts {
		if i%2 == 0 {
			words = append(words, strings.FieldsFunc(part, isSpace)...)
		} else if i < len(parts)-1 {
			words = append(words, part)
		}
	}
	return words, len(parts)%2 == 1
}

func isSpace(c rune) bool { return c == ' ' || '\t' <= c && c <= '\r' }

// leadingInt reads the decimal number that word starts with, or 0. keepalived
// accepts a weight such as "2;" this way.
func leadingInt(word string) int {
	rest := strings.TrimLeft(strings.TrimLeft(word, "+-"), digits)
	n, _ := strconv.ParseInt(word[:len(word)-len(rest)], 10, 32) // 0 or the nearest bound on error
	return int(n)
}
