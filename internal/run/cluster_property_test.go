package run

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/lease"
)

// misfortune does one thing to one host, or to the variable.
func (c *cluster) misfortune(damage bool) {
	h := c.hosts[c.random.IntN(len(c.hosts))]
	choice := c.random.IntN(14)
	c.lines = append(c.lines, fmt.Sprint(c.now.Round(time.Millisecond), " ", h.name, " misfortune ", choice))
	switch choice {
	case 0, 1:
		c.moveVIP(h)
	case 2:
		h.setVIP(!h.hasVIP)
	case 3:
		h.cutOff = c.random.IntN(2) == 0
	case 4:
		h.unlinked = c.random.IntN(2) == 0
	case 5:
		h.crash()
	case 6:
		h.end(command, 0, func() outcome { return exited3 })
	case 7:
		h.send(stopAsked{syscall.SIGINT})
	case 8:
		h.stoppedTill = max(h.stoppedTill, c.now+c.upTo(30*time.Second))
	case 9:
		h.send(releaseAsked{c.random.IntN(2)})
	case 10:
		if h.state == nil && c.random.IntN(3) == 0 {
			h.note, h.has = lease.Note{}, -1
		}
	case 11:
		if damage {
			c.store([]string{"", "garbage", strings.Replace(c.variable.Text, "serving", "failed", 1)}[c.random.IntN(3)])
		}
	default:
		c.startAll()
	}
}

func TestAnyHistoryHasOnePrimaryAndNoStaleOne(t *testing.T) {
	var histories, recovered int
	for seed := range uint64(600) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			c := newCluster(t, seed, []rules{database, database, {}}[seed%3])
			// Once the record is lost, and with it every copy that knew better, nothing can tell what is stale.
			damage := seed%2 == 0
			if c.pass(20 * time.Second); damage {
				c.mayLack = 1 << 30
			}
			c.must(c.primary() == c.hosts[0], "the first holder is the first primary")
			c.rough = seed%5 != 0
			for range 60 {
				c.misfortune(damage)
				c.pass(c.upTo([]time.Duration{30 * time.Millisecond, 3 * time.Second, 20 * time.Second}[c.random.IntN(3)]))
			}

			c.rough = false
			c.pass(time.Minute)
			for _, h := range c.hosts {
				h.crash()
				h.cutOff, h.unlinked = false, false
			}
			c.startAll()
			c.moveVIP(nil)
			c.pass(time.Minute)
			histories++
			if i := slices.IndexFunc(c.hosts, func(h *host) bool { return h.state != nil && h.state.eligible }); i >= 0 {
				c.moveVIP(c.hosts[i])
				c.pass(time.Second)
				c.must(c.primary() == c.hosts[i], "a copy that says it is eligible becomes the primary")
				recovered++
			}
		})
	}
	if recovered < histories*9/10 {
		t.Errorf("only %d of %d histories left a copy in step", recovered, histories)
	}
}
