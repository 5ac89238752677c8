// Package remote has what calls to Nomad and to Consul share: their deadlines,
// blocking queries, and a refusal by ACL.
package remote

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Timeout bounds a call that does not block.
const Timeout = 3 * time.Second

// Block makes a read wait until its answer is newer than Index, for at most
// Wait. The zero value reads at once.
type Block struct {
	Index uint64
	Wait  time.Duration
}

// Deadline bounds the read. Servers add up to a sixteenth to the wait.
func (b Block) Deadline() time.Duration { return b.Wait + b.Wait/16 + Timeout }

// Denied is a refusal by ACL.
type Denied struct {
	System string
	// Rule is what the policy lacks; empty if the token itself was rejected.
	Rule string
}

func (d *Denied) Error() string {
	if d.Rule == "" {
		return d.System + " does not know the token, or it has expired"
	}
	return fmt.Sprintf("%s denied permission: add %s to the token's policy", d.System, d.Rule)
}

// IsDenied reports whether an error is a refusal by ACL.
func IsDenied(err error) bool { return errors.As(err, new(*Denied)) }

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
