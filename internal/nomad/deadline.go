package nomad

import (
	"context"
	"io"
	"time"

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
