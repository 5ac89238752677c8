package steering

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
)

func TestAMoveKnownOnlyFromTheTrackFileStandsUntilTheNextRequest(t *testing.T) {
	now := time.Unix(1e9, 0)
	hear := func(s State, r share.Request) State {
		return Step(s, Input{Now: now, Held: true, Advice: &share.Advice{Request: &r}})
	}
	s := hear(FromValue(valueTop, true, now), share.Request{Serial: 7})
	if !s.Chosen {
		t.Error("the request that chose the host has ended the move")
	}
	if hear(s, share.Request{Serial: 8}).Chosen {
		t.Error("the move outlasts `move -clear`")
	}
}
