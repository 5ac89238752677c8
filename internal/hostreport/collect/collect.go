// Package collect is the plugin's loop that makes the host's report, from what steering's
// loop has published and what `run` and the watcher say on the share sockets.
package collect

import (
	"cmp"
	"context"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/nomadvip/nomad-vip/internal/atomicfile"
	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering/control"
)

// gather is how long a change waits. The changes of one move then make one report, and
// the work on it does not slow down the program that is starting.
const gather = 100 * time.Millisecond

// Collector is the loop.
type Collector struct {
	// Reports has the encoded report. It is set only when that has changed.
	Reports latest.Value[string]

	standings *latest.Value[control.Published]
	stateFile string
	log       hclog.Logger

	mu       sync.Mutex
	runs     map[*share.Session]share.Run
	watchers map[*share.Session]share.Watcher
	told     chan struct{}
}

// New returns a Collector that starts nothing. stateFile keeps the report for the next process.
func New(standings *latest.Value[control.Published], stateFile string, log hclog.Logger) *Collector {
	return &Collector{
		standings: standings, stateFile: stateFile, log: log,
		runs: map[*share.Session]share.Run{}, watchers: map[*share.Session]share.Watcher{}, told: make(chan struct{}, 1),
	}
}

// Tell takes what a session says now, in place of what it said before. The zero Message ends it.
func (c *Collector) Tell(s *share.Session, m share.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.runs, s)
	delete(c.watchers, s)
	if run := cmp.Or(m.Run, m.UnsteeredRun); run != nil {
		told := *run
		told.Steer = m.Run != nil
		c.runs[s] = told
	} else if m.Watcher != nil {
		c.watchers[s] = *m.Watcher
	}
	select {
	case c.told <- struct{}{}:
	default:
	}
}

// Run blocks until ctx ends.
func (c *Collector) Run(ctx context.Context) {
	if _, err := c.standings.Wait(ctx); err != nil {
		return
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, all boots count as one
	last := hostreport.Report{}
	if saved, err := os.ReadFile(c.stateFile); err == nil {
		if r, err := hostreport.Decode(string(saved)); err == nil {
			last.Allocations = r.Allocations
		}
	}
	for {
		standings, changed := c.standings.Get()
		next := c.report(standings, last.Allocations, time.Now().UTC().Truncate(time.Millisecond))
		next.Boot, next.Serial = strings.TrimSpace(string(boot)), last.Serial
		if last.Serial == 0 || !reflect.DeepEqual(next, last) {
			next.Serial = max(sinceBoot(), last.Serial+1)
			last = next
			c.publish(next.Encode())
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-c.told:
		}
		time.Sleep(gather)
	}
}

// sinceBoot orders the reports of successive plugin processes, whatever is done to the clock.
func sinceBoot() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel that Go runs on has this clock
	return now.Nano() / int64(time.Microsecond)
}

func (c *Collector) publish(text string) {
	c.Reports.Set(text)
	if err := atomicfile.Write(c.stateFile, []byte(text)); err != nil {
		c.log.Warn("cannot save the report for the next process", "error", err)
	}
}

func (c *Collector) report(p *control.Published, before []hostreport.Allocation, now time.Time) hostreport.Report {
	r := hostreport.Report{VIPs: map[string]hostreport.VIP{}, Advised: p.Advised}
	for _, s := range p.Reading.States {
		standing := p.Standings[s.Name]
		moved := standing.Left
		if s.Held() {
			moved = standing.LastArrival()
		}
		r.VIPs[s.Name] = hostreport.VIP{Held: s.Held(), Since: cmp.Or(moved, s.Since.UTC().Truncate(time.Millisecond)), Standing: standing, Fitness: p.Fitness[s.Name]}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var verdicts []hostreport.Allocation
	// There are two watchers while one replaces the other.
	for _, s := range slices.SortedFunc(maps.Keys(c.watchers), func(a, b *share.Session) int { return cmp.Compare(a.Allocation, b.Allocation) }) {
		r.Watched, r.LacksRule, verdicts = true, c.watchers[s].LacksRule, c.watchers[s].Allocations
	}
	r.Allocations = withHistory(combine(c.runs, verdicts, p.Reading, p.Broken), before, now)
	return r
}
