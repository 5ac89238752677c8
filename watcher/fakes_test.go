package watcher

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
)

// fault comes before a fake's own answer, and returns true if it took its place.
type fault func(http.ResponseWriter, *http.Request) bool

func refuse(code int, text string) fault {
	return func(out http.ResponseWriter, _ *http.Request) bool {
		http.Error(out, text, code)
		return true
	}
}

var (
	deny = refuse(http.StatusForbidden, "Permission denied")
	down = refuse(http.StatusInternalServerError, "No cluster leader")
)

// hangUntil holds each call back until release gives way. With nil it never does.
func hangUntil(release <-chan struct{}) fault {
	return func(_ http.ResponseWriter, req *http.Request) bool {
		select {
		case <-release:
			return false
		case <-req.Context().Done():
			return true
		}
	}
}

// agent is what the fakes of Nomad and Consul share: blocking queries, faults
// and a list of the calls, each as "METHOD /path".
type agent struct {
	url   string
	index latest.Value[uint64]

	mu     sync.Mutex
	calls  []string
	open   map[string]int   // how many calls have yet to be answered
	faults map[string]fault // by prefix of the call
}

// listen calls answer with the lock held.
func (a *agent) listen(t *testing.T, answer func(out http.ResponseWriter, call string, body []byte)) {
	a.faults, a.open = map[string]fault{}, map[string]int{}
	a.index.Set(1)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		call := req.Method + " " + req.URL.Path
		body, _ := io.ReadAll(req.Body)
		req.Body = io.NopCloser(bytes.NewReader(body)) // for the faults
		a.mu.Lock()
		a.calls = append(a.calls, call)
		a.open[call]++
		a.mu.Unlock()
		defer func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.open[call]--
		}()
		if index, changed := a.index.Get(); req.URL.Query().Get("index") == fmt.Sprint(*index) {
			wait, _ := time.ParseDuration(req.URL.Query().Get("wait"))
			select {
			case <-changed:
			case <-time.After(wait):
			case <-req.Context().Done():
			}
		}
		a.mu.Lock()
		faults := maps.Clone(a.faults)
		a.mu.Unlock()
		for prefix, f := range faults {
			if f != nil && strings.HasPrefix(call, prefix) && f(out, req) {
				return
			}
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, system := range []string{"X-Nomad-", "X-Consul-"} {
			out.Header().Set(system+"Index", fmt.Sprint(a.now()))
			out.Header().Set(system+"LastContact", "0")
		}
		answer(out, call, body)
	}))
	t.Cleanup(server.Close)
	a.url = server.URL
}

func (a *agent) now() uint64 {
	index, _ := a.index.Get()
	return *index
}

// change edits the fake's state and wakes its blocking queries.
func (a *agent) change(edit func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.index.Set(a.now() + 1)
	edit()
}

// inject sets the fault for the calls with a prefix. Nil mends them.
func (a *agent) inject(prefix string, f fault) { a.change(func() { a.faults[prefix] = f }) }

func (a *agent) called(prefix string) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.calls), func(call string) bool { return !strings.HasPrefix(call, prefix) })
}

// awaitOpen waits until this many such calls are under way.
func (a *agent) awaitOpen(t *testing.T, call string, count int) {
	t.Helper()
	awaitText(t, call, func() string {
		a.mu.Lock()
		defer a.mu.Unlock()
		return fmt.Sprintf("[%d open]", a.open[call])
	}, fmt.Sprintf("[%d open]", count))
}

// fakeConsul has sessions that delete their keys, and the verbs of a transaction.
type fakeConsul struct {
	agent
	keys     map[string]api.KVPair
	sessions map[string]bool // false once ended
	deleted  []string        // each key that has been absent for a time
}

func newConsul(t *testing.T) (*fakeConsul, *holderkey.Store) {
	c := &fakeConsul{keys: map[string]api.KVPair{}, sessions: map[string]bool{}}
	c.listen(t, func(out http.ResponseWriter, call string, body []byte) {
		session, renewal := strings.CutPrefix(call, "PUT /v1/session/renew/")
		switch {
		case call == "PUT /v1/session/create":
			id := "session-" + strconv.Itoa(len(c.sessions)+1)
			c.sessions[id] = true
			fmt.Fprintf(out, `{"ID": %q}`, id)
		case strings.HasPrefix(call, "PUT /v1/session/destroy/"):
			c.end(path.Base(call))
			c.index.Set(c.now() + 1)
		case renewal && c.sessions[session]:
			fmt.Fprintf(out, `[{"ID": %q}]`, session)
		case call == "GET /v1/kv/nomad-vip/" && len(c.keys) > 0:
			_ = json.NewEncoder(out).Encode(slices.Collect(maps.Values(c.keys)))
		case call == "PUT /v1/txn":
			var what string
			if what = c.transact(t, body); what != "" {
				out.WriteHeader(http.StatusConflict)
			}
			fmt.Fprintf(out, `{"Errors": [{"What": %q}]}`, what)
		default:
			out.WriteHeader(http.StatusNotFound)
		}
	})
	store, err := holderkey.New(c.url, holderkey.DefaultPrefix)
	if err != nil {
		t.Fatal(err)
	}
	return c, store
}

// transact returns why the transaction was rolled back, if it was.
func (c *fakeConsul) transact(t *testing.T, body []byte) string {
	var ops api.TxnOps
	if err := json.Unmarshal(body, &ops); err != nil || len(ops) > 64 {
		t.Errorf("a transaction of %d operations: %v", len(ops), err)
	}
	keys := maps.Clone(c.keys)
	for _, op := range ops {
		old, exists := keys[op.KV.Key]
		switch kv := op.KV; {
		case kv.Verb == api.KVCheckNotExists && exists:
			return fmt.Sprintf("key %q exists", kv.Key)
		case kv.Verb == api.KVDeleteCAS && exists && old.ModifyIndex != kv.Index:
			return fmt.Sprintf("failed to delete key %q, index is stale", kv.Key)
		case kv.Verb == api.KVDelete, kv.Verb == api.KVDeleteCAS:
			delete(keys, kv.Key)
		case kv.Verb != api.KVLock:
		case !c.sessions[kv.Session]:
			return fmt.Sprintf("invalid session %q", kv.Session)
		case old.Session != "" && old.Session != kv.Session:
			return fmt.Sprintf("failed to lock key %q, lock is already held", kv.Key)
		default:
			keys[kv.Key] = api.KVPair{Key: kv.Key, Value: kv.Value, Session: kv.Session, Flags: kv.Flags, ModifyIndex: c.now() + 1}
		}
	}
	for key := range c.keys {
		if _, ok := keys[key]; !ok {
			c.deleted = append(c.deleted, key)
		}
	}
	c.keys = keys
	c.index.Set(c.now() + 1)
	return ""
}

// put writes a key, named without the prefix, as another watcher would.
func (c *fakeConsul) put(key, value, session string) {
	key = "nomad-vip/" + key
	c.change(func() {
		c.keys[key] = api.KVPair{Key: key, Value: []byte(value), Session: session, ModifyIndex: c.now()}
	})
}

func (c *fakeConsul) endSession(id string) { c.change(func() { c.end(id) }) }

func (c *fakeConsul) end(id string) {
	if c.sessions[id] {
		c.sessions[id] = false
	}
	for key, pair := range c.keys {
		if pair.Session == id {
			delete(c.keys, key)
			c.deleted = append(c.deleted, key)
		}
	}
}

// get returns "VALUE by SESSION", or "absent".
func (c *fakeConsul) get(key string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if pair, ok := c.keys["nomad-vip/"+key]; ok {
		return fmt.Sprintf("%s by %s", pair.Value, pair.Session)
	}
	return "absent"
}

func (c *fakeConsul) await(t *testing.T, key, want string) {
	t.Helper()
	awaitText(t, key, func() string { return c.get(key) }, want)
}

// fakeNomad is the agent of node "id1", named "n1". It accepts every write.
type fakeNomad struct {
	agent
	documents map[string]string // JSON, by path
	meta      map[string]*string
}

func newNomad(t *testing.T) (*fakeNomad, *nomad.Client) {
	n := &fakeNomad{meta: map[string]*string{}, documents: map[string]string{
		"/v1/agent/self":           `{"stats": {"client": {"node_id": "id1"}}}`,
		"/v1/node/id1":             wireNode(1, false),
		"/v1/node/id1/allocations": "[]",
		"/v1/nodes":                "[]",
		"/v1/deployments":          "[]",
	}}
	n.listen(t, func(out http.ResponseWriter, call string, body []byte) {
		path, isRead := strings.CutPrefix(call, "GET ")
		switch {
		case path == "/v1/client/metadata":
			_ = json.NewEncoder(out).Encode(map[string]map[string]*string{"Dynamic": n.meta})
		case call == "POST /v1/client/metadata":
			var request struct{ Meta map[string]*string }
			if err := json.Unmarshal(body, &request); err != nil {
				t.Error(err)
			}
			maps.Copy(n.meta, request.Meta) // Nomad keeps a deleted key, as null
			fmt.Fprint(out, "{}")
		case isRead && n.documents[path] == "":
			out.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprint(out, n.documents[path])
		}
	})
	client, err := nomad.New(n.url)
	if err != nil {
		t.Fatal(err)
	}
	return n, client
}

func (n *fakeNomad) set(path, document string) { n.change(func() { n.documents[path] = document }) }

func (n *fakeNomad) setAllocations(allocations ...string) {
	n.set("/v1/node/id1/allocations", "["+strings.Join(allocations, ",")+"]")
}

// setHolder adds the node "id2", with these allocations.
func (n *fakeNomad) setHolder(node string, allocations ...string) {
	n.set("/v1/node/id2", node)
	n.set("/v1/node/id2/allocations", "["+strings.Join(allocations, ",")+"]")
	n.set("/v1/nodes", "["+node+"]")
}

// wireNode is a node whose plugin watches the VIP "web".
func wireNode(number int, held bool) string {
	attributes := fmt.Sprintf(`{"vip.held": "%t", "vip.web.held": "%[1]t", "vip.web.addresses": "192.0.2.100"}`, held)
	return fmt.Sprintf(`{"ID": "id%d", "Name": "n%[1]d", "Status": "ready", "SchedulingEligibility": "eligible",
		"Attributes": %s, "Drivers": {"vip": {"Healthy": true, "Attributes": %[2]s}}}`, number, attributes)
}

// wireAllocation runs a job of its own name, with these fields in its group.
func wireAllocation(id, group string) string {
	return fmt.Sprintf(`{"ID": %q, "NodeID": "id1", "TaskGroup": "g", "DesiredStatus": "run", "ClientStatus": "running",
		"TaskStates": {"gate": {"State": "dead"}, "main": {"State": "running"}},
		"Job": {"Namespace": "default", "ID": %[1]q, "Type": "service", "TaskGroups": [{"Name": "g", %s}]}}`, id, group)
}

// The fields of some groups.
const (
	follows  = `"Constraints": [{"LTarget": "${attr.vip.held}", "Operand": "=", "RTarget": "true"}]`
	strictly = follows + `, "Meta": {"vip_follow": "strict"}`
	gated    = `"Tasks": [{"Name": "main", "KillTimeout": 60000000000},
		{"Name": "gate", "Driver": "vip", "Lifecycle": {"Hook": "prestart"}, "Config": {"wait_for": "web"}}]`
	running   = `"Tasks": [{"Name": "main", "Config": {"command": "nomad-vip", "args": ["run", "web", "--", "haproxy"]}}]`
	unrelated = `"Constraints": [{"LTarget": "${attr.kernel.name}", "Operand": "=", "RTarget": "plan9"}]`
)
