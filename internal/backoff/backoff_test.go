package backoff

import (
	"testing"
	"time"
)

func TestPausesDoubleUpToTheMostAndStayThere(t *testing.T) {
	const first, most = time.Second, 5 * time.Second
	pauses := []time.Duration{first, 2 * time.Second, 4 * time.Second, most}
	var last time.Duration
	for n := range 100 {
		last = Next(last, first, most)
		if want, nth := pauses[min(n, 3)], Nth(n, first, most); last != want || nth != want {
			t.Fatalf("pause %d: Next gives %v and Nth %v, want %v", n, last, nth, want)
		}
	}
}
