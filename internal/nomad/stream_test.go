package nomad

import (
	"encoding/json"
	"reflect"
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

// A job is decoded by encoding/json when it is read alone, and must mean the same in a list.
func TestAListIsReadAsEncodingJSONReadsIt(t *testing.T) {
	const text = `[{"ID": "a", "ID": "b", "TaskStates": null, "Job": {"Meta": {"note": "caf` + "\xe9" + ` \ud800"},
		"TaskGroups": [{"ShutdownDelay": 5000000000, "Tasks": [{"Lifecycle": null, "KillTimeout": null,
		"Config": {"share": true, "wait_for": 7, "command": ["odd"], "args": ["run", 1, null], "other": {"a": 1e999}}}]}]}}]`
	var got, want []wireAllocation
	if err := json.Unmarshal([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	err := decodeEntries(strings.NewReader(text), func(a wireAllocation) error {
		got = append(got, a)
		return nil
	})
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}
