package steering

import (
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Peer is another node that declares the VIP, as the servers see it.
type Peer struct {
	ID string
	// Up is false when its agent is dead, so that Standing is out of date.
	Up, Eligible bool
	Standing     vip.Standing
}

// Advise returns what a node's plugin is told about the other hosts.
func Advise(eligible bool, peers []Peer) share.Advice {
	a := share.Advice{Ineligible: !eligible}
	for _, p := range peers {
		if !p.Up || !p.Standing.Keepalived.CanTakeOver() {
			continue
		}
		a.OtherEligible = a.OtherEligible || p.Eligible
		if fit := p.Standing.Steering.Fit(); fit && p.Eligible {
			a.FitPeers = append(a.FitPeers, p.ID)
		} else if fit {
			a.LastResort = true
		}
	}
	return a
}

func knowsFitHost(a *share.Advice) bool { return a != nil && (len(a.FitPeers) > 0 || a.LastResort) }
