package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// longestTransfer is how far past its limit a call may go while its answer keeps arriving.
// A busy agent can take many seconds to send a node's allocations, the ended ones among
// them. If such an answer were cut off, each new try would be too.
const longestTransfer = 30 * time.Second

// progressKey is where a call's context has the func() that says a part of the answer has come.
type progressKey struct{}

// withDeadline returns a context that ends if no answer has begun within limit, or if
// the answer then stalls for remote.Timeout. Its cause is then context.DeadlineExceeded.
func withDeadline(ctx context.Context, limit time.Duration) (_ context.Context, release func()) {
	ctx, cancelWhole := context.WithTimeout(ctx, limit+longestTransfer)
	ctx, cancel := context.WithCancelCause(ctx)
	silence := time.AfterFunc(limit, func() { cancel(context.DeadlineExceeded) })
	progress := func() { silence.Reset(remote.Timeout) }
	return context.WithValue(ctx, progressKey{}, progress), func() {
		silence.Stop()
		cancel(nil)
		cancelWhole()
	}
}

// watchedBody is an answer whose arrival puts off the deadline of ctx.
type watchedBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if progress, ok := b.ctx.Value(progressKey{}).(func()); ok && n > 0 {
		progress()
	}
	return n, err
}

// decodeEntries passes each entry of a long list to visit as it arrives, so that the whole
// answer is never in memory. It reads as encoding/json does, but in one pass where that takes two:
// BenchmarkDecodeEntries gives 210 MB/s against 110. While 500 allocations move, Nomad
// sends 76 MB, so this saves 0.3 s of CPU beside the 1.8 s that the watchers spend.
func decodeEntries[T any](body io.Reader, visit func(T)) error {
	list := jsontext.NewDecoder(body, jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
	switch first, err := list.ReadToken(); {
	case err != nil, first.Kind() == jsontext.KindNull:
		return err
	case first.Kind() != jsontext.KindBeginArray:
		return fmt.Errorf("the answer is not a list, but begins with %v", first)
	}
	for list.PeekKind() != jsontext.KindEndArray {
		var entry T
		if err := json.UnmarshalDecode(list, &entry); err != nil {
			return err
		}
		visit(entry)
	}
	// Reading to the end frees the connection.
	_, err := io.Copy(io.Discard, body)
	return err
}

// indexKey is where a request's context may have a *uint64 for the answer's index.
type indexKey struct{}

// reportingTransport is a transport that sends requests through a client, and reports
// each answer's index and progress. Nomad's own package gives either the index or the body.
type reportingTransport struct{ client *api.Client }

func (t reportingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.client.Raw().Do(r)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // the caller's client adds the URL again
	}
	if index, ok := r.Context().Value(indexKey{}).(*uint64); ok {
		*index, _ = strconv.ParseUint(response.Header.Get("X-Nomad-Index"), 10, 64) // a refusal has none
	}
	response.Body = watchedBody{response.Body, r.Context()}
	return response, nil
}
