package remote

import (
	"context"
	"time"
)

// Heartbeat is the longest that a loop sleeps.
const Heartbeat = 30 * time.Second

// Health is where a loop reports on itself, and on its calls to Nomad or to Consul.
type Health interface {
	// Beat says that a loop has made a pass.
	Beat(loop string)
	// Reporter returns a function that takes the outcome of each call of one kind, and logs a new failure.
	Reporter(call string) func(error)
	// Record takes a failure that the caller has logged itself.
	Record(call string, err error)
}

// NewFeed returns a Feed that reports its calls to h.
func NewFeed[T any](h Health, wake chan<- struct{}, call string, query func(context.Context, Block) (T, uint64, error)) *Feed[T] {
	return &Feed[T]{Query: query, Report: h.Reporter(call), Wake: wake}
}
