package cmdline

import (
	"slices"
	"testing"
)

func TestSplitWords(t *testing.T) {
	for line, want := range map[string][]string{
		" a \t b\n c ":                    {"a", "b", "c"},
		`a "" '' "b c"'d'e f\ g`:          {"a", "", "", "b cde", "f g"},
		`sh -c "printf 'PING\r\n' | nc"`:  {"sh", "-c", `printf 'PING\r\n' | nc`},
		`a "\"\\\$" '\' \n`:               {"a", `"\$`, `\`, "n"},
		`a $B "${C}d" $(e f) ~ * {g,h} é`: {"a", "$B", "${C}d", "$(e f)", "~", "*", "{g,h}", "é"},
		"a `b c` \\\n d#e":                {"a", "`b c`", "d#e"},
		`a "$(b "c d" | e)" ${f:-g h}`:    {"a", `$(b "c d" | e)`, "${f:-g h}"},
		`a "it's (b)" $${c d} \`:          {"a", "it's (b)", "$${c", "d}", `\`},
		"a # b's\r\n c \\\r\n d\r\n":      {"a", "c", "d"},
		"a $(b":                           nil,
		"a | b":                           nil,
		"(a)":                             nil,
		`a "b`:                            nil,
		"a; b":                            nil,
		"a && b":                          nil,
		"a >b":                            nil,
		"a 2>&1":                          nil,
		"''":                              nil,
	} {
		if got, err := splitWords(line); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q: got %q, %v; want %q", line, got, err, want)
		}
	}
}
