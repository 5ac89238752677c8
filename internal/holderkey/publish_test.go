package holderkey

import (
	"errors"
	"net/http"
	"testing"
	"time"
)

// The loop as a whole is tested in package watcher, with its log and metrics.

func TestSessionIsRenewedAtHalfItsTTL(t *testing.T) {
	c := newCanned(t, http.StatusOK, `{"ID": "s1"}`)
	p := Publisher{Consul: c.store(t, DefaultPrefix)}
	keepAfter := func(age time.Duration) error {
		p.renewed = time.Now().Add(-age)
		return p.keepSession(t.Context(), Identity{Name: "n1"})
	}
	if err := errors.Join(keepAfter(0), keepAfter(0)); err != nil || c.asked().url != "/v1/session/create" {
		t.Fatalf("a fresh session: the last call is %s, error %v", c.asked().url, err)
	}
	if err := keepAfter(SessionTTL / 2); err != nil || c.asked().url != "/v1/session/renew/s1" {
		t.Fatalf("at half its TTL: the last call is %s, error %v", c.asked().url, err)
	}
	p.Consul = newCanned(t, http.StatusNotFound, "").store(t, DefaultPrefix)
	if err := keepAfter(SessionTTL / 2); !errors.Is(err, ErrSessionLost) {
		t.Errorf("renewing an ended session: %v", err)
	}
}
