//go:build e2e || chaos

package chaos

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const (
	// steady is how long a state must last to count as reached.
	steady = time.Second
	// lastChance is how long a run that has failed waits before it goes on.
	lastChance = 90 * time.Second
)

// fault is one fault of a round.
type fault struct {
	kind
	// at is when it strikes, from the round's start. A fault that is alone and has
	// something to come true despite it lasts until that has.
	at, lasts time.Duration
	// astray strikes any host rather than the holder.
	astray bool
	// seed settles all else that is left to chance.
	seed uint64
}

// outcome is what one round measured.
type outcome struct {
	faults []fault
	layout layout
	// out is how long each of the probes was wrong; only for a fault alone.
	out     [len(probes)]time.Duration
	settled time.Duration
}

func (c *cluster) aim(f fault) target {
	dice := rand.New(rand.NewPCG(f.seed, 0))
	host := c.Clients[dice.IntN(len(c.Clients))]
	if holders := c.holders(); len(holders) > 0 && !f.astray {
		host = holders[0]
	}
	if f.on != nil {
		host = cmp.Or(f.on(c), host)
	}
	t := target{cluster: c, host: host, heir: c.others(host)[dice.IntN(2)], dice: dice}
	c.history.note("FAULT %s, on %s (heir %s)", f.name, t.host, t.heir)
	return t
}

// play runs one round, and fails the test for each invariant that it broke.
func (c *cluster) play(faults ...fault) outcome {
	if stage := faults[0].stage; len(faults) == 1 && stage != nil {
		c.stage(stage(c))
	}
	o := outcome{faults: faults, layout: c.layout}
	endProbes := func() {}
	if len(faults) == 1 {
		endProbes = background(func(ctx context.Context) { o.out = c.probe(ctx) })
		defer endProbes()
		c.alone(faults[0])
	} else {
		c.together(faults)
	}
	o.settled = c.settle()
	endProbes()
	c.check(len(faults))
	return o
}

// stage moves the VIP to a host, if it is not there.
func (c *cluster) stage(h *lab.Host) {
	if h == nil || c.history.holds(h.Name) {
		return
	}
	c.history.note("a planned move to %s", h)
	c.maintain(true, c.others(h)...)
	c.AwaitHolder(h)
	c.maintain(false, c.others(h)...)
	c.settle()
	c.check(1)
}

func (c *cluster) alone(f fault) {
	t := c.aim(f)
	mend := f.strike(t)
	if f.despite != nil {
		time.Sleep(f.unnoticed)
		c.withstand(func(late bool) disagreements {
			t.late = late
			return f.despite(t)
		})
	} else if mend != nil {
		time.Sleep(f.lasts)
	}
	all(mend)()
}

// withstand waits until the cluster has done what it can despite a fault that has just struck.
func (c *cluster) withstand(find func(all bool) disagreements) {
	w := c.beginWait(true)
	if _, left := c.await(w, judge.Convergence, find); left != nil && slices.ContainsFunc(w.Looks, func(l judge.Look) bool { return l.Pauses != nil }) {
		c.await(w, judge.Convergence+judge.LongestPause, find)
	}
}

// beginWait adds a wait to the round, and returns it. That is valid until the next.
func (c *cluster) beginWait(despite bool) *judge.Wait {
	c.round.Waits = append(c.round.Waits, judge.Wait{From: time.Now(), Despite: despite})
	return &c.round.Waits[len(c.round.Waits)-1]
}

// await looks until nothing disagrees, or a limit from the wait's start has passed. It returns
// when the agreement began, or else what is left. It keeps each late look for the judge.
func (c *cluster) await(w *judge.Wait, limit time.Duration, find func(all bool) disagreements) (agreed time.Time, left disagreements) {
	agreed, _ = poll(time.Until(w.From.Add(limit)), steady, func() error { // left has the error
		late := time.Since(w.From) > judge.Convergence-judge.CatchUp
		if left = find(late); late && left != nil {
			w.Looks = append(w.Looks, judge.Look{At: time.Now(), Disagreements: left, Pauses: c.pauses()})
		}
		return left.err()
	})
	return agreed, left
}

func (c *cluster) together(faults []fault) {
	type step struct {
		at time.Duration
		do func()
	}
	var steps []step
	for _, f := range faults {
		var mend func()
		steps = append(steps, step{f.at, func() { mend = f.strike(c.aim(f)) }}, step{f.at + f.lasts, func() {
			if mend != nil {
				c.history.note("the end of: %s", f.name)
				mend()
			}
		}})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	began := time.Now()
	for _, s := range steps {
		time.Sleep(time.Until(began.Add(s.at)))
		s.do()
	}
}

// settle returns how long it takes for everything to agree. Past the limit it
// goes on waiting, to tell late from never.
func (c *cluster) settle() time.Duration {
	c.history.note("the faults have stopped")
	w := c.beginWait(false)
	stopped := w.From
	agreed, left := c.await(w, judge.Convergence, c.disagreements)
	if left != nil && c.clearRevived() {
		w = c.beginWait(false) // the remedy has restarted an agent
		agreed, left = c.await(w, judge.Convergence, c.disagreements)
	}
	if left != nil {
		c.history.note("out of time: %v", left)
		if agreed, left = c.await(w, judge.Convergence+lastChance, c.disagreements); left != nil {
			c.t.Fatalf("%s never converges: %v\n%s", c.t.Name(), left, c.timeline(c.round.From))
		}
	}
	c.history.note("everything agrees")
	clear(c.reloaded)
	clear(c.deployed)
	return agreed.Sub(stopped)
}

// probes are right while they give the name of a host that holds the VIP. The one with no job reads the key.
var probes = [...]struct{ name, job string }{
	{"Key", ""}, {"`run`", judge.RunJob}, {"Standby", judge.StandbyJob}, {"System job", judge.SystemJob}, {"Service job", judge.ServiceJob},
}

func (c *cluster) ask(job string) string {
	if job == "" {
		return c.keys.now().Holder
	}
	return c.answer(ports[job])
}

// probe returns how long each probe was wrong until ctx ended.
func (c *cluster) probe(ctx context.Context) (out [len(probes)]time.Duration) {
	var mu sync.Mutex
	var asking sync.WaitGroup
	for last := time.Now(); ctx.Err() == nil; {
		time.Sleep(sampleEvery)
		weight := time.Since(last)
		last = last.Add(weight)
		for i, p := range probes {
			asking.Go(func() {
				if len(c.running(p.job)) > 0 && !c.history.holds(c.ask(p.job)) {
					mu.Lock()
					defer mu.Unlock()
					out[i] += weight
				}
			})
		}
	}
	asking.Wait()
	return out
}
