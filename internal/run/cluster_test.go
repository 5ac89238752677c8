package run

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/lease"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// cluster plays Nomad, the kernels and a database for the step of several hosts. It fails the
// test if two copies are active at once, or one is promoted that lacks too much.
type cluster struct {
	t      *testing.T
	random *rand.Rand
	rules
	now    time.Duration
	agenda []happening
	hosts  []*host

	variable  lease.Stored
	raftIndex uint64
	// rough makes calls and hooks slow, fail, hang or happen twice.
	rough bool
	// served counts the renewals that Nomad has taken from primaries that served. A copy may lack mayLack of them.
	served, mayLack int
	starts          int
	lines           []string
}

type happening struct {
	at time.Duration
	do func()
}

type host struct {
	*cluster
	name string
	// rate and offset make its clock.
	rate   float64
	offset time.Duration

	hasVIP, cutOff, unlinked bool
	note                     lease.Note
	// has is what served was when its data was last the primary's; -1 if it has none.
	has int

	// life changes when its run ends, and pids when a child does.
	life        int
	pids        [roles]int
	state       *state
	stoppedTill time.Duration
	deadline    time.Time
	active      bool
	exits       []int
}

func newCluster(t *testing.T, seed uint64, r rules) *cluster {
	r.name, r.killSignal, r.killTimeout, r.leased = "web", syscall.SIGTERM, 5*time.Second, true
	c := &cluster{t: t, random: rand.New(rand.NewPCG(seed, 0)), rules: r, mayLack: int(10 * time.Second / lease.RenewEvery), raftIndex: 1}
	for i := range 3 {
		h := &host{cluster: c, name: fmt.Sprint("n", i+1), rate: 0.985 + 0.03*c.random.Float64(), offset: c.upTo(time.Hour) + time.Hour, has: -1}
		c.hosts = append(c.hosts, h)
		h.hasVIP = i == 0
		h.start()
	}
	return c
}

var database = rules{hooks: true, ready: true, releases: true}

func (c *cluster) upTo(d time.Duration) time.Duration {
	return 1 + time.Duration(c.random.Int64N(int64(d)))
}

func (c *cluster) sometimes() bool { return c.rough && c.random.IntN(8) == 0 }

func (c *cluster) delay() time.Duration {
	if c.sometimes() {
		return c.upTo(25 * time.Second)
	}
	return c.upTo(20 * time.Millisecond)
}

func (c *cluster) after(d time.Duration, do func()) {
	i, _ := slices.BinarySearchFunc(c.agenda, c.now+d+1, func(h happening, at time.Duration) int { return int(h.at - at) })
	c.agenda = slices.Insert(c.agenda, i, happening{c.now + d, do})
}

func (c *cluster) pass(d time.Duration) {
	until := c.now + d
	for len(c.agenda) > 0 && c.agenda[0].at <= until {
		next := c.agenda[0]
		c.agenda, c.now = c.agenda[1:], next.at
		next.do()
	}
	c.now = until
}

func (c *cluster) must(ok bool, rule string) {
	if c.t.Helper(); !ok {
		c.t.Fatalf("broken rule at %s: %s\n%s", c.now, rule, strings.Join(c.lines[max(0, len(c.lines)-40):], "\n"))
	}
}

func (c *cluster) primary() *host {
	if i := slices.IndexFunc(c.hosts, func(h *host) bool { return h.active }); i >= 0 {
		return c.hosts[i]
	}
	return nil
}

func (c *cluster) moveVIP(to *host) {
	for _, h := range c.hosts {
		h.setVIP(h == to)
	}
}

// store changes the variable, and wakes those who watch it.
func (c *cluster) store(text string) {
	c.raftIndex++
	if c.variable = (lease.Stored{Index: c.raftIndex, Text: text}); text == "" {
		c.variable.Index = 0
	}
	for _, h := range c.hosts {
		h.read()
	}
}

func (h *host) clock() time.Time { return time.Unix(0, int64(h.offset)+int64(float64(h.now)*h.rate)) }

func (h *host) at(t time.Time, do func()) {
	h.later(max(time.Duration(float64(t.Sub(h.clock()))/h.rate), 0)+time.Microsecond, do)
}

// later does something unless this run has ended by then.
func (h *host) later(d time.Duration, do func()) {
	life := h.life
	h.after(d, func() {
		if h.life == life && h.state != nil {
			do()
		}
	})
}

func (h *host) start() {
	h.starts++
	if h.note.Copy == "" {
		h.note.Copy = fmt.Sprint("copy", h.starts)
	}
	h.state = new(newState(h.rules))
	h.state.lease = lease.State{Note: h.note, Config: lease.Config{Duration: lease.Default, Process: fmt.Sprint("process", h.starts), Allocation: h.name, GuardsData: h.hooks}}
	h.setVIP(h.hasVIP)
	var poll func()
	poll = func() {
		h.read()
		h.later(lease.WatchWait, poll)
	}
	poll()
}

// crash is the end of run, and by the lifeline of the command.
func (h *host) crash() {
	h.life++
	h.state, h.pids, h.active, h.deadline, h.stoppedTill = nil, [roles]int{}, false, time.Time{}, 0
}

func (h *host) setVIP(held bool) {
	h.hasVIP = held
	h.send(newReading{new(readingOf("web", map[bool]vip.Reason{true: vip.Held, false: vip.Absent}[held]))})
}

func (h *host) read() {
	askedAt, stored := h.clock(), h.variable
	if !h.cutOff && !h.sometimes() {
		h.later(h.delay(), func() { h.send(leaseRead{stored, askedAt}) })
	}
}

func (h *host) write(next lease.Stored) {
	askedAt, life := h.clock(), h.life
	carryOut := func() {
		if next.Index == h.variable.Index {
			if r, _ := lease.Decode[lease.Record](next.Text); r.Stage == lease.Serving {
				if h.served++; h.has >= 0 && h.life == life {
					h.has = h.served
				}
			}
			h.store(next.Text)
		}
		if stored := h.variable; h.life == life && !h.sometimes() {
			h.later(h.delay(), func() { h.send(leaseRead{stored, askedAt}) })
		}
	}
	if !h.cutOff && !h.sometimes() {
		h.after(h.delay(), carryOut)
		if h.sometimes() {
			h.after(h.delay(), carryOut)
		}
	}
	if h.cutOff || h.sometimes() {
		h.later(h.delay(), func() { h.send(leaseWriteFailed{}) })
	}
}

func (h *host) send(e event) {
	switch {
	case h.state == nil:
		return
	case h.now < h.stoppedTill:
		h.later(h.stoppedTill-h.now, func() { h.send(e) })
		return
	}
	before := h.state.wakeAt()
	next, actions := step(*h.state, e, h.clock())
	h.state = &next
	for _, a := range actions {
		h.obey(a)
	}
	if next.done() {
		h.must(!next.exposed() && !h.active, "run leaves nothing active")
		h.exits = append(h.exits, next.status)
		h.crash()
	} else if wake := next.wakeAt(); !wake.IsZero() && !wake.Equal(before) {
		h.must(wake.After(h.clock()), "no timer is left overdue")
		h.at(wake, func() {
			if h.state.wakeAt().Equal(wake) {
				h.send(timePassed{})
			}
		})
	}
}

func (h *host) obey(a action) {
	switch a := a.(type) {
	case start:
		h.run(a.role)
	case askToEnd:
		if a.signal == syscall.SIGKILL || !h.sometimes() {
			h.end(a.role, time.Millisecond, func() outcome { return killed })
		}
	case killAll:
		h.active = false
		for r := range roles {
			h.end(r, time.Millisecond, func() outcome { return killed })
		}
		h.later(2*time.Millisecond, h.sweep)
	case writeLease:
		h.write(lease.Stored(a))
	case saveNote:
		h.note = lease.Note(a)
	case setDeadline:
		if h.deadline = a.at; !a.at.IsZero() {
			h.at(a.at, func() {
				if h.deadline.Equal(a.at) {
					h.crash()
				}
			})
		}
	case say:
		h.lines = append(h.lines, fmt.Sprint(h.now.Round(time.Millisecond), " ", h.name, " ", a))
	}
}

func (h *host) sweep() {
	if h.pids == [roles]int{} {
		h.send(allGone{})
	}
}

func (h *host) end(r role, after time.Duration, how func() outcome) {
	pid := h.pids[r]
	h.later(after, func() {
		if pid != 0 && h.pids[r] == pid {
			h.pids[r], h.active = 0, h.active && r != command
			if h.send(ended{r, how()}); h.state != nil && h.pids == [roles]int{} {
				h.send(allGone{})
			}
		}
	})
}

func (h *host) run(r role) {
	h.must(h.pids[r] == 0, "one at a time")
	h.starts++
	h.pids[r] = h.starts
	if r == promote || r == command && !h.hooks {
		h.must(h.primary() == nil || h.active, "never two active")
		h.must(!h.hooks || h.served == 0 || h.has >= 0 && h.served-h.has <= h.mayLack+1, "never a stale one")
		h.active, h.has = true, max(h.has, 0)
	}
	if r == command {
		return
	}
	h.end(r, h.delay(), func() outcome {
		switch p := h.primary(); {
		case h.sometimes(), r == ready && (p == nil || h.unlinked || h.hasVIP), r == release && !h.replicate():
			return exited3
		case r == ready:
			h.has = max(h.served, 0)
		case r == demote:
			h.active = false
		}
		return succeeded
	})
}

// replicate is a -release that waits for every other copy.
func (h *host) replicate() bool {
	return !slices.ContainsFunc(h.hosts, func(other *host) bool { return other != h && (other.unlinked || other.pids[command] == 0) })
}

func (c *cluster) startAll() {
	for _, h := range c.hosts {
		if h.state == nil {
			h.start()
		}
	}
}
