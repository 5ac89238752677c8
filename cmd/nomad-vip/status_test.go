package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
)

// oneNodeCluster is a Nomad whose only node has vip.web.held as given; with ""
// its servers are gone. It returns the flags that lead there.
func oneNodeCluster(t *testing.T, held func() string) string {
	t.Helper()
	var index atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v1/nodes":
			fmt.Fprintf(w, `[{"ID":"a","ModifyIndex":%d}]`, index.Add(1))
		case "/v1/node/a":
			value := held()
			if value == "" {
				http.Error(w, "No cluster leader", http.StatusInternalServerError)
				return
			}
			fmt.Fprintf(w, `{"ID":"a","Name":"n1","Status":"ready","SchedulingEligibility":"eligible",`+
				`"Meta":{"vip.web.addresses":"192.0.2.100","vip.web.held":%q}}`, value)
		case "/v1/job/probe", "/v1/agent/self", "/v1/client/stats":
			fmt.Fprint(w, "{}")
		default:
			fmt.Fprint(w, "[]")
		}
	}))
	t.Cleanup(server.Close)
	return " -nomad-address=" + server.URL
}

func TestStatusAndDoctorExitCodes(t *testing.T) {
	at := func(held string) string { return oneNodeCluster(t, func() string { return held }) }
	const status = "status -consul-address="
	doctor := "doctor -keepalived-conf=../../examples/keepalived/keepalived.conf -watcher-address=" + strings.TrimPrefix(at("true"), " -nomad-address=http://")
	for _, c := range []struct {
		command string
		code    int
		words   string
	}{
		{status + at("true"), exitFine, "web  held   n1"},
		{status + " -json" + at("false"), exitProblem, `"state": "no_holder"`},
		{status + at(""), exitFailed, "No cluster leader"},
		{status + " -watch" + at(""), exitFailed, "No cluster leader"},
		{status + " -nomad-address=", exitFailed, "needs Nomad"},
		{status + " -nomad-address=nomad:4646", exitFailed, "not an address"},
		{doctor + at("true"), exitProblem, "broken: watcher_missing"},
		{doctor + " -json" + at(""), exitProblem, `"code": "servers_unreachable"`},
		{doctor + " -vip=web" + at("true"), exitFailed, "not an IP address"},
		{"doctor -watcher-address=9476" + at("true"), exitFailed, "not an address"},
	} {
		var stdout, stderr bytes.Buffer
		code := execute(t.Context(), strings.Fields(c.command), &stdout, &stderr)
		said, silent := stdout.String(), stderr.String()
		if code == exitFailed {
			said, silent = silent, said
		}
		if code != c.code || !strings.Contains(said, c.words) || silent != "" || code == exitFailed && strings.Count(said, "\n") != 1 {
			t.Errorf("%s: exited with %d: %s%s", c.command, code, &stdout, &stderr)
		}
	}
}

func TestStatusWatchPrintsChangesAndOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var reads atomic.Int32
	flags := oneNodeCluster(t, func() string {
		script := []string{"true", "true", "", "false"}
		if i := int(reads.Add(1)) - 1; i < len(script) {
			return script[i]
		}
		interrupt()
		return ""
	})
	var stdout, stderr bytes.Buffer
	code := execute(ctx, strings.Fields("status -watch -json -consul-address="+flags), &stdout, &stderr)
	lines := strings.Split(strings.TrimSpace(stdout.String()), "\n")
	if code != exitFine || len(lines) != 2 || !strings.Contains(lines[1], "no_holder") || strings.Count(stderr.String(), "No cluster leader") != 1 {
		t.Errorf("exited with %d: %s%s", code, &stdout, &stderr)
	}
}

func TestStatusNamesTheHolderWhileNomadIsDown(t *testing.T) {
	claim := holderkey.Claim{Node: "n1", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.100")}, Since: time.Now()}
	consul := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Consul-Index", "1")
		w.Header().Set("X-Consul-LastContact", "0")
		fmt.Fprintf(w, `[{"Key":"nomad-vip/web/nodes/n1","Session":"s","Value":%q}]`, base64.StdEncoding.EncodeToString([]byte(claim.Encode())))
	}))
	defer consul.Close()
	command := "status -consul-address=" + consul.URL + oneNodeCluster(t, func() string { return "" })
	var stdout, stderr bytes.Buffer
	code := execute(t.Context(), strings.Fields(command), &stdout, &stderr)
	if code != exitFailed || !strings.Contains(stdout.String(), "web  held   n1") || !strings.Contains(stderr.String(), "No cluster leader") {
		t.Errorf("exited with %d: %s%s", code, &stdout, &stderr)
	}
}
