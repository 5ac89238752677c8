package source

import (
	"net/netip"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// maxFormerNames bounds what a VIP remembers of its renames.
const maxFormerNames = 8

// loaded is the set of VIPs that keepalived runs.
type loaded struct {
	vip.Declaration
	// guessed means that the files could not be read when keepalived loaded them.
	// The next good read is then the best that can be known.
	guessed bool
	// source is the copy that the set was read from, or nil.
	source *configCopy
}

// update takes in the files as they are now, and the sockets of the keepalived that
// runs now. Without keepalived's own copy, new sockets are taken for a reload.
func (l *loaded) update(now files, sockets string, own *configCopy) {
	outdated := l.guessed || sockets != l.LoadedBy || sockets == ""
	l.LoadedBy, l.Problem = sockets, ""
	if now.err != nil {
		l.Problem = now.err.Error()
	}
	switch {
	case own != nil:
		if l.source != own {
			l.replace(own.vips)
		}
	case now.err != nil:
		l.guessed = outdated
	case sockets == "":
		// Addresses that a dead keepalived left behind are as it added them.
		l.replace(withPlacementOf(now.vips, l.VIPs))
	case outdated:
		l.replace(now.vips)
	}
	l.source = own
}

func (l *loaded) replace(vips []vip.VIP) {
	l.VIPs, l.Partial, l.guessed = withFormerNames(vips, l.VIPs), false, false
}

// withPlacementOf gives each VIP the Placement of the earlier one that has the same addresses.
func withPlacementOf(now, before []vip.VIP) []vip.VIP {
	now = slices.Clone(now)
	byAddress := map[netip.Addr][]*vip.VIP{}
	for i, old := range before {
		byAddress[old.Addresses[0]] = append(byAddress[old.Addresses[0]], &before[i])
	}
	for i, v := range now {
		for _, old := range byAddress[v.Addresses[0]] {
			if v.Instance != nil && old.Instance != nil && sameAddresses(v, *old) {
				now[i].Placement = old.Placement
			}
		}
	}
	return now
}

func sameAddresses(a, b vip.VIP) bool {
	return len(a.Addresses) == len(b.Addresses) && sharedAddresses(a, b) == len(a.Addresses)
}

// withFormerNames lets a VIP be found by the names that it had, so that a job
// which still uses one does not end up running on two hosts. A VIP was renamed
// if its name has gone and a new name has some of its addresses.
func withFormerNames(now, before []vip.VIP) []vip.VIP {
	now = slices.Clone(now)
	index, wasThere := map[string]int{}, map[string]bool{}
	for i, v := range now {
		index[v.Name] = i
	}
	for _, old := range before {
		wasThere[old.Name] = true
	}
	for _, old := range before {
		renamed, found := index[old.Name]
		if !found {
			most := 0
			for i, v := range now {
				if shared := sharedAddresses(v, old); !wasThere[v.Name] && shared > most {
					renamed, found, most = i, true, shared
				}
			}
		}
		if !found {
			continue
		}
		for _, name := range append([]string{old.Name}, old.FormerNames...) {
			if _, inUse := index[name]; !inUse && len(now[renamed].FormerNames) < maxFormerNames {
				now[renamed].FormerNames = append(now[renamed].FormerNames, name)
			}
		}
	}
	return now
}

// sharedAddresses counts the addresses that two VIPs have on the same link.
func sharedAddresses(a, b vip.VIP) (n int) {
	for _, ip := range a.Addresses {
		onA, onB := a.LinkFor(ip), b.LinkFor(ip)
		if slices.Contains(b.Addresses, ip) && (onA == onB || onA == "" || onB == "") {
			n++
		}
	}
	return n
}
