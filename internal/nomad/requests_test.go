package nomad

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// Without the index, a watcher could not wait for the first request to move.
func TestAMissingVariableHasAnIndex(t *testing.T) {
	clearNomadEnv(t)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("X-Nomad-Index", "42")
		http.Error(out, "variable not found", http.StatusNotFound)
	}))
	defer server.Close()
	client, err := New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	if requests, index, err := client.MoveRequests(t.Context(), "default", remote.Block{}); len(requests) != 0 || index != 42 || err != nil {
		t.Errorf("got %v at index %d, and %v", requests, index, err)
	}
}

func TestARequestThatLosesARaceIsMadeAgain(t *testing.T) {
	clearNomadEnv(t)
	var writes []string
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet {
			fmt.Fprintf(out, `{"ModifyIndex": %d, "Items": {"db": "%[1]d id2"}}`, 7+len(writes))
		} else if writes = append(writes, req.URL.Query().Get("cas")); len(writes) == 1 {
			http.Error(out, "{}", http.StatusConflict)
		}
	}))
	client, err := New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	serial, err := client.RequestMove(t.Context(), "default", "web", "id1", 0)
	server.Close()
	if got := strings.Join(writes, " "); serial != 9 || err != nil || got != "7 8" {
		t.Errorf("got serial %d and %v, after writes that expected the indexes %s", serial, err, got)
	}
}
