package holderkey

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// canned is an agent that gives every request the same answer, and keeps the last.
type canned struct {
	url string

	mu     sync.Mutex
	code   int
	answer string
	last   request
}

type request struct{ url, token, body string }

func newCanned(t *testing.T, code int, answer string) *canned {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CONSUL_") {
			t.Setenv(name, "")
		}
	}
	c := &canned{code: code, answer: answer}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.last = request{req.URL.String(), req.Header.Get("X-Consul-Token"), string(body)}
		out.Header().Set("X-Consul-Index", "42")
		out.Header().Set("X-Consul-LastContact", "0")
		out.WriteHeader(c.code)
		fmt.Fprint(out, c.answer)
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *canned) store(t *testing.T, prefix string) *Store {
	t.Helper()
	s, err := New(c.url, prefix)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (c *canned) asked() request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

func readError(t *testing.T, s *Store) error {
	_, _, err := s.Records(t.Context(), remote.Block{})
	return err
}

func TestPrefixReachesConsulAsText(t *testing.T) {
	c := newCanned(t, http.StatusNotFound, "")
	for prefix, want := range map[string]string{
		"nomad-vip":   "/v1/kv/nomad-vip/",
		" /ops/vip/ ": "/v1/kv/ops/vip/",
		"a b?c#d%2F":  "/v1/kv/a%20b%3Fc%23d%252F/",
	} {
		if err := readError(t, c.store(t, prefix)); err != nil || c.asked().url != want {
			t.Errorf("%q: asked %s with error %v, want %s", prefix, c.asked().url, err, want)
		}
	}
	for _, prefix := range []string{"", "/", "a//b", "..", "a/../b", "a/.", "a\nb"} {
		if _, err := New(c.url, prefix); !strings.HasPrefix(fmt.Sprint(err), fmt.Sprintf("%q is not a Consul key prefix: write", prefix)) {
			t.Errorf("%q: got %v", prefix, err)
		}
	}
}

func TestDenialsNameTheRule(t *testing.T) {
	const keys, sessions = `add key_prefix "ops/" { policy = "write" }`, `add session_prefix "" { policy = "write" }`
	for _, c := range []struct {
		code   int
		answer string
		known  bool
	}{
		{403, "Permission denied", true},
		{500, "rpc error making call: Permission denied", true},
		{403, "ACL not found", false},
	} {
		s := newCanned(t, c.code, c.answer).store(t, "ops")
		_, creation := s.newSession(t.Context(), "n1", false)
		for call, err := range map[string]error{
			"read " + keys: readError(t, s), "write " + keys: s.Apply(t.Context(), "s", []Change{{Key: "k"}}),
			"create " + sessions: creation, "renew " + sessions: s.Renew(t.Context(), "s"),
		} {
			_, want, _ := strings.Cut(call, " ")
			if !c.known {
				want = "Consul does not know the token"
			}
			if _, denied := errors.AsType[*remote.Denied](err); !denied || !strings.Contains(err.Error(), want) {
				t.Errorf("%s, answered %q: got %v", call, c.answer, err)
			}
		}
	}
}

func TestTokenFileIsReadAgainAfterARefusal(t *testing.T) {
	c := newCanned(t, http.StatusForbidden, "ACL not found")
	file := filepath.Join(t.TempDir(), "token")
	t.Setenv("CONSUL_HTTP_TOKEN_FILE", file)
	if _, err := New(c.url, DefaultPrefix); !strings.Contains(fmt.Sprint(err), file) {
		t.Errorf("with no file: %v", err)
	}
	var s *Store
	for i, text := range []string{"secret0", "secret1\n", " secret2\r\n\r\n"} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if s == nil {
			s = c.store(t, DefaultPrefix)
		}
		err := readError(t, s)
		if got := c.asked().token; got != fmt.Sprint("secret", i) || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%q: sent %q, and got %v", text, got, err)
		}
	}
}
