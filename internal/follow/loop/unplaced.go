package loop

import (
	"cmp"
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// unplacedPoll is how often a group that runs nowhere is asked about.
const unplacedPoll = 5 * time.Second

// UnplacedTracker is the loop that reports a group that has left this
// node and has not been placed on another. No other watcher could report it, since
// each sees only its own node's allocations.
type UnplacedTracker struct {
	Nomad     *nomad.Client
	Snapshots *latest.Value[follow.Snapshot]
	Health    remote.Health
	Log       hclog.Logger
	// Verdicts is set to one decision for each such group. Its allocation has only the group.
	Verdicts *latest.Value[[]decision.Decision]

	// seen has the allocations that were the last of their groups here at the last pass.
	seen map[string]bool
	// pending has those groups until they are known to run elsewhere. It
	// outlasts Nomad's garbage collection of the allocation.
	pending map[model.GroupID]*departure
}

type departure struct {
	group    model.Group
	asked    time.Time
	unplaced bool
	cause    string // the scheduler's, once it has recorded one
	err      error  // of the last question
}

// Run returns when ctx ends.
func (u *UnplacedTracker) Run(ctx context.Context) {
	u.pending = map[model.GroupID]*departure{}
	for {
		snapshot, changed := u.Snapshots.Get()
		if snapshot != nil {
			u.noteDepartures(snapshot.Allocations)
			u.Health.Reporter("look for replacements")(u.ask(ctx))
		}
		var poll <-chan time.Time
		if len(u.pending) > 0 {
			poll = time.After(unplacedPoll)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-poll:
		}
	}
}

func (u *UnplacedTracker) noteDepartures(allocations []model.Allocation) {
	seen := map[string]bool{}
	for _, a := range follow.Departed(allocations) {
		if seen[a.ID] = true; !u.seen[a.ID] {
			u.pending[a.Group.ID()] = &departure{group: a.Group}
		}
	}
	u.seen = seen
}

// ask brings the pending groups up to date. After an error the last answer stands.
func (u *UnplacedTracker) ask(ctx context.Context) (trouble error) {
	var verdicts []decision.Decision
	for id, d := range u.pending {
		if trouble == nil && time.Since(d.asked) >= unplacedPoll {
			d.asked = time.Now()
			unplaced, cause, err := u.Nomad.Unplaced(ctx, d.group)
			switch {
			case err != nil:
				trouble = err
			case !unplaced:
				delete(u.pending, id)
				continue
			case !d.unplaced || cause != "" && cause != d.cause:
				d.unplaced, d.cause = true, cause
				u.Log.Warn("group has left this node and has not been placed on another", "namespace", d.group.Job.Namespace,
					"job", hclog.Quote(d.group.Job.Name), "group", hclog.Quote(d.group.Name), "reason", string(verdict.Unplaced), "cause", hclog.Quote(cause))
			}
			d.err = err
		}
		if d.unplaced {
			verdicts = append(verdicts, decision.Decision{Allocation: model.Allocation{Group: d.group}, Reason: verdict.Unplaced, Detail: d.cause})
		}
	}
	u.Verdicts.Set(verdicts)
	for _, d := range u.pending {
		trouble = cmp.Or(trouble, d.err)
	}
	return trouble
}
