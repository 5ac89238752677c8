package follow

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
)

const (
	readsStale       faultKind = "gets stale keys"
	sessionDestroyed faultKind = "has its session destroyed"
	longOutage       faultKind = "is cut off for longer than its session lasts"
	keyDeleted       faultKind = "sees a key deleted by hand"
	keyPut           faultKind = "is put in the holder key by hand"
)

type consulHistory struct {
	Faults []fault
	// Seed gives the delays.
	Seed uint64
}

var (
	consulFaults    = faults(brainSplits, watcherDies, readsStale, sessionDestroyed, longOutage, keyDeleted, keyPut)
	consulHistories = rapid.Custom(func(t *rapid.T) consulHistory {
		return consulHistory{consulFaults.Draw(t, "faults"), rapid.Uint64().Draw(t, "seed")}
	})
)

func TestSimulatedPublishers(t *testing.T) {
	simulate(t, consulHistories, func(h consulHistory, trace *strings.Builder) error { return h.play(nil, trace) })
}

func TestConsulSimulationFindsDefects(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name   string
		defect func(*holderkey.Stake)
		want   error
	}{
		{"starting taken for gaining", func(s *holderkey.Stake) { s.Gained = s.Gained || s.Adopting }, errFight},
		{"a gain that waits for the key", func(s *holderkey.Stake) { s.Gained = false }, errLate},
		{"no adoption", func(s *holderkey.Stake) { s.Adopting = false }, errHarm},
		{"no release", func(s *holderkey.Stake) { s.Held = true }, errDiverged},
	} {
		t.Run(tc.name, func(t *testing.T) {
			mustFind(t, consulHistories, tc.want, func(h consulHistory) error { return h.play(tc.defect, nil) })
		})
	}
}

func (h consulHistory) play(defect func(*holderkey.Stake), trace *strings.Builder) error {
	l := newTimeline(h.Seed, trace)
	c, hosts := newSimConsul(l, defect)
	var count int
	inflict(l, hosts, h.Faults, func(f *fault) {
		count++
		c.suffer(f)
		// A gain takes the key at once, whatever has become of the last holder.
		if a, this := c.agents[f.Host], count; f.Kind == vipMoves && c.undisturbed() && !a.held && !a.watcher.ended {
			l.after(200*ms, func() {
				if count == this && a.held && c.keys[holderKey].Node != a.name {
					l.violate(errLate, a.name, "has gained the VIP and not the key")
				}
			})
		}
		c.disturb(f)
	})
	l.runUntil(l.elapsed + convergence)
	c.checkKeys()
	settled := l.elapsed
	if l.runUntil(settled + sessionLife); c.writtenAt > settled {
		l.violate(errFight, "the keys still change")
	}
	return l.err
}

func (c *simConsul) undisturbed() bool { return c.elapsed > c.disturbedUntil }

// disturb notes how long a fault can delay a write: a lost session is found at
// the next renewal, and a pause after a failure lasts up to 2 s.
func (c *simConsul) disturb(f *fault) {
	until := c.elapsed + f.For + renewEvery + 2*time.Second
	if slices.Contains([]faultKind{vipMoves, vipVanishes, brainSplits, watcherDies, powerFails}, f.Kind) {
		until = c.elapsed + 200*ms
	}
	c.disturbedUntil = max(c.disturbedUntil, until)
}

func (c *simConsul) suffer(f *fault) {
	switch a := c.agents[f.Host]; f.Kind {
	case readsStale:
		a.staleUntil = max(a.staleUntil, c.elapsed+f.For)
	case sessionDestroyed:
		c.destroy(a.publisher.session)
	case longOutage:
		f.Kind, f.For = serversCutOff, f.For+sessionLife
	case keyDeleted:
		c.put([]int{holderKey, a.claim}[c.random.IntN(2)], holderkey.Key{})
	case keyPut:
		c.editedAt = c.elapsed
		// A plain put leaves the key with its session, if it has one.
		c.put(holderKey, holderkey.Key{Session: c.keys[holderKey].Session, Node: a.name, Value: a.name})
	}
}

// checkKeys wants a claim for each holder and no other, the holder key to name
// one of them, and one session for each watcher.
func (c *simConsul) checkKeys() {
	var holders []holderkey.Key
	var sessions []string
	for _, a := range c.agents {
		var want holderkey.Key
		if a.held {
			want = holderkey.Key{Session: a.publisher.session, Node: a.name, Value: a.name}
			holders = append(holders, want)
		}
		if got := c.keys[a.claim]; unindexed(got) != want {
			c.violate(errDiverged, "the claim of", a.name, "is", strconv.Quote(got.Value), "with held", strconv.FormatBool(a.held))
		}
		sessions = append(sessions, a.publisher.session)
	}
	if len(holders) == 0 {
		holders = []holderkey.Key{{}}
	}
	if got := c.keys[holderKey]; !slices.Contains(holders, unindexed(got)) {
		c.violate(errDiverged, "the holder is", strconv.Quote(got.Value))
	}
	if slices.Sort(sessions); !slices.Equal(sessions, c.sessionIDs()) {
		c.violate(errDiverged, "the sessions are", strings.Join(c.sessionIDs(), " "))
	}
}

func unindexed(k holderkey.Key) holderkey.Key {
	k.Index = 0
	return k
}
