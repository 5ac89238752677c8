package reporttest

import (
	"strings"
	"testing"
	"unicode"
)

// UnprintableName has characters that would disturb a terminal.
const UnprintableName = "a\x1b[2J\t\n\r\x7f\u009b\u202e\U000e0001z"

// RequirePrintable fails the test if a text has a control character, or a line break from UnprintableName.
func RequirePrintable(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Contains(text, "\n\\r") {
			t.Errorf("not printable: %q", text)
		}
	}
}
