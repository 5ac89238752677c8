package kernel

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTickerTicksFromStartToStop(t *testing.T) {
	ticker, err := newTicker()
	if err != nil {
		t.Fatal(err)
	}
	defer ticker.file.Close()
	for range 2 {
		ticker.Start(time.Millisecond)
		for range 5 {
			select {
			case <-ticker.C:
			case <-time.After(time.Minute):
				t.Fatal("no tick")
			}
		}
		ticker.Stop()
		var left unix.ItimerSpec
		if err := unix.TimerfdGettime(ticker.fd, &left); err != nil || left != (unix.ItimerSpec{}) {
			t.Fatalf("a stopped ticker has %v to go: %v", left, err)
		}
	}
}
