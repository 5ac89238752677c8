package share

import (
	"bufio"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyWhatFollowsABurstIsSlowedDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Connection{lines: bufio.NewScanner(strings.NewReader(strings.Repeat("{}\n", 20))), pace: newLimiter()}
		start := time.Now()
		for n := 1; n <= 20; n++ {
			_, ok := c.Receive()
			want := time.Duration(max(n-16, 0)) * 20 * time.Millisecond
			if took := time.Since(start).Round(time.Millisecond); !ok || took != want {
				t.Fatalf("line %d: got %t after %v, want it after %v", n, ok, took, want)
			}
		}
	})
}
