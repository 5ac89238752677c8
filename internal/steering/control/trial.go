package control

import (
	"context"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering"
)

// Rejection is what a run says as it exits for a failed trial.
const Rejection = "this version of the job has failed on the VIP and has never served, so this copy fails too, and with it the deployment"

// trialLimit covers the 30 s that a new program has to pass its first check.
const trialLimit = 45 * time.Second

// trials is what AwaitTrial needs from the loop.
type trials struct {
	states  []steering.State
	watcher *share.Watcher
}

// AwaitTrial blocks while another host is trying the version of the job that an allocation
// runs. It calls onWait once if it has to wait.
func (c *Controller) AwaitTrial(ctx context.Context, s share.Session, onWait func()) {
	ctx, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	for {
		t, changed := c.trials.Get()
		if t == nil || t.watcher == nil || !slices.ContainsFunc(t.states, func(state steering.State) bool {
			return state.AwaitsTrial(groupPrefix(&s), t.watcher.Versions[s.Allocation].Index)
		}) {
			return
		}
		onWait()
		onWait = func() {}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}
