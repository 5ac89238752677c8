// Package latest shares the newest value of something between goroutines.
// Readers skip the values that they were too slow to see, which is what a
// level-triggered loop wants.
package latest

import (
	"context"
	"iter"
	"sync"
)

// Value holds the newest T. Its zero value holds nothing yet. Neither side may
// modify a T once it is stored.
type Value[T any] struct {
	mu      sync.Mutex
	value   *T
	changed chan struct{}
}

// Set stores value and wakes every reader. It never blocks.
func (v *Value[T]) Set(value T) { v.set(value, true) }

// SetFirst is Set, but does nothing if there is a value already.
func (v *Value[T]) SetFirst(value T) { v.set(value, false) }

func (v *Value[T]) set(value T, replace bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.value != nil && !replace {
		return
	}
	v.value = &value
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}

// Get returns the value, nil before the first Set, and a channel that the next
// Set closes.
func (v *Value[T]) Get() (*T, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.value, v.changed
}

// All yields the value, once there is one, and then each newer one until ctx ends.
func (v *Value[T]) All(ctx context.Context) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for {
			value, changed := v.Get()
			if value != nil && !yield(value) {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// Wait blocks until there is a value or ctx ends.
func (v *Value[T]) Wait(ctx context.Context) (*T, error) {
	for value := range v.All(ctx) {
		return value, nil
	}
	return nil, ctx.Err()
}
