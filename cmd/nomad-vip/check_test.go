package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestCheckExits2UnlessHeld(t *testing.T) {
	isolate(t)
	writeConf(t, "global_defs {\n}\n")
	for line, want := range map[string]invocation{
		"check" + loopbackVIPs:              {0, "web: held\naway: absent\n", ""},
		"check" + loopbackVIPs + "web":      {0, "web: held\n", ""},
		"check" + loopbackVIPs + "away":     {2, "away: absent\n", ""},
		"check -vip web=127.0.0.1":          {2, "web: loopback\n", ""},
		"check -vip 127.0.0.1@lo 127.0.0.1": {0, "_127_0_0_1: held\n", ""},
		"check -keepalived-conf k.conf":     {2, "no VIP is declared\n", ""},
	} {
		if got := invoke(t.Context(), line); got != want {
			t.Errorf("%s: got %+v, want %+v", line, got, want)
		}
	}
}

// keepalived gives the VIP up on any other exit than 0, on every host at once if Nomad is at fault.
func TestCheckEligibleExits2OnlyOnNomadsWord(t *testing.T) {
	isolate(t)
	nomad := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		out.Header().Set("X-Nomad-Index", "1")
		out.Header().Set("X-Nomad-LastContact", "0")
		switch id := strings.TrimPrefix(req.URL.Path, "/v1/node/"); id {
		case "/v1/agent/self":
			fmt.Fprint(out, `{"stats": {"client": {"node_id": "ineligible"}}}`)
		case "eligible", "ineligible":
			fmt.Fprintf(out, `{"Status": "ready", "SchedulingEligibility": %q}`, id)
		case "hangs":
			<-req.Context().Done()
		default:
			http.Error(out, "Permission denied", http.StatusForbidden)
		}
	}))
	defer nomad.Close()
	const unsaid = "counted as eligible"
	for _, c := range []struct {
		flags string
		code  int
		says  string
	}{
		{"-nomad-address " + nomad.URL, 2, "draining or ineligible"},
		{"-nomad-address " + nomad.URL + " -node-id eligible", 0, "is eligible"},
		{"-nomad-address " + nomad.URL + " -node-id hangs", 0, unsaid},
		{"-nomad-address " + nomad.URL + " -node-id denied", 0, `add node { policy = "read" }`},
		{"-nomad-address nonsense", 0, unsaid},
		{"-nomad-address=", 0, unsaid},
		{"", 0, "nomad.sock"},
	} {
		if got := invoke(t.Context(), "check -eligible "+c.flags); got.code != c.code || !strings.Contains(got.stdout+got.stderr, c.says) {
			t.Errorf("%s: got %+v, want exit %d and %q", c.flags, got, c.code, c.says)
		}
	}
}
