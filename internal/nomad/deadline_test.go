package nomad

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

func TestOnlySilenceOrAnEndlessAnswerEndsACall(t *testing.T) {
	const limit, pace = 5 * time.Second, 2 * time.Second
	for name, c := range map[string]struct {
		parts int
		want  time.Duration
	}{
		"no answer":      {0, limit},
		"a slow answer":  {10, 10*pace + remote.Timeout},
		"an endless one": {1000, limit + longestTransfer},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				ctx, release := withDeadline(t.Context(), limit)
				defer release()
				body := watchedBody{io.NopCloser(strings.NewReader(strings.Repeat("x", c.parts))), ctx}
				for remote.Pause(ctx, pace) {
					_, _ = body.Read(make([]byte, 1))
				}
				if took, cause := time.Since(began), context.Cause(ctx); took != c.want || !errors.Is(cause, context.DeadlineExceeded) {
					t.Errorf("it ended after %s with %v, want %s and a deadline", took, cause, c.want)
				}
			})
		})
	}
}

func TestAListThatStallsEndsWithItsDeadlineAsTheCause(t *testing.T) {
	clearNomadEnv(t)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(out, `[{"ID": "a"}`)
		_ = http.NewResponseController(out).Flush()
		<-req.Context().Done()
	}))
	defer server.Close()
	client, err := New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	// The call is allowed an hour to begin, so only the stall can end it.
	_, _, err = client.Allocations(t.Context(), "node", remote.Block{Index: 1, Wait: time.Hour})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a deadline", err)
	}
}
