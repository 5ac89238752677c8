package database

import (
	"testing"
	"time"
)

func TestTwoHostsThatTakeWritesAtOnceAreFound(t *testing.T) {
	at := func(host string, streak int, second int64) write {
		return write{host: host, streak: streak, sent: time.Unix(second, 0), acked: time.Unix(second, 1000)}
	}
	if err := onePrimary([]write{at("n1", 1, 1), at("n2", 2, 2), at("", 3, 2), at("n1", 4, 3)}); err != nil {
		t.Errorf("a move there and back: %v", err)
	}
	if onePrimary([]write{at("n1", 1, 1), at("n2", 2, 2), at("n1", 1, 3)}) == nil {
		t.Error("n2 took a write in the middle of n1's streak")
	}
}
