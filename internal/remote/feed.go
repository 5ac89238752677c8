package remote

import (
	"context"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomadvip/nomad-vip/internal/backoff"
)

const (
	// A query's wait doubles from shortestWait while nothing happens. One that
	// hangs is thus given up soon in a failover, and an idle one costs little.
	shortestWait = 2 * time.Second
	// Some releases of Consul cut a connection off at 30 s.
	longestWait = 25 * time.Second
	// Two reads are restFactor times the length of a read apart, within these bounds.
	// A list whose entries all change would otherwise be read once for each entry.
	restFactor      = 5
	shortestSpacing = 50 * time.Millisecond
	longestSpacing  = time.Second

	firstRetry   = 100 * time.Millisecond
	longestRetry = 2 * time.Second
)

// Retry returns the pause after a failure, given the pause before it.
func Retry(last time.Duration) time.Duration { return backoff.Next(last, firstRetry, longestRetry) }

// Pause sleeps, and reports whether ctx is still live.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Feed keeps the answer to a blocking query current, and retries without end.
// Its methods belong to one goroutine.
type Feed[T any] struct {
	// Query returns the answer and its index.
	Query func(context.Context, Block) (T, uint64, error)
	// Report is told the outcome of each query, and nil when the Feed stops.
	Report func(error)
	// Wake, which needs a buffer, is sent to when Value has changed.
	Wake chan<- struct{}

	value  *atomic.Pointer[T]
	cancel context.CancelFunc
	// reporting keeps a late query from reporting after Stop has.
	reporting sync.Mutex
}

// Value returns the answer: nil before the first, and while the query fails.
func (f *Feed[T]) Value() *T {
	if f.value == nil {
		return nil
	}
	return f.value.Load()
}

// Restart drops the answer and reads it anew, so that the next Value is no
// older than this call. The Feed runs until ctx ends or Stop is called.
func (f *Feed[T]) Restart(ctx context.Context) {
	if f.cancel != nil {
		f.cancel()
	}
	ctx, f.cancel = context.WithCancel(ctx)
	f.value = &atomic.Pointer[T]{}
	go f.run(ctx, f.value)
}

// Start starts a Feed that is not running.
func (f *Feed[T]) Start(ctx context.Context) {
	if f.cancel == nil {
		f.Restart(ctx)
	}
}

// Stop ends the query and drops the answer.
func (f *Feed[T]) Stop() {
	if f.cancel != nil {
		f.cancel()
		f.cancel, f.value = nil, nil
		f.report(context.Background(), nil)
	}
}

// report passes an outcome on unless ctx has ended, and says whether it did.
func (f *Feed[T]) report(ctx context.Context, err error) bool {
	f.reporting.Lock()
	defer f.reporting.Unlock()
	if ctx.Err() != nil {
		return false
	}
	f.Report(err)
	return true
}

// read queries once. The transfer is the time from the response's first byte, so it leaves out the wait.
func (f *Feed[T]) read(ctx context.Context, block Block) (answer T, index uint64, transfer time.Duration, err error) {
	var firstByte atomic.Pointer[time.Time]
	answer, index, err = f.Query(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: func() {
		now := time.Now()
		firstByte.Store(&now)
	}}), block)
	if at := firstByte.Load(); at != nil {
		transfer = time.Since(*at)
	}
	return answer, index, transfer, err
}

func (f *Feed[T]) run(ctx context.Context, value *atomic.Pointer[T]) {
	var block Block
	var retry time.Duration
	var firstRead time.Duration
	for {
		began := time.Now()
		answer, index, transfer, err := f.read(ctx, block)
		if !f.report(ctx, err) {
			return
		}
		if err == nil && block.Index == 0 {
			firstRead = time.Since(began)
		}
		// Only a read that does not block shows its whole cost, but the list may have grown since.
		spacing := min(max(restFactor*max(firstRead, transfer), shortestSpacing), longestSpacing)
		pause := spacing - time.Since(began)
		switch {
		case err != nil:
			value.Store(nil)
			block, retry = Block{}, Retry(retry)
			pause = retry
		case max(index, 1) == block.Index && time.Since(began) < block.Wait/2:
			// A server that restores a snapshot ends each query early with its old answer.
			// The new index can be lower, so the next query must not wait on this one.
			value.Store(&answer)
			block = Block{}
		case max(index, 1) == block.Index:
			value.Store(&answer)
			block.Wait = min(2*block.Wait, longestWait)
		default:
			// The index can also fall, and waiting on the old one would then miss changes.
			value.Store(&answer)
			block, retry = Block{Index: max(index, 1), Wait: shortestWait}, 0
		}
		select {
		case f.Wake <- struct{}{}:
		default:
		}
		if pause > 0 && !Pause(ctx, pause) {
			return
		}
	}
}
