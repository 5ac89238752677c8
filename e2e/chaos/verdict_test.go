//go:build e2e || chaos

package chaos

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// check ends the round, and fails the test for each invariant that it broke.
func (c *cluster) check(faults int) {
	leaked := errors.Join(c.leaks(false)...)
	round := c.endRound(faults) // after the wait for leaks, so that nothing ends unjudged before garbage is collected
	verdict := judge.Judge(*c.history.snapshot(), round)
	for _, e := range verdict.Excuses {
		c.t.Logf("excused, as %s", e)
	}
	var broken string
	for _, f := range append(verdict.Findings, c.tally.Add(round, verdict)...) {
		broken += fmt.Sprintf("%s %s\n", c.t.Name(), f)
	}
	if leaked != nil {
		broken += fmt.Sprintf("%s leaks: %v\n", c.t.Name(), leaked)
	}
	if broken != "" {
		c.t.Error(broken + c.timeline(round.From))
	}
}

// endRound completes the record of the round, and begins the next.
func (c *cluster) endRound(faults int) judge.Round {
	round := c.round
	round.To, round.Faults = time.Now().Add(-judge.Recording), faults
	round.Ended = c.newlyEnded()
	for _, h := range c.Clients {
		pids := h.MainPIDs(lab.Plugin)
		if before := c.plugins[h]; before != nil && !slices.Equal(pids, before) {
			round.NewPlugins = append(round.NewPlugins, h.Name)
		}
		c.plugins[h] = pids
		c.readLogs(h)
	}
	round.FailedPlugins, c.failedPlugins = c.failedPlugins, nil
	c.history.add(func(r *judge.Record) { r.Rounds = append(r.Rounds, round) })
	c.round = judge.Round{Period: judge.Period{From: round.To}}
	return round
}

// newlyEnded returns the allocations that have ended since it was last called. They come from Nomad's
// own records, which also have what a watcher did and was killed too soon to log.
func (c *cluster) newlyEnded() (ended []judge.Allocation) {
	var allocations []struct {
		ID, JobID, NodeName                             string
		DesiredStatus, DesiredDescription, ClientStatus string
		DesiredTransition                               struct{ Migrate bool }
	}
	c.Await("the allocations", func() error {
		_, err := c.Nomad.Raw().Query("/v1/allocations?task_states=false", &allocations, nil)
		return err
	})
	for _, a := range allocations {
		if live := a.DesiredStatus == "run" && (a.ClientStatus == "running" || a.ClientStatus == "pending"); !live && !c.ended[a.ID] {
			c.ended[a.ID] = true
			ended = append(ended, judge.Allocation{
				ID: a.ID, Job: a.JobID, Host: a.NodeName, Stopped: a.DesiredTransition.Migrate, Description: a.DesiredDescription,
				Bad: slices.Contains(judge.SteeredJobs, a.JobID) && c.ranBadVersion(a.ID),
			})
		}
	}
	return ended
}

// finish makes the checks that end a run.
func (c *cluster) finish() {
	if err := errors.Join(c.leaks(true)...); err != nil {
		c.t.Errorf("%s leaks: %v", c.t.Name(), err)
	}
	c.t.Logf("judged: %v", c.tally.Acts)
	c.t.Logf("rounds excused in %d faults: %v", c.tally.Faults, c.tally.Rounds)
	c.t.Logf("the most at rest: %v", c.usage.most)
}
