package source

import (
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
}

// update takes in the files as they are now, and the sockets of the keepalived
// that runs now.
func (l *loaded) update(now files, sockets string) {
	outdated := l.guessed || sockets != l.LoadedBy || sockets == ""
	l.LoadedBy, l.Problem = sockets, ""
	switch {
	case now.err != nil:
		l.Problem, l.guessed = now.err.Error(), outdated
	case outdated:
		l.VIPs, l.Partial, l.guessed = withFormerNames(now.vips, l.VIPs), false, false
	}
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
		heir, found := index[old.Name]
		if !found {
			most := 0
			for i, v := range now {
				if shared := sharedAddresses(v, old); !wasThere[v.Name] && shared > most {
					heir, found, most = i, true, shared
				}
			}
		}
		if !found {
			continue
		}
		for _, name := range append([]string{old.Name}, old.FormerNames...) {
			if _, inUse := index[name]; !inUse && len(now[heir].FormerNames) < maxFormerNames {
				now[heir].FormerNames = append(now[heir].FormerNames, name)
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
