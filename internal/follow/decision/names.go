package decision

import (
	"strings"

	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// FindVIP returns the state of the VIP that a gate, guard or `run` names, or else
// why that is not known.
//
// Only Nomad can expand its variables. A name that still has one could mean any
// VIP, so it has an answer only while all of them are held, or none is.
func FindVIP(kernel *vip.Reading, name string) (vip.State, verdict.Reason) {
	if !strings.Contains(name, "${") {
		if state, ok := kernel.Find(vip.CleanName(name)); ok {
			return state, ""
		}
		return vip.State{}, verdict.VIPUnwatched
	}
	if len(kernel.States) == 0 || kernel.Partial {
		return vip.State{}, verdict.VIPUnwatched
	}
	newest := kernel.States[0]
	for _, s := range kernel.States {
		if s.Held() != newest.Held() {
			return vip.State{}, verdict.VIPAmbiguous
		}
		if s.Since.After(newest.Since) {
			newest = s
		}
	}
	return newest, ""
}
