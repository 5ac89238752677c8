package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// canned is an agent with fixed answers by path: JSON, or "CODE text" for an
// error. The path "*" stands for all others.
type canned struct {
	*Client
	mu       sync.Mutex
	answers  map[string]string
	requests []string // "METHOD URL BODY"
	token    string
}

func clearNomadEnv(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "NOMAD_") {
			t.Setenv(name, "")
		}
	}
}

func newCanned(t *testing.T, answers map[string]string, env ...string) *canned {
	clearNomadEnv(t)
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	c := &canned{answers: answers}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.requests = append(c.requests, strings.TrimSpace(fmt.Sprintf("%s %s %s", req.Method, req.URL, body)))
		c.token = req.Header.Get("X-Nomad-Token")
		answer := cmp.Or(c.answers[req.URL.Path], c.answers["*"], "404 not found")
		first, text, _ := strings.Cut(answer, " ")
		if code, err := strconv.Atoi(first); err == nil {
			http.Error(out, text, code)
			return
		}
		out.Header().Set("X-Nomad-Index", "42")
		out.Header().Set("X-Nomad-LastContact", "0")
		fmt.Fprint(out, answer)
	}))
	t.Cleanup(server.Close)
	var err error
	if c.Client, err = New(server.URL); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *canned) set(path, answer string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[path] = answer
}

// asked returns the requests since it was last called.
func (c *canned) asked() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	requests := c.requests
	c.requests = nil
	return strings.Join(requests, "\n")
}

func errorOf[T any](_ T, _ uint64, err error) error { return err }

func TestCallsAndTheRulesThatTheyNeed(t *testing.T) {
	// A task's own namespace must not narrow what the watcher sees.
	c := newCanned(t, map[string]string{"*": "403 Permission denied"}, "NOMAD_NAMESPACE=own", "NOMAD_TOKEN=secret\r\n")
	ctx, block := t.Context(), remote.Block{Index: 7, Wait: time.Second}
	a := model.Allocation{ID: "a1", Group: model.Group{Job: model.JobID{Namespace: "prod"}}}
	const nodeRead, lifecycle = `node { policy = "read" }`, `namespace "prod" { capabilities = ["read-job", "alloc-lifecycle"] }`
	const readJob = `namespace "*" { capabilities = ["read-job"] }`
	expect := func(err error, request, rule string) {
		t.Helper()
		if got := c.asked(); got != request {
			t.Errorf("asked %s, want %s", got, request)
		}
		if want := "Nomad denied permission: add " + rule + " to the token's policy"; fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	expect(errorOf(c.Node(ctx, "a/b?c", block)), "GET /v1/node/a%2Fb%3Fc?index=7&wait=1000ms", nodeRead)
	expect(errorOf(c.Nodes(ctx, remote.Block{})), "GET /v1/nodes", nodeRead)
	expect(errorOf(c.Allocations(ctx, "n1", block)), "GET /v1/node/n1/allocations?index=7&wait=1000ms", nodeRead)
	expect(errorOf(c.Halted(ctx, remote.Block{})), "GET /v1/deployments?namespace=%2A", readJob)
	expect(c.CheckReadJob(ctx), "GET /v1/job/probe?namespace=nomad-vip-permission-probe", readJob)
	expect(c.Stop(ctx, a), "PUT /v1/allocation/a1/stop {}", lifecycle)
	expect(c.Restart(ctx, a), `PUT /v1/client/allocation/a1/restart {"TaskName":"","AllTasks":true}`, lifecycle)
	expect(c.SetMeta(ctx, map[string]*string{"gone": nil}), `POST /v1/client/metadata {"NodeID":"","Meta":{"gone":null}}`, `node { policy = "write" }`)
	if c.token != "secret" {
		t.Errorf("the token was sent as %q", c.token)
	}
}

func TestRefusalsAreToldFromOutages(t *testing.T) {
	c := newCanned(t, map[string]string{})
	for answer, want := range map[string]string{
		"403 ACL token not found":            "Nomad does not know the token",
		"500 rpc error: ACL token expired":   "Nomad does not know the token",
		"500 rpc error: Permission denied":   "Nomad denied permission",
		"500 No cluster leader":              "Unexpected response code: 500 (No cluster leader)",
		"<html>some other server</html>":     "invalid character",
		`[{"ID": "the answer is cut short",`: "unexpected EOF",
	} {
		c.set("*", answer)
		err := errorOf(c.Nodes(t.Context(), remote.Block{}))
		_, denied := errors.AsType[*remote.Denied](err)
		if !strings.Contains(fmt.Sprint(err), want) || denied != strings.HasPrefix(want, "Nomad") {
			t.Errorf("%s: got %v, want %s", answer, err, want)
		}
	}
	c.set("*", "404 job not found")
	if err := c.CheckReadJob(t.Context()); err != nil {
		t.Errorf("a token that may read jobs: %v", err)
	}
}

func TestHungCallEndsAtItsLimit(t *testing.T) {
	clearNomadEnv(t)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.ReadAll(req.Body) // only then does the server notice the client leave
		<-req.Context().Done()
	}))
	defer server.Close()
	c, err := New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	if err := put(t.Context(), c, "", "/v1/hang", struct{}{}, time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestMissingTaskAPISocketNamesTheCause(t *testing.T) {
	clearNomadEnv(t)
	for _, path := range []string{filepath.Join(t.TempDir(), "api.sock"), filepath.Join(t.TempDir(), strings.Repeat("long", 30), "api.sock")} {
		c, err := New("unix://" + path)
		if err == nil {
			err = errorOf(c.Nodes(t.Context(), remote.Block{}))
		}
		if got := fmt.Sprint(err); !strings.Contains(got, path+" is missing") || !strings.Contains(got, "data_dir and the task's name within 46 bytes") {
			t.Errorf("got %s", got)
		}
	}
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	clearNomadEnv(t)
	for _, address := range []string{"192.0.2.1:4646", "nomad.example.com:4646", "tcp://192.0.2.1", "http://a b", ""} {
		if _, err := New(address); !strings.HasPrefix(fmt.Sprint(err), strconv.Quote(address)+" is not an address for Nomad: write it as") {
			t.Errorf("%q: got %v", address, err)
		}
	}
	missing := filepath.Join(t.TempDir(), "ca.pem")
	t.Setenv("NOMAD_CACERT", missing)
	if _, err := New("https://192.0.2.1:4646"); !strings.Contains(fmt.Sprint(err), missing) {
		t.Errorf("with no CA file: %v", err)
	}
}
