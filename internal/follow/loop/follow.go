// Package loop has the watcher's loops that make jobs follow. They read Nomad,
// ask package follow what to do, and make the calls.
package loop

import (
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
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Follower is the loop that stops and restarts this node's allocations.
// follow.Follower says what to do, and this makes the calls.
type Follower struct {
	Nomad     *nomad.Client
	Readings  *latest.Value[vip.Reading]
	Snapshots *latest.Value[follow.Snapshot]
	Health    remote.Health
	Log       hclog.Logger
	DryRun    bool
	// Verdicts is set in each pass, to one decision for each allocation that uses a VIP.
	Verdicts *latest.Value[[]decision.Decision]
	// OnAction is told of each action that Nomad has accepted, and OnSkip of each new
	// reason to leave an allocation out of place.
	OnAction, OnSkip func(decision.Decision)

	state    follow.Follower
	outcomes chan outcome
	// failing has, by allocation, the error of the last action if it failed.
	failing map[string]string
}

// Run returns when ctx ends.
func (f *Follower) Run(ctx context.Context) {
	f.state.DryRun = f.DryRun
	f.outcomes, f.failing = make(chan outcome, follow.MaxInFlight), map[string]string{}
	cluster := newClusterReader(f.Nomad, f.Health)
	for ctx.Err() == nil {
		f.Health.Beat("follow")
		reading, changed := f.Readings.Get()
		snapshot, reread := f.Snapshots.Get()
		next := remote.Heartbeat
		if reading != nil && snapshot != nil {
			step := f.state.Step(time.Now(), reading, *snapshot, cluster.value())
			for _, d := range step.Begin {
				go func() { f.outcomes <- outcome{d, act(ctx, f.Nomad, d)} }()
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

// record logs a step and publishes its verdicts.
func (f *Follower) record(step follow.Step) {
	for _, d := range step.Changed {
		f.logVerdict(d)
	}
	f.forgetFailures(step.Verdicts)
	f.Verdicts.Set(step.Verdicts)
}

func (f *Follower) logVerdict(d decision.Decision) {
	log := f.about(d.Allocation).With("reason", string(d.Reason))
	if d.Detail != "" {
		log = log.With("cause", hclog.Quote(d.Detail))
	}
	switch progress := d.Reason.Progress(); {
	case d.Action != decision.Leave && f.DryRun:
		log.Info("dry run: would act on allocation", "action", string(d.Action))
	case d.Action != decision.Leave:
		// finish logs it.
	case progress == verdict.Stuck:
		log.Warn("allocation is stuck")
	case d.Reason == verdict.Stopping, d.Reason == verdict.Restarting:
		log.Debug("allocation state changed")
	default:
		log.Info("allocation state changed")
	}
	if d.Action == decision.Leave && (d.Reason.Progress() != verdict.Settled || d.Reason == verdict.FollowOff) {
		f.OnSkip(d)
	}
}

func (f *Follower) about(a model.Allocation) hclog.Logger {
	return f.Log.With("namespace", a.Group.Job.Namespace, "job", hclog.Quote(a.Group.Job.Name), "allocation", a.ID)
}
