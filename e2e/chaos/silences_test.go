//go:build e2e || chaos

package chaos

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// longestSilence is how long clients may go without an answer while `status` exits 0.
const longestSilence = 30 * time.Second

var leadershipLine = regexp.MustCompile(`(?m)^ *(\S+) .* nomad: cluster leadership acquired$`)

// silences is what watchSilences has found.
type silences struct {
	asked atomic.Pointer[time.Time]

	mu     sync.Mutex
	missed []missedSilence
}

// missedSilence is a run of `status` that exited 0 while a port had been silent for too long.
type missedSilence struct {
	port      int
	since, at time.Time
	output    string
}

// statusWasAsked makes a fault last until the rule for `status` has been put to the test.
func statusWasAsked(t target) error {
	if asked := t.silences.asked.Load(); asked == nil || time.Since(*asked) > 10*time.Second {
		return fmt.Errorf("port %d has not been silent for %s", lab.SteeredPort, longestSilence)
	}
	return nil
}

// forgetAddressesSoon has the lab's client drop a stale ARP entry within 6 s, and not within a minute. A split
// brain whose loser faults or stops leaves one, and that is a silence which no host can see.
func (c *cluster) forgetAddressesSoon() {
	c.Switch.Sh("ip ntable change name arp_cache dev br0 base_reachable 1000 delay_probe 1000")
}

// watchSilences asks `status` whenever a port of the VIP has been silent for too long.
func (c *cluster) watchSilences(ctx context.Context) {
	answered := map[int]time.Time{}
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		for _, port := range []int{lab.SteeredPort, ingressPort, webPort} {
			if answered[port].IsZero() || c.answer(port) != "" {
				answered[port] = time.Now()
			}
			on := c.hosts((*lab.Host).On)
			if time.Since(answered[port]) < longestSilence || len(on) == 0 {
				continue
			}
			limited, cancel := context.WithTimeout(ctx, 5*time.Second)
			out, err := on[0].Command(limited, "nomad-vip", "status").Output()
			cancel()
			ended := time.Now()
			c.silences.asked.Store(&ended)
			if err == nil && c.answer(port) == "" {
				c.silences.mu.Lock()
				c.silences.missed = append(c.silences.missed, missedSilence{port, answered[port], ended, string(out)})
				c.silences.mu.Unlock()
			}
		}
	}
}

// falseOK returns the first silence since the last call that `status` missed and could have known of.
// It cannot know while Consul does not answer and Nomad's servers have yet to catch up, and says so.
func (c *cluster) falseOK() []error {
	c.silences.mu.Lock()
	missed := c.silences.missed
	c.silences.missed = nil
	c.silences.mu.Unlock()
	for _, m := range missed {
		if !strings.Contains(m.output, "Consul was not read") || !c.nomadJustElected(m.at) {
			return []error{fmt.Errorf("at %s port %d had been silent since %s, and status exited 0:\n%s", clock(m.at), m.port, clock(m.since), m.output)}
		}
		c.evidence.causes[blindStatus]++
	}
	return nil
}

// nomadJustElected reports whether, at a time, Nomad's leader was too new to have heard from every client.
func (c *cluster) nomadJustElected(at time.Time) bool {
	return slices.ContainsFunc(c.Servers, func(h *lab.Host) bool {
		return slices.ContainsFunc(leadershipLine.FindAllStringSubmatch(h.Log("nomad"), -1), func(line []string) bool {
			elected, err := logTime(line[1])
			c.Must(err)
			return elected.Before(at) && at.Sub(elected) < serversHear
		})
	})
}
