package control

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// keepalivedWatch knows what can be seen of keepalived from outside it.
type keepalivedWatch struct {
	read    func(last string) (sockets string, err error)
	sockets string
	// misses counts the polls in a row that found no keepalived. One may fall in a reload.
	misses int
	seen   bool
	// faulting says of each tracked file whether it puts its instance in FAULT.
	// A file that cannot be read is left out.
	faulting map[keepalived.TrackFile]bool
}

// poll looks at keepalived's sockets, and at the files that it tracks besides ours.
func (k *keepalivedWatch) poll(states []vip.State, ours map[string]int) {
	if sockets, err := k.read(k.sockets); err == nil {
		if k.sockets, k.misses = sockets, k.misses+1; sockets != "" {
			k.misses, k.seen = 0, true
		}
	}
	k.faulting = map[keepalived.TrackFile]bool{}
	for _, s := range states {
		if s.Instance == nil {
			continue
		}
		for _, file := range s.Instance.TrackFiles {
			if _, isOurs := ours[filepath.Clean(file.Path)]; isOurs {
				k.faulting[file] = file.Faults(0)
			} else if value, err := readTrackFile(file.Path); err == nil || errors.Is(err, fs.ErrNotExist) {
				k.faulting[file] = file.Faults(value)
			}
		}
	}
}

func readTrackFile(path string) (value int, err error) {
	text, err := os.ReadFile(path)
	_, _ = fmt.Sscan(string(text), &value) // keepalived too takes anything else for 0
	return value, err
}

// state says whether keepalived could take the VIPs of a unit, and if not, why.
func (k *keepalivedWatch) state(u unit) (vip.KeepalivedState, vip.Cause) {
	// A listed VIP may be moved by another program, on a host that never had keepalived.
	expected := k.seen || u[0].Instance != nil || u[0].RequireKeepalived
	if expected && (k.misses > 1 || k.misses > 0 && !k.seen) || u[0].Reason == vip.Orphaned {
		return vip.KeepalivedStopped, vip.CauseKeepalivedGone
	}
	if slices.ContainsFunc(u, func(s vip.State) bool { return s.LinkFault }) {
		return vip.KeepalivedFault, vip.CauseLinkDown
	}
	state := vip.KeepalivedRunning
	for _, s := range u {
		if s.Instance == nil || s.Instance.TracksUnseen {
			state = vip.KeepalivedUnknown
		}
		if s.Instance == nil {
			continue
		}
		for _, file := range s.Instance.TrackFiles {
			if faults, known := k.faulting[file]; faults {
				return vip.KeepalivedFault, vip.CauseFault
			} else if !known {
				state = vip.KeepalivedUnknown
			}
		}
	}
	return state, vip.CauseUnknown
}
