package nomadapi

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyAWholeListIsAnAnswer(t *testing.T) {
	decode := func(text string) (entries []int, err error) {
		err = decodeEntries(strings.NewReader(text), func(n int) error {
			entries = append(entries, n)
			return nil
		})
		return entries, err
	}
	for text, want := range map[string][]int{"[1, 2]\n": {1, 2}, "[]": nil, "null": nil} {
		if got, err := decode(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %v and %v, want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "[", "[1", "[1,", "[1, 2", `["a"]`, "{}", "<html>"} {
		if got, err := decode(text); err == nil {
			t.Errorf("%q is taken for the list %v", text, got)
		}
	}
}
