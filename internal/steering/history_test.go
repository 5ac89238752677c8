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
	if len(h.Arrivals) != keptMoves || h.Arrivals[keptMoves-1] != at || h.Left != at || h.Recorded != h.Arrivals[0] {
		t.Errorf("got %v", h)
	}
	for later, want := range map[time.Duration]vip.Cause{2 * time.Second: vip.CauseKeepalivedGone, time.Minute: vip.CauseUnknown} {
		if got := Record(h, false, false, at.Add(later), vip.CauseKeepalivedGone).Cause; got != want {
			t.Errorf("after %v: got %s", later, got)
		}
	}
}

func TestAHistoryWithOnlyItsLastDepartureKeepsThat(t *testing.T) {
	left := time.Unix(60, 0).UTC()
	h := Record(vip.Standing{Left: left, Cause: vip.CauseDrain}, false, false, left.Add(time.Hour), vip.CauseUnknown)
	if len(h.Departures) != 1 || h.Departures[0] != (vip.Departure{At: left, Cause: vip.CauseDrain}) || h.Recorded != left.Add(time.Hour) {
		t.Errorf("got %v", h)
	}
}
