package nomad

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestOnlyAWholeListIsAnAnswer(t *testing.T) {
	decode := func(text string) (entries []int, err error) {
		err = decodeEntries(strings.NewReader(text), func(n int) { entries = append(entries, n) })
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
	err := decodeEntries(strings.NewReader(text), func(a wireAllocation) { got = append(got, a) })
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

// BenchmarkDecodeEntries shows what the one-pass decoder saves on a node's list of allocations.
func BenchmarkDecodeEntries(b *testing.B) {
	task := api.NewTask("web", "docker").SetConfig("image", "haproxy")
	job := api.NewServiceJob("web", "web", "global", 50).AddTaskGroup(api.NewTaskGroup("web", 1).AddTask(task))
	job.Canonicalize()
	state := &api.TaskState{Events: []*api.TaskEvent{{Type: api.TaskReceived}, {Type: api.TaskSetup}, {Type: api.TaskStarted}}}
	allocation := api.Allocation{Job: job, Resources: task.Resources, Metrics: &api.AllocationMetric{}, TaskStates: map[string]*api.TaskState{"web": state}}
	list, err := json.Marshal(slices.Repeat([]api.Allocation{allocation}, 500))
	if err != nil {
		b.Fatal(err)
	}
	for name, decode := range map[string]func(io.Reader) error{
		"one pass": func(body io.Reader) error { return decodeEntries(body, func(wireAllocation) {}) },
		"encoding/json": func(body io.Reader) error {
			entries := json.NewDecoder(body)
			_, err := entries.Token()
			for err == nil && entries.More() {
				err = entries.Decode(new(wireAllocation))
			}
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(list)))
			for b.Loop() {
				if err := decode(bytes.NewReader(list)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
