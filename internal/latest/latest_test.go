package latest

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoReaderMissesTheLastValue(t *testing.T) {
	// A reader that missed its wake-up would deadlock the bubble.
	synctest.Test(t, func(*testing.T) {
		const last = 1000
		var v Value[int]
		for range 4 {
			go func() {
				for value, changed := v.Get(); value == nil || *value != last; value, changed = v.Get() {
					<-changed
				}
			}()
		}
		for i := range last + 1 {
			v.Set(i)
		}
		synctest.Wait()
	})
}

func TestSetLeavesTheValueThatAReaderHas(t *testing.T) {
	var v Value[int]
	v.Set(1)
	first, _ := v.Get()
	v.Set(2)
	second, changed := v.Get()
	if *first != 1 || *second != 2 {
		t.Errorf("got %d and %d", *first, *second)
	}
	select {
	case <-changed:
		t.Error("the channel is closed before the next Set")
	default:
	}
}

func TestWaitEndsWithAValueOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var v Value[int]
		time.AfterFunc(time.Minute, func() { v.Set(0) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if value, err := v.Wait(ctx); value != nil || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("before the Set: %v, %v", value, err)
		}
		if value, err := v.Wait(t.Context()); value == nil || err != nil {
			t.Errorf("after it: %v, %v", value, err)
		}
	})
}
