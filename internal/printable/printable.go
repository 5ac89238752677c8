// Package printable makes other people's text safe to write to a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Line returns text on one line, with each character that could move the
// cursor, change colours or reorder the display written as an escape.
func Line(text string) string {
	var out strings.Builder
	for _, r := range strings.TrimSpace(text) {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}
