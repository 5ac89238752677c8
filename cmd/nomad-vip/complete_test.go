package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestCompletion(t *testing.T) {
	isolate(t)
	const node = `{"ID": %q, "Name": %q, "Status": "ready", "Drivers": {"vip": {"Detected": true, "Healthy": true, "Attributes": {"vip.%[3]s.held": "false", "vip.%[3]s.addresses": "::1"}}}}`
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("X-Nomad-Index", "1")
		fmt.Fprintf(out, "[%s, %s, %s]", fmt.Sprintf(node, "id1", "n1", "web"), fmt.Sprintf(node, "id2", "a; b", "web"), fmt.Sprintf(node, "id3", "n3", "db"))
	}))
	defer server.Close()
	t.Setenv("NOMAD_ADDR", server.URL)
	t.Setenv("COMP_POINT", "")
	for line, want := range map[string]string{
		"h":                       "history",
		"-auto":                   "-autocomplete-install -autocomplete-uninstall",
		"move -f":                 "-force",
		"run -st":                 "-state-dir -steer -stop-signal",
		"move ":                   "db web",
		"move -force w":           "web",
		"move web ":               "id2 n1",
		"move web n1 ":            "",
		"move -clear web ":        "",
		"pause web ":              "",
		"run web -- ":             "",
		"move -nomad-address ":    "",
		"pause -nomad-address= w": "",
	} {
		t.Setenv("COMP_LINE", "nomad-vip "+line)
		var out strings.Builder
		completeLine(&out)
		if got := strings.Join(slices.Sorted(strings.FieldsSeq(out.String())), " "); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}
