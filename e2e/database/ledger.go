package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// write is one that was acknowledged.
type write struct {
	n int
	// host is empty for a write to the VIP. streak numbers the writes that one connection made with no failure between them.
	host        string
	streak      int
	sent, acked time.Time
}

// ledger is the clients: one that writes to the VIP, and one for each host's own address.
type ledger struct {
	numbers atomic.Int64
	cancel  context.CancelFunc
	writers sync.WaitGroup

	mu     sync.Mutex
	writes []write
}

// StartWriters starts the clients, which write until the lab ends.
func (c *Cluster) StartWriters() {
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel = cancel
	c.writers.Go(func() { c.keepWriting(ctx, lab.VIP, "") })
	for _, h := range c.Clients {
		c.writers.Go(func() { c.keepWriting(ctx, h.IP, h.Name) })
	}
}

func (l *ledger) stopWriters() {
	if l.cancel != nil {
		l.cancel()
	}
	l.writers.Wait()
}

func (c *Cluster) keepWriting(ctx context.Context, ip, host string) {
	const pause, retry = 5 * time.Millisecond, 100 * time.Millisecond
	for ; ctx.Err() == nil; time.Sleep(retry) {
		conn, err := c.connect(c.Lab, ip)
		if err != nil {
			continue
		}
		for streak := 0; ctx.Err() == nil && (err == nil || errors.Is(err, errRefused) && host != ""); time.Sleep(pause) {
			w := write{n: int(c.numbers.Add(1)), host: host, sent: time.Now()}
			if err = conn.write(w.n); err != nil {
				streak = 0
				time.Sleep(retry)
				continue
			}
			streak = cmp.Or(streak, w.n)
			w.streak, w.acked = streak, time.Now()
			c.mu.Lock()
			c.writes = append(c.writes, w)
			c.mu.Unlock()
		}
		_ = conn.Close() // it may be broken
	}
}

func (l *ledger) recorded() []write {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writes[:len(l.writes):len(l.writes)]
}

// Written returns how many writes have been acknowledged, and not excused as lost.
func (l *ledger) Written() int { return len(l.recorded()) }

// FirstAck returns when a host first acknowledged a write that was sent after a time, or zero. "" is the VIP.
func (l *ledger) FirstAck(host string, after time.Time) time.Time {
	writes := l.recorded()
	if i := slices.IndexFunc(writes, func(w write) bool { return w.host == host && w.sent.After(after) }); i >= 0 {
		return writes[i].acked
	}
	return time.Time{}
}

// LongestGap returns the longest time between two writes that the VIP acknowledged, of which the second came after a time.
func (l *ledger) LongestGap(after time.Time) (longest time.Duration) {
	var last time.Time
	for _, w := range l.recorded() {
		if w.host == "" {
			if w.acked.After(after) && !last.IsZero() {
				longest = max(longest, w.acked.Sub(last))
			}
			last = w.acked
		}
	}
	return longest
}

// Streaks counts how often a host has begun to take writes since a time. The streak that it was in then is the first.
func (l *ledger) Streaks(host string, since time.Time) int {
	seen := map[int]bool{}
	for _, w := range l.recorded() {
		if w.host == host && w.sent.After(since) {
			seen[w.streak] = true
		}
	}
	return len(seen)
}

// AwaitWrite waits until the VIP has acknowledged a new write.
func (c *Cluster) AwaitWrite() {
	began := time.Now()
	c.Await("a write to the VIP", func() error { return lab.Equal(c.FirstAck("", began).IsZero(), false) })
}

// Outage returns the longest time that the VIP took no write for, from before cause until a write after it.
// Its clients overlap, so that one that hangs does not hide when writes were taken again.
func (c *Cluster) Outage(cause func()) (longest time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), c.Patience)
	var clients sync.WaitGroup
	var mu sync.Mutex
	last := time.Now()
	clients.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			clients.Go(func() {
				conn, err := c.connect(c.Lab, lab.VIP)
				if err != nil {
					return
				}
				defer conn.Close()
				if conn.write(0) == nil {
					mu.Lock()
					defer mu.Unlock()
					longest, last = max(longest, time.Since(last)), time.Now()
				}
			})
		}
	})
	cause()
	c.AwaitWrite()
	cancel()
	clients.Wait()
	return longest
}

// MustHaveAll fails unless the primary has every write that was acknowledged, and no two hosts ever took writes at once.
func (c *Cluster) MustHaveAll() { c.MayHaveLost(time.Time{}, time.Time{}) }

// MayHaveLost is MustHaveAll but for the writes that were acknowledged in a period. It forgets those that are lost, and counts them.
func (c *Cluster) MayHaveLost(from, until time.Time) (excused int) {
	c.AwaitWrite()
	writes, has := c.recorded(), map[int]bool{}
	c.Must(onePrimary(writes))
	c.Await("the primary's data", func() error {
		conn, err := c.connect(c.Lab, lab.VIP)
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := conn.write(0); err != nil { // a replica may have the VIP for a moment
			return err
		}
		stored, err := conn.readAll()
		for _, n := range stored {
			has[n] = true
		}
		return err
	})
	var kept, lost []write
	for _, w := range writes {
		switch {
		case has[w.n]:
			kept = append(kept, w)
		case w.acked.After(from) && w.sent.Before(until):
			excused++
		default:
			lost = append(lost, w)
		}
	}
	if len(lost) > 0 {
		c.Must(fmt.Errorf("%d of %d acknowledged writes are lost, from %+v to %+v", len(lost), len(writes), lost[0], lost[len(lost)-1]))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes = append(kept, c.writes[len(writes):]...)
	return excused
}

// onePrimary finds a write that one host took between two that another took in a streak.
// Both examples close their clients' connections when they stop being the primary.
func onePrimary(writes []write) error {
	type span struct {
		host        string
		first, last time.Time
	}
	streaks := map[int]span{}
	for _, w := range writes {
		if w.host != "" {
			streaks[w.streak] = span{w.host, cmp.Or(streaks[w.streak].first, w.acked), w.sent}
		}
	}
	for _, s := range streaks {
		for _, w := range writes {
			if w.host != "" && w.host != s.host && w.sent.After(s.first) && w.acked.Before(s.last) {
				return fmt.Errorf("%s acknowledged a write at %s, while %s did from %s to %s", w.host, w.acked, s.host, s.first, s.last)
			}
		}
	}
	return nil
}
