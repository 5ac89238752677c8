//go:build e2e || chaos

package chaos

import (
	"context"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
)

// sampleEvery is how often the keys are read and the jobs are called.
const sampleEvery = 100 * time.Millisecond

func describe(pairs consul.KVPairs) (k judge.Keys) {
	for _, pair := range pairs {
		if name := path.Base(pair.Key); name == "holder" {
			k.Holder = string(pair.Value)
		} else {
			k.Claims = strings.TrimSpace(k.Claims + " " + name)
		}
	}
	return k
}

// keyLog is safe for concurrent use.
type keyLog struct {
	mu       sync.Mutex
	last     judge.Keys
	asked    time.Time // when the read that gave last began
	moved    time.Time // when the holder key was last seen to change
	readable bool
}

// now returns the keys, which are empty while Consul does not answer.
func (k *keyLog) now() judge.Keys {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.readable {
		return judge.Keys{}
	}
	return k.last
}

func (k *keyLog) atRest() time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Since(k.moved)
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
		} else {
			now := describe(pairs)
			if now != k.last && !k.asked.IsZero() {
				change := judge.KeyChange{Period: judge.Period{From: k.asked, To: time.Now()}, Before: k.last, After: now}
				c.history.add(func(r *judge.Record) { r.KeyChanges = append(r.KeyChanges, change) })
				c.history.note("Consul has %v", now)
			}
			if now.Holder != k.last.Holder {
				k.moved = asked
			}
			k.last, k.asked, k.readable, failures = now, asked, true, 0
		}
		c.history.set(judge.Everyone, judge.ConsulSilent, !k.readable)
		k.mu.Unlock()
	}
}

// splitShows returns an error unless two hosts hold the VIP, both claim it and
// one of them has kept the holder key for longer than a watcher sleeps.
func (c *cluster) splitShows() error {
	holders, k := c.holders(), c.keys.now()
	if len(holders) != 2 || "["+k.Claims+"]" != fmt.Sprint(holders) || !c.history.holds(k.Holder) {
		return fmt.Errorf("%v hold the VIP, and Consul has %v", holders, k)
	}
	if c.keys.atRest() < 6*time.Second {
		return fmt.Errorf("the holder key does not come to rest on one of %v", holders)
	}
	return nil
}
