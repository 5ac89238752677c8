package judge

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// consulHold is how long a Consul without a leader keeps a call. If it finds one
// by then, it carries the call out, even though the caller has given up.
const consulHold = 7 * time.Second

var (
	// delayingWrites can hold up a write of the host's own watcher.
	delayingWrites = []State{WatcherFrozen, ConsulFrozen, LinkDown, NoCarrier}
	// costingKeys can take a host's keys, or make it write them late.
	costingKeys = slices.Concat(delayingWrites, []State{WatcherKilled, ConsulDown, KeysRemoved})
)

// Keys is what Consul says of the VIP.
type Keys struct {
	Holder string
	Claims string // the nodes' names, in order
}

func (k Keys) String() string { return fmt.Sprintf("holder %q, claims [%s]", k.Holder, k.Claims) }

// KeyChange happened between two reads.
type KeyChange struct {
	Period
	Before, After Keys
}

// written returns the hosts for which a key was written.
func (c KeyChange) written() []string {
	names := slices.DeleteFunc(strings.Fields(c.After.Claims), func(name string) bool {
		return slices.Contains(strings.Fields(c.Before.Claims), name)
	})
	if h := c.After.Holder; h != "" && h != c.Before.Holder && !slices.Contains(names, h) {
		names = append(names, h)
	}
	return names
}

// keys fails on each key that came to name a host without the VIP, and on a fight for the holder key.
func (t *trial) keys() {
	var holders []string
	for _, c := range t.KeyChanges {
		if !t.inRound(c.To) {
			continue
		}
		for _, host := range c.written() {
			switch {
			case t.was(host, true, Period{t.window(host, c.From, delayingWrites...).From, c.To}):
				t.Acts["keys written"]++
			case t.writeWasHeld(host, c):
				t.excuse(HeldWrite, "at %s the keys became %v", Clock(c.To), c.After)
			default:
				t.fail(Lies, "at %s the keys became %v, and %s did not hold the VIP", Clock(c.To), c.After, host)
			}
		}
		holders = append(holders, strings.Fields(c.Before.Holder+" "+c.After.Holder)...)
	}
	turns := slices.Compact(holders)
	for _, host := range t.Hosts {
		var taken int
		for i, name := range turns {
			if i > 0 && name == host {
				taken++
			}
		}
		if most := t.reasonsToTakeKey(host); taken > most {
			t.fail(Lies, "%s took the holder key %d times, and had %d reasons to: %v", host, taken, most, turns)
		}
	}
}

// writeWasHeld reports whether the host held the VIP when it sent a write that
// waited for a leader, or in a leader that was frozen or cut off.
func (t *trial) writeWasHeld(host string, c KeyChange) bool {
	lately := c.widened(reaction, 0)
	if t.when(Everyone, ConsulSilent).touches(lately) && t.was(host, true, c.widened(consulHold+reaction, 0)) {
		return true
	}
	for _, server := range t.others(host) {
		for _, absent := range t.when(server, ConsulFrozen, LinkDown, NoCarrier) {
			sent := moment(absent.From).widened(reaction, reaction)
			if t.lastElection(absent.From).Host == server && absent.overlaps(lately) &&
				c.From.Sub(absent.From) <= longestDelay && t.was(host, true, sent) {
				return true
			}
		}
	}
	return false
}

// reasonsToTakeKey counts the events of the round after which a host may take the holder key from another.
// It may when it gains the VIP, and when a host that held the VIP beside it has lost it. A fault of its own
// can make it write late. So can one of another holder, which it then corrects, or that can cost the other its key.
func (t *trial) reasonsToTakeKey(host string) (n int) {
	own := t.held(host)
	for _, p := range own {
		if p.overlaps(t.round.Period) && p.From.After(t.round.From) {
			n++
		}
	}
	for _, other := range t.others(host) {
		n += len(own.and(t.held(other)).within(t.round.Period))
	}
	for _, s := range t.Spans {
		if slices.Contains(costingKeys, s.State) && s.period().overlaps(t.round.Period) && t.was(s.Host, true, s.period().widened(reaction, 0)) {
			n++
		}
	}
	for _, e := range t.Excuses {
		if e.Allowance == HeldWrite {
			n++
		}
	}
	return n
}
