package steering

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestHistoryKeepsTheLastArrivalsAndALateCause(t *testing.T) {
	var h vip.Standing
	at := time.Unix(0, 0).UTC()
	for range 2 * keptMoves {
		at = at.Add(time.Minute)
		h = Record(Record(h, false, true, at, vip.CauseUnknown), true, false, at, vip.CauseUnknown)
	}
	if len(h.Arrivals) != keptMoves || h.Arrivals[keptMoves-1] != at || h.Left != at {
		t.Errorf("got %v", h)
	}
	for later, want := range map[time.Duration]vip.Cause{2 * time.Second: vip.CauseKeepalivedGone, time.Minute: vip.CauseUnknown} {
		if got := Record(h, false, false, at.Add(later), vip.CauseKeepalivedGone).Cause; got != want {
			t.Errorf("after %v: got %s", later, got)
		}
	}
}
