package watcher

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// follower is the loop that stops and restarts this node's allocations.
// decide.Follower says what to do, and this makes the calls.
type follower struct {
	nomad     *nomad.Client
	readings  *latest.Value[vip.Reading]
	snapshots *latest.Value[follow.Snapshot]
	health    *health
	metrics   *metrics
	log       hclog.Logger

	state    follow.Follower
	outcomes chan outcome
	// failing has, by allocation, the error of the last action if it failed.
	failing map[string]string
}

func (f *follower) run(ctx context.Context) {
	f.outcomes, f.failing = make(chan outcome, follow.MaxInFlight), map[string]string{}
	cluster := newClusterReader(f.nomad, f.health)
	for ctx.Err() == nil {
		f.health.beat("follow")
		reading, changed := f.readings.Get()
		snapshot, reread := f.snapshots.Get()
		next := heartbeat
		if reading != nil && snapshot != nil {
			step := f.state.Step(time.Now(), reading, *snapshot, cluster.value())
			for _, d := range step.Begin {
				go func() { f.outcomes <- outcome{d, act(ctx, f.nomad, d)} }()
			}
			cluster.follow(ctx, snapshot.Node.ID, step)
			f.record(step)
			if !step.Again.IsZero() {
				next = min(next, time.Until(step.Again))
			}
		}
		timer := time.After(next)
		for due := false; !due; {
			due = true
			select {
			case <-ctx.Done():
			case <-changed:
			case <-reread:
			case <-cluster.changed:
			case <-timer:
			case o := <-f.outcomes:
				due = f.finish(o)
			}
		}
	}
}

// record writes a step to the log and the metrics.
func (f *follower) record(step follow.Step) {
	for _, d := range step.Changed {
		f.logVerdict(d)
	}
	f.forgetFailures(step.Verdicts)
	f.metrics.setPlan(step.Verdicts)
}

func (f *follower) logVerdict(d follow.Decision) {
	log := f.about(d.Allocation).With("reason", string(d.Reason))
	if d.Detail != "" {
		log = log.With("cause", hclog.Quote(d.Detail))
	}
	switch progress := d.Reason.Progress(); {
	case d.Action != follow.Leave && f.state.DryRun:
		log.Info("dry run: would act on allocation", "action", string(d.Action))
	case d.Action != follow.Leave:
		// finish logs it.
	case progress == verdict.Stuck:
		log.Warn("allocation is stuck")
	case d.Reason == verdict.Stopping, d.Reason == verdict.Restarting:
		log.Debug("allocation state changed")
	default:
		log.Info("allocation state changed")
	}
	if d.Action == follow.Leave && (d.Reason.Progress() != verdict.Settled || d.Reason == verdict.FollowOff) {
		f.metrics.skips.WithLabelValues(string(d.Reason)).Inc()
	}
}

func (f *follower) about(a model.Allocation) hclog.Logger {
	return f.log.With("namespace", a.Group.Job.Namespace, "job", hclog.Quote(a.Group.Job.Name), "allocation", a.ID)
}
