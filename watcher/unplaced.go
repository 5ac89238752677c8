package watcher

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// unplacedPoll is how often a group that runs nowhere is asked about.
const unplacedPoll = 5 * time.Second

// unplacedTracker is the loop that keeps a series for a group that has left this
// node and runs on no other. No other watcher could report it, since each sees
// only its own node's allocations.
type unplacedTracker struct {
	nomad     *nomad.Client
	snapshots *latest.Value[follow.Snapshot]
	health    *health
	metrics   *metrics
	log       hclog.Logger

	// seen has the allocations that were the last of their groups here at the last pass.
	seen map[string]bool
	// pending has those whose group is not yet known to run elsewhere. It
	// outlasts Nomad's garbage collection of the allocation.
	pending map[string]*departure
}

type departure struct {
	group    model.Group
	asked    time.Time
	unplaced bool
	err      error // of the last question
}

func (u *unplacedTracker) run(ctx context.Context) {
	u.pending = map[string]*departure{}
	for {
		snapshot, changed := u.snapshots.Get()
		if snapshot != nil {
			u.noteDepartures(snapshot.Allocations)
			u.health.reporter(targetNomad, "look for replacements")(u.ask(ctx))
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

func (u *unplacedTracker) noteDepartures(allocations []model.Allocation) {
	seen := map[string]bool{}
	for _, a := range follow.Departed(allocations) {
		if seen[a.ID] = true; !u.seen[a.ID] {
			maps.DeleteFunc(u.pending, func(_ string, d *departure) bool { return d.group.Job == a.Group.Job && d.group.Name == a.Group.Name })
			u.pending[a.ID] = &departure{group: a.Group}
		}
	}
	u.seen = seen
}

// ask brings the pending groups up to date. After an error the last answer stands.
func (u *unplacedTracker) ask(ctx context.Context) (trouble error) {
	counts := map[allocationLabels]int{}
	for id, d := range u.pending {
		if trouble == nil && time.Since(d.asked) >= unplacedPoll {
			d.asked = time.Now()
			unplaced, err := u.nomad.Unplaced(ctx, d.group)
			switch {
			case err != nil:
				trouble = err
			case !unplaced:
				delete(u.pending, id)
				continue
			case !d.unplaced:
				d.unplaced = true
				u.log.Warn("group has left this node and runs on no other", "namespace", d.group.Job.Namespace,
					"job", hclog.Quote(d.group.Job.Name), "group", hclog.Quote(d.group.Name), "reason", string(verdict.Unplaced))
			}
			d.err = err
		}
		if d.unplaced {
			counts[allocationLabels{d.group.Job, verdict.Unplaced}]++
		}
	}
	u.metrics.unplaced.Store(&counts)
	for _, d := range u.pending {
		trouble = cmp.Or(trouble, d.err)
	}
	return trouble
}
