package control

import (
	"path/filepath"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering/setup"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// unit is the VIPs that move together: one VIP, or the members of a sync group.
type unit []vip.State

func unitsOf(states []vip.State) []unit {
	var units []unit
	groups := map[string]int{}
	for _, s := range states {
		if s.Instance != nil && s.Instance.SyncGroup != "" {
			if i, ok := groups[s.Instance.SyncGroup]; ok {
				units[i] = append(units[i], s)
				continue
			}
			groups[s.Instance.SyncGroup] = len(units)
		}
		units = append(units, unit{s})
	}
	return units
}

func (u unit) has(name string) bool {
	_, found := (&vip.Reading{States: u}).Find(name)
	return found
}

func (u unit) held() bool { return slices.ContainsFunc(u, vip.State.Held) }

// advice returns the watcher's advice for the unit, with the newest request for any member.
func (u unit) advice(byName map[string]share.Advice) *share.Advice {
	var advice *share.Advice
	for _, s := range u {
		if a, ok := byName[s.Name]; ok && advice == nil {
			advice = &a
		} else if a.Request != nil && advice.Request != nil {
			advice.Request = new(advice.Request.Merge(*a.Request))
		}
	}
	return advice
}

// trackFile returns the VIP's file, whether keepalived steers by it, and whether
// it is safe to write. With a weight of 0, for one, "fit" would mean FAULT. A
// listed VIP has no config to tell, so the operator's track_dir is trusted.
func trackFile(dir string, v vip.VIP) (path string, tracked, safe bool) {
	path = filepath.Join(dir, v.Name)
	if v.Instance == nil {
		return path, true, true
	}
	_, tracked = setup.Weight(*v.Instance, path)
	mentioned := slices.ContainsFunc(v.Instance.TrackFiles, func(f keepalived.TrackFile) bool { return filepath.Clean(f.Path) == path })
	return path, tracked, tracked || !mentioned
}
