//go:build e2e || chaos

package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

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
	t := target{c, host, c.others(host)[dice.IntN(2)], dice}
	c.history.note("FAULT %s, on %s (heir %s)", f.name, t.host, t.heir)
	return t
}

// play runs one round, and fails the test for each invariant that it broke.
func (c *cluster) play(faults ...fault) outcome {
	if stage := faults[0].stage; len(faults) == 1 && stage != nil {
		c.stage(stage(c))
	}
	o, began := outcome{faults: faults}, time.Now()
	var unconverged []error
	endProbes := func() {}
	if len(faults) == 1 {
		endProbes = background(func(ctx context.Context) { o.out = c.probe(ctx) })
		defer endProbes()
		unconverged = append(unconverged, c.alone(faults[0]))
	} else {
		c.together(faults)
	}
	var err error
	o.settled, err = c.settle()
	endProbes()
	c.check(began, len(faults), append(unconverged, err))
	return o
}

// stage moves the VIP to a host, if it is not there.
func (c *cluster) stage(h *lab.Host) {
	if h == nil || c.history.holds(h.Name) {
		return
	}
	began := time.Now()
	c.history.note("a planned move to %s", h)
	c.maintain(true, c.others(h)...)
	c.AwaitHolder(h)
	c.maintain(false, c.others(h)...)
	_, err := c.settle()
	c.check(began, 1, []error{err})
}

func (c *cluster) alone(f fault) (err error) {
	t := c.aim(f)
	mend := f.strike(t)
	if f.despite != nil {
		err = c.withstand(func() error { return f.despite(t) })
	} else if mend != nil {
		time.Sleep(f.lasts)
	}
	all(mend)()
	return err
}

// withstand waits until the cluster has done what it can despite a fault that has just struck.
func (c *cluster) withstand(done func() error) error {
	struck := time.Now()
	_, err := poll(convergence, steady, done)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s into the fault, %w", convergence, err)
	if pause := c.pause(struck.Add(serversHear)); pause != "" {
		if _, late := poll(longestPause, steady, done); late == nil {
			c.excuse(pause, err)
			return nil
		}
	}
	return err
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
func (c *cluster) settle() (time.Duration, error) {
	stopped := time.Now()
	c.history.note("the faults have stopped")
	var pause string
	agreed, err := poll(pauseShows, steady, c.agrees)
	if err != nil {
		pause = c.pauseAfterFaults(stopped)
		agreed, err = poll(time.Until(stopped.Add(convergence)), steady, c.agrees)
	}
	if err != nil && c.clearRevived(stopped) {
		c.t.Logf("excused, as Nomad revived an allocation: %v", err)
		agreed, err = poll(convergence, steady, c.agrees)
	}
	if err != nil {
		c.history.note("out of time: %v", err)
		pause = cmp.Or(pause, c.pauseAfterFaults(stopped))
		var never error
		if agreed, never = poll(lastChance, steady, c.agrees); never != nil {
			c.t.Fatalf("%s never converges: %v\n%s", c.t.Name(), never, c.timeline(stopped.Add(-2*time.Minute)))
		}
		err = fmt.Errorf("it took %s; after %s, %w", agreed.Sub(stopped).Round(time.Second), convergence, err)
		if pause != "" && agreed.Sub(stopped) < longestPause+convergence {
			c.excuse(pause, err)
			err = nil
		}
	}
	c.history.note("everything agrees")
	clear(c.reloaded)
	return agreed.Sub(stopped), err
}

func (c *cluster) check(began time.Time, faults int, unconverged []error) {
	var broken string
	for _, invariant := range []struct {
		name   string
		errors []error
	}{
		{"does not converge", unconverged},
		{"lies or fights", c.lies(began, faults)},
		{"leaves the VIP vacant", c.vacancies(began)},
		{"says ok in an outage", c.falseOK()},
		{"leaks", c.leaks(false)},
		{"does harm", c.harm(began)}, // last, so that nothing ends unjudged before garbage is collected
	} {
		if err := errors.Join(invariant.errors...); err != nil {
			broken += fmt.Sprintf("%s %s: %v\n", c.t.Name(), invariant.name, err)
		}
	}
	if broken != "" {
		c.t.Error(broken + c.timeline(began))
	}
}

// finish makes the checks that end a run.
func (c *cluster) finish() {
	if err := errors.Join(c.leaks(true)...); err != nil {
		c.t.Errorf("%s leaks: %v", c.t.Name(), err)
	}
	c.t.Logf("judged: %v", c.evidence.causes)
	c.t.Logf("the most at rest: %v", c.usage.most)
}

// probes are right while they give the name of a host that holds the VIP.
var probes = [...]struct {
	name string
	ask  func(*cluster) string
}{
	{"Key", func(c *cluster) string { return c.keys.now().holder }},
	{"`run`", func(c *cluster) string { return c.answer(lab.SteeredPort) }},
	{"Standby", func(c *cluster) string { return c.answer(ingressPort) }},
	{"System job", func(c *cluster) string { return c.answer(systemPort) }},
	{"Service job", func(c *cluster) string { return c.answer(webPort) }},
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
				if !c.history.holds(p.ask(c)) {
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

// answer returns what a client of the VIP's port is told, or "".
func (c *cluster) answer(port int) string { return c.Probe(port, 500*time.Millisecond) }
