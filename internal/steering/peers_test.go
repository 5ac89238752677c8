package steering

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestOnlyAPeerThatCouldTakeTheVIPCounts(t *testing.T) {
	peer := func(up, eligible bool, keepalived vip.KeepalivedState, steering vip.SteeringState) Peer {
		return Peer{ID: "n2", Up: up, Eligible: eligible, Standing: vip.Standing{Keepalived: keepalived, Steering: steering}}
	}
	fit := share.Advice{OtherEligible: true, FitPeers: []string{"n2"}}
	dead := peer(false, true, vip.KeepalivedRunning, vip.SteeringFit)
	for name, c := range map[string]struct {
		peer Peer
		want share.Advice
	}{
		"fit":                   {peer(true, true, vip.KeepalivedRunning, vip.SteeringFit), fit},
		"chosen":                {peer(true, true, vip.KeepalivedRunning, vip.SteeringChosen), fit},
		"tracks a script":       {peer(true, true, vip.KeepalivedUnknown, vip.SteeringFit), fit},
		"failing":               {peer(true, true, vip.KeepalivedRunning, vip.SteeringFailing), share.Advice{OtherEligible: true}},
		"ineligible and fit":    {peer(true, false, vip.KeepalivedRunning, vip.SteeringFit), share.Advice{LastResort: true}},
		"drained":               {peer(true, false, vip.KeepalivedRunning, vip.SteeringAvoided), share.Advice{}},
		"dead":                  {dead, share.Advice{}},
		"dead and ineligible":   {peer(false, false, vip.KeepalivedRunning, vip.SteeringFit), share.Advice{}},
		"keepalived is stopped": {peer(true, true, vip.KeepalivedStopped, vip.SteeringFit), share.Advice{}},
		"keepalived in FAULT":   {peer(true, true, vip.KeepalivedFault, vip.SteeringFit), share.Advice{}},
	} {
		// A dead peer changes nothing, wherever it is in the list.
		for _, peers := range [][]Peer{{c.peer}, {dead, c.peer}, {c.peer, dead}} {
			if diff := cmp.Diff(c.want, Advise(true, peers)); diff != "" {
				t.Errorf("%s, of %d peers: %s", name, len(peers), diff)
			}
		}
	}
}
