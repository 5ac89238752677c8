package holderkey

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
)

func TestSessionDeletesItsKeysWithoutALockDelay(t *testing.T) {
	c := newCanned(t, http.StatusOK, `{"ID": "s1"}`)
	id, err := c.store(t, DefaultPrefix).newSession(t.Context(), "n1", false)
	if id != "s1" || err != nil {
		t.Fatal(id, err)
	}
	for _, want := range []string{`"Behavior":"delete"`, `"LockDelay":"1ms"`, `"TTL":"10s"`, `"NodeChecks":[]`, `"Name":"nomad-vip n1"`} {
		if body := c.asked().body; !strings.Contains(body, want) {
			t.Errorf("want %s in %s", want, body)
		}
	}
}

func TestHandoverSessionOutlastsASlowStartButNotItsHost(t *testing.T) {
	c := newCanned(t, http.StatusOK, `{"ID": "s1"}`)
	if _, err := c.store(t, DefaultPrefix).newSession(t.Context(), "n1", true); err != nil {
		t.Fatal(err)
	}
	// With no checks named, Consul uses serfHealth.
	const want = `{"Behavior":"delete","LockDelay":"1ms","Name":"nomad-vip handover n1","TTL":"45s"}`
	if got := strings.TrimSpace(c.asked().body); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyAnUnknownSessionIsLost(t *testing.T) {
	for code, lost := range map[int]bool{http.StatusNotFound: true, http.StatusInternalServerError: false, http.StatusTooManyRequests: false} {
		err := newCanned(t, code, "").store(t, DefaultPrefix).Renew(t.Context(), "s1")
		if err == nil || errors.Is(err, ErrSessionLost) != lost {
			t.Errorf("%d: got %v", code, err)
		}
	}
}

func TestOnlyAGainOverwritesWhatWasNotRead(t *testing.T) {
	c := newCanned(t, http.StatusOK, "{}")
	s := c.store(t, DefaultPrefix)
	const node = "rack 1/../é?#%"
	for change, want := range map[Change]string{
		{Reason: KeyGained, Index: 7}:    "delete 0, lock v s1",
		{Reason: KeyCorrected}:           "check-not-exists 0, lock v s1",
		{Reason: KeyCorrected, Index: 7}: "delete-cas 7, lock v s1",
		{Reason: KeyReleased, Index: 7}:  "delete-cas 7",
	} {
		change.Key, change.Value = s.ClaimKey("web", node), "v"
		var txn api.TxnOps
		if err := errors.Join(s.Apply(t.Context(), "s1", []Change{change}), json.Unmarshal([]byte(c.asked().body), &txn)); err != nil {
			t.Fatal(err)
		}
		var ops []string
		for _, op := range txn {
			if op.KV.Key != "nomad-vip/web/nodes/"+node {
				t.Errorf("the key is %q", op.KV.Key)
			}
			if op.KV.Verb == api.KVLock {
				ops = append(ops, fmt.Sprintf("lock %s %s", op.KV.Value, op.KV.Session))
			} else {
				ops = append(ops, fmt.Sprintf("%s %d", op.KV.Verb, op.KV.Index))
			}
		}
		if got := strings.Join(ops, ", "); got != want {
			t.Errorf("%s at index %d: got %s, want %s", change.Reason, change.Index, got, want)
		}
	}
}

// The library gives no error for a rollback.
func TestRollbackIsAnError(t *testing.T) {
	for what, want := range map[string]string{
		`failed to delete key "k", index is stale`: ErrConflict.Error(),
		`key "k" exists`: ErrConflict.Error(),
		`failed to lock key "k" due to lock delay`:     ErrConflict.Error(),
		`failed to lock key "k", lock is already held`: ErrConflict.Error(),
		`invalid session "s1"`:                         ErrSessionLost.Error(),
		"Permission denied":                            `Consul denied permission: add key_prefix "nomad-vip/" { policy = "write" } to the token's policy`,
		"something new":                                "the transaction was rolled back: something new",
	} {
		s := newCanned(t, http.StatusConflict, fmt.Sprintf(`{"Errors": [{"OpIndex": 1, "What": %q}]}`, what)).store(t, DefaultPrefix)
		if err := s.Apply(t.Context(), "s1", []Change{{Key: "k"}}); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", what, err, want)
		}
	}
}
