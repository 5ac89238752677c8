package steering

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	// keptMoves is enough to tell that a VIP keeps moving.
	keptMoves = 8
	// explainWithin is how long after the VIP has left its cause may still show:
	// a keepalived that is stopped drops its addresses before its sockets.
	explainWithin = 5 * time.Second
)

// Record returns a host's history of a VIP, given whether it holds it now. cause is
// why it would have left, as far as that is known at this moment.
func Record(history vip.Standing, wasHeld, held bool, at time.Time, cause vip.Cause) vip.Standing {
	if history.Recorded.IsZero() {
		history.Recorded = at.UTC().Truncate(time.Millisecond)
		if history.Departures == nil && !history.Left.IsZero() { // a file in the first format has only the last one
			history.Departures = []vip.Departure{{At: history.Left, Cause: history.Cause}}
		}
	}
	switch {
	case held && !wasHeld:
		kept := history.Arrivals[max(0, len(history.Arrivals)+1-keptMoves):]
		if len(kept) < len(history.Arrivals) {
			history.Recorded = kept[0]
		}
		history.Arrivals = append(slices.Clone(kept), at.UTC().Truncate(time.Millisecond))
	case !held && wasHeld:
		history.Left, history.Cause = at.UTC().Truncate(time.Millisecond), cause
		kept := history.Departures[max(0, len(history.Departures)+1-keptMoves):]
		history.Departures = append(slices.Clone(kept), vip.Departure{At: history.Left, Cause: cause})
	case !held && history.Cause == vip.CauseUnknown && cause != vip.CauseUnknown && at.Sub(history.Left) < explainWithin:
		history.Cause, history.Departures = cause, slices.Clone(history.Departures)
		if n := len(history.Departures); n > 0 {
			history.Departures[n-1].Cause = cause
		}
	}
	return history
}
