//go:build e2e || chaos

package chaos

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"
)

// sampleEvery is how often the keys are read and the jobs are called.
const sampleEvery = 100 * time.Millisecond

// consulHold is how long a Consul without a leader keeps a call. If it finds one
// by then, it carries the call out, even though the caller has given up.
const consulHold = 7 * time.Second

// keys is what Consul says of the VIP.
type keys struct {
	holder string
	claims string // the nodes' names, in order
}

func (k keys) String() string { return fmt.Sprintf("holder %q, claims [%s]", k.holder, k.claims) }

func (k keys) names() []string {
	return slices.Compact(slices.Sorted(strings.FieldsSeq(k.holder + " " + k.claims)))
}

func describe(pairs consul.KVPairs) keys {
	var k keys
	for _, pair := range pairs {
		if name := path.Base(pair.Key); name == "holder" {
			k.holder = string(pair.Value)
		} else {
			k.claims = strings.TrimSpace(k.claims + " " + name)
		}
	}
	return k
}

// keyChange happened between two reads.
type keyChange struct {
	before, after keys
	from, to      time.Time
	// afterOutage means that Consul has only just begun to answer again.
	afterOutage bool
}

// keyLog is safe for concurrent use.
type keyLog struct {
	mu       sync.Mutex
	last     keys
	asked    time.Time // when the read that gave last began
	moved    time.Time // when the holder key was last seen to change
	silent   time.Time // when Consul last gave no answer
	readable bool
	changes  []keyChange
}

// now returns the keys, which are empty while Consul does not answer.
func (k *keyLog) now() keys {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.readable {
		return keys{}
	}
	return k.last
}

func (k *keyLog) atRest() time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Since(k.moved)
}

// take returns the changes since it was last called.
func (k *keyLog) take() []keyChange {
	k.mu.Lock()
	defer k.mu.Unlock()
	changes := k.changes
	k.changes = nil
	return changes
}

// watchKeys reads the keys through any agent that answers.
func (c *cluster) watchKeys(ctx context.Context) {
	k := &c.keys
	for agent, failures := 0, 0; ctx.Err() == nil; time.Sleep(sampleEvery) {
		asked := time.Now()
		// A server that has restarted answers a plain read from the middle of its log.
		pairs, _, err := c.consuls[c.Clients[agent]].KV().List("nomad-vip/", &consul.QueryOptions{RequireConsistent: true})
		k.mu.Lock()
		if err != nil {
			agent, failures = (agent+1)%len(c.Clients), failures+1
			k.readable = k.readable && failures < 2 // one agent's silence is not Consul's
			if !k.readable {
				k.silent = time.Now()
			}
		} else {
			now := describe(pairs)
			if now != k.last && !k.asked.IsZero() {
				k.changes = append(k.changes, keyChange{k.last, now, k.asked, time.Now(), asked.Sub(k.silent) < reaction})
				c.history.note("Consul has %v", now)
			}
			if now.holder != k.last.holder {
				k.moved = asked
			}
			k.last, k.asked, k.readable, failures = now, asked, true, 0
		}
		k.mu.Unlock()
	}
}

// lies returns each time since the round began that a key came to name a host
// without the VIP, and a fight if the holder key changed hands more often than
// the VIP's moves and the faults can explain.
func (c *cluster) lies(began time.Time, faults int) []error {
	var found []error
	var holders []string
	for _, change := range c.keys.take() {
		for _, name := range change.after.names() {
			written := !slices.Contains(change.before.names(), name) || name == change.after.holder && name != change.before.holder
			switch {
			case !written, c.history.was(name, true, c.history.earliest(change.from), change.to):
			case change.afterOutage && c.history.was(name, true, change.from.Add(-consulHold-reaction), change.to):
				c.evidence.causes[heldWrites]++
			default:
				found = append(found, fmt.Errorf("at %s the keys became %v, and %s did not hold the VIP", clock(change.to), change.after, name))
			}
		}
		holders = append(holders, strings.Fields(change.before.holder+" "+change.after.holder)...)
	}
	// A fault can cost the holder its key, and its end can bring a late write.
	if holders = slices.Compact(holders); len(holders)-1 > c.history.changes(began)+2*faults {
		found = append(found, fmt.Errorf("the holder key bounced: %v", holders))
	}
	return found
}

// splitShows returns an error unless two hosts hold the VIP, both claim it and
// one of them has kept the holder key for longer than a watcher sleeps.
func (c *cluster) splitShows() error {
	holders, k := c.holders(), c.keys.now()
	if len(holders) != 2 || "["+k.claims+"]" != fmt.Sprint(holders) || !c.history.holds(k.holder) {
		return fmt.Errorf("%v hold the VIP, and Consul has %v", holders, k)
	}
	if c.keys.atRest() < 6*time.Second {
		return fmt.Errorf("the holder key does not come to rest on one of %v", holders)
	}
	return nil
}
