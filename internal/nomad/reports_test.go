package nomad

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// variableStore is a Nomad that has only variables and the node "here". It returns its changes.
func variableStore(t *testing.T, stored map[string]string) (client *Client, changes func() string, reads *atomic.Int32) {
	var mu sync.Mutex
	var log []string
	reads = &atomic.Int32{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		id := strings.TrimPrefix(r.URL.Path, "/v1/var/"+ReportsPath)
		switch text, found := stored[id]; {
		case r.URL.Path == "/v1/nodes":
			fmt.Fprint(w, `[{"ID":"here"}]`)
		case r.URL.Path == "/v1/vars":
			var stubs []variableStub
			for id, text := range stored {
				stubs = append(stubs, variableStub{ReportsPath + id, uint64(len(text))})
			}
			_ = json.NewEncoder(w).Encode(stubs)
		case r.Method != http.MethodGet:
			log = append(log, r.Method+" "+id+" "+r.URL.Query().Get("cas"))
			fmt.Fprint(w, "{}")
		case found:
			reads.Add(1)
			fmt.Fprintf(w, `{"ModifyIndex":%d,"Items":{"report":%q}}`, len(text), text)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	client, err := New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return client, func() string { mu.Lock(); defer mu.Unlock(); return strings.Join(log, "; ") }, reads
}

func TestAReportIsWrittenOnlyIfItDiffersAndFits(t *testing.T) {
	huge := strings.Repeat("x", largestVariable)
	for _, c := range []struct{ node, report, want string }{
		{"new", "one", "PUT new 0"}, {"here", "one", ""}, {"here", "two", "PUT here 3"}, {"here", huge, "DELETE here 3"}, {"new", huge, ""},
	} {
		client, changes, _ := variableStore(t, map[string]string{"here": "one"})
		if err := client.PutReport(t.Context(), "default", c.node, c.report); err != nil || changes() != c.want {
			t.Errorf("%s %.9s: got %q and %v, want %q", c.node, c.report, changes(), err, c.want)
		}
	}
}

func TestReportsAreReadOnceAndThoseOfForgottenNodesDeleted(t *testing.T) {
	client, changes, reads := variableStore(t, map[string]string{"here": "one", "gone": "two"})
	list := ReportList{Client: client}
	for range 2 {
		if got, _, err := list.Read(t.Context(), remote.Block{}); err != nil || fmt.Sprint(got) != "map[gone:two here:one]" || reads.Load() != 2 {
			t.Errorf("got %v and %v after %d reads", got, err, reads.Load())
		}
	}
	if err := client.DeleteOrphanedReports(t.Context(), ""); err != nil || changes() != "DELETE gone " {
		t.Errorf("got %q and %v", changes(), err)
	}
}
