package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// These cancel a restart: the Nomad client knows better than the servers.
var (
	errStarted = errors.New("the tasks have started")
	errStopped = errors.New("the tasks have stopped")
)

type outcome struct {
	decision.Decision
	err error
}

// act is the only place where the watcher stops or restarts anything.
func act(ctx context.Context, nomad *nomad.Client, d decision.Decision) error {
	if d.Action != decision.Restart {
		return nomad.Stop(ctx, d.Allocation)
	}
	if err := verify(ctx, nomad, d); err != nil {
		return err
	}
	return nomad.Restart(ctx, d.Allocation)
}

// verify asks the Nomad client whether the servers' task states are current,
// and cancels the restart if all of them are stale.
func verify(ctx context.Context, nomad *nomad.Client, d decision.Decision) (stale error) {
	for _, task := range d.TasksToVerify {
		runs, err := taskRuns(ctx, nomad, d.Allocation, task)
		switch {
		case err != nil:
			return err
		case runs == (d.Allocation.Tasks[task].State == "running"):
			return nil
		case runs:
			stale = errStarted
		default:
			stale = errStopped
		}
	}
	if len(d.UnlessRunning) == 0 {
		return stale
	}
	for _, task := range d.UnlessRunning {
		if runs, err := taskRuns(ctx, nomad, d.Allocation, task); runs || err != nil {
			return cmp.Or(err, errStarted)
		}
	}
	return nil
}

func taskRuns(ctx context.Context, nomad *nomad.Client, a model.Allocation, task string) (bool, error) {
	runs, err := nomad.Runs(ctx, a, task)
	if err != nil {
		return false, fmt.Errorf("asking whether task %q runs: %w", task, err)
	}
	return runs, nil
}

// finish records how an action has ended, and reports whether the next pass is due.
func (f *Follower) finish(o outcome) (due bool) {
	result := decision.Done
	switch {
	case o.err == nil:
		f.OnAction(o.Decision)
		f.about(o.Allocation).Info("allocation acted on", "action", string(o.Action), "reason", string(o.Reason))
	case errors.Is(o.err, errStarted):
		// The question made a task event, so wait for the servers to show it as after a restart.
	case errors.Is(o.err, errStopped), errors.Is(o.err, context.Canceled):
		result = decision.Failed // a task may yet start, so ask again soon
	case errors.Is(o.err, nomad.ErrEnded):
		result = decision.Refused
	default:
		f.noteFailure(o.Decision, o.err)
		return f.state.Ended(o.Allocation.ID, decision.Failed, time.Now())
	}
	f.clearFailure(o.Allocation.ID)
	return f.state.Ended(o.Allocation.ID, result, time.Now())
}

// noteFailure logs an allocation's error unless it repeats the last.
func (f *Follower) noteFailure(d decision.Decision, err error) {
	id := d.Allocation.ID
	if f.failing[id] != err.Error() {
		f.about(d.Allocation).Error("cannot act on allocation; retrying", "action", string(d.Action), "error", hclog.Quote(err.Error()))
	}
	f.failing[id] = err.Error()
	f.Health.Record("act on "+id, fmt.Errorf("%s of allocation %s: %w", d.Action, id, err))
}

func (f *Follower) clearFailure(id string) {
	delete(f.failing, id)
	f.Health.Reporter("act on " + id)(nil)
}

// forgetFailures clears the errors of actions that will not be tried again.
func (f *Follower) forgetFailures(verdicts []decision.Decision) {
	for id := range f.failing {
		if !slices.ContainsFunc(verdicts, func(d decision.Decision) bool { return d.Allocation.ID == id && d.Acting() }) {
			f.clearFailure(id)
		}
	}
}
