package printable

import "testing"

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		`it's "wéb" \ 日本`:         `it's "wéb" \ 日本`,
		" refused\r\n":            "refused",
		"two\nlines\tand\ra\bcut": `two\nlines\tand\ra\bcut`,
		"\x1b[2J\x1b]0;title\a":   `\x1b[2J\x1b]0;title\a`,
		"a\x00\x7f\u009b31m":      `a\x00\x7f\u009b31m`,
		"a\u202eb\u2028c\u200bd":  `a\u202eb\u2028c\u200bd`,
		"raw \x9b31m":             "raw \ufffd31m",
	} {
		if got := Line(text); got != want || Line(got) != got {
			t.Errorf("%q: got %q and then %q, want %q", text, got, Line(got), want)
		}
	}
}
