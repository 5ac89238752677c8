package nomad

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/hashicorp/nomad/api"
)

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
