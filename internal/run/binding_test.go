package run

import (
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// lacking is a held VIP with an address that cannot be bound, unless reason is empty.
func lacking(reason vip.Reason) newReading {
	r := readingOf("web", vip.Held)
	r.States[0].Awaits = reason
	return newReading{&r}
}

func TestTheStartWaitsBrieflyForEveryAddress(t *testing.T) {
	starts := func(s state, e event, at time.Duration) (state, bool) {
		s, _ = step(s, e, time.Unix(1, 0).Add(at))
		return s, s.stage == running
	}
	for reason, limit := range addressWait {
		waiting, early := starts(newState(rules{name: "web"}), lacking(reason), 0)
		_, once := starts(waiting, lacking(""), time.Millisecond)
		_, anyway := starts(waiting, timePassed{}, limit)
		if early || !once || !anyway || !waiting.wakeAt().Equal(time.Unix(1, 0).Add(limit)) {
			t.Errorf("with an address %s it starts at once: %t; once it has all: %t; at the limit: %t", reason, early, once, anyway)
		}
	}
}

func TestAnEndForLackOfAnAddressIsNoCrashUntilTheTimeout(t *testing.T) {
	var (
		missing, complete = lacking(vip.Absent), lacking("")
		exit, gone, wake  = ended{command, exited3}, allGone{}, timePassed{}
		left              = readingOf("web", vip.Absent)
	)
	type at struct {
		time.Duration
		event
	}
	failsToBind := []at{{0, missing}, {time.Second, wake}, {time.Second, exit}, {time.Second, gone}}
	for name, c := range map[string]struct {
		history []at
		starts  int
		failed  bool
	}{
		"it waits":                     {append(failsToBind, at{addressTimeout - 1, wake}), 1, false},
		"the address comes":            {append(failsToBind, at{2 * time.Second, complete}), 2, false},
		"and the program is broken":    {append(failsToBind, at{2 * time.Second, complete}, at{2 * time.Second, exit}), 2, true},
		"the address never comes":      {append(failsToBind, at{addressTimeout, wake}, at{addressTimeout, exit}), 2, true},
		"the next arrival waits less":  {append(failsToBind, at{2 * time.Second, newReading{&left}}, at{3 * time.Second, missing}, at{4 * time.Second, wake}), 2, false},
		"it came just before the exit": {[]at{{0, missing}, {time.Second, wake}, {time.Second, complete}, {time.Second, exit}, {time.Second, gone}}, 2, false},
		"the VIP is leaving":           {[]at{{0, complete}, {0, missing}, {0, exit}, {0, gone}}, 1, false},
		"it had every address":         {[]at{{0, missing}, {0, complete}, {0, exit}}, 1, true},
		"it was killed":                {[]at{{0, missing}, {time.Second, wake}, {time.Second, ended{command, killed}}}, 1, true},
		"it succeeded":                 {[]at{{0, missing}, {time.Second, wake}, {time.Second, ended{command, succeeded}}}, 1, true},
		"it ran well without one":      {[]at{{0, missing}, {time.Second, wake}, {addressTimeout, exit}}, 1, true},
	} {
		s, starts := newState(rules{name: "web"}), 0
		for _, e := range c.history {
			var actions []action
			if s, actions = step(s, e.event, time.Unix(1, 0).Add(e.Duration)); slices.Contains(actions, action(start{role: command})) {
				starts++
			}
		}
		if starts != c.starts || s.failed != c.failed {
			t.Errorf("%s: %d starts, failed: %t", name, starts, s.failed)
		}
	}
}
