package watcher

import (
	"context"
	"errors"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
)

// maxInFlight keeps a node full of allocations below the agent's limit of
// connections per client.
const maxInFlight = 32

// What a client can say against the servers' copy of its task states.
var (
	errStarted = errors.New("the tasks have started")
	errStopped = errors.New("the tasks have stopped")
)

type outcome struct {
	decide.Decision
	err error
}

func (f *follower) begin(ctx context.Context, d decide.Decision, now time.Time) {
	f.memory.Began(d, now)
	f.inFlight++
	go func() { f.outcomes <- outcome{d, f.act(ctx, d)} }()
}

// act is the only place where the watcher stops or restarts anything.
func (w *watcher) act(ctx context.Context, d decide.Decision) error {
	if d.Action != decide.Restart {
		return w.Nomad.Stop(ctx, d.Allocation)
	}
	if err := w.confirm(ctx, d); err != nil {
		return err
	}
	return w.Nomad.Restart(ctx, d.Allocation)
}

// confirm returns nil unless the client contradicts every witness.
func (w *watcher) confirm(ctx context.Context, d decide.Decision) (contradiction error) {
	for _, task := range d.Witnesses {
		runs, err := w.Nomad.Runs(ctx, d.Allocation, task)
		switch {
		case err != nil:
			return err
		case runs == (d.Allocation.Tasks[task].State == "running"):
			return nil
		case runs:
			contradiction = errStarted
		default:
			contradiction = errStopped
		}
	}
	return contradiction
}

func (f *follower) finish(o outcome) {
	f.inFlight--
	result, trouble := decide.Done, error(nil)
	switch {
	case o.err == nil:
		f.metrics.moves.WithLabelValues(string(o.Action), string(o.Reason)).Inc()
		f.about(o.Allocation).Info("allocation acted on", "action", string(o.Action), "reason", string(o.Reason))
	case errors.Is(o.err, errStarted):
		// Asking has made a task event, which is awaited like those of a restart.
	case errors.Is(o.err, errStopped):
		result = decide.Failed // one may yet start, so it is asked again soon
	case errors.Is(o.err, nomadapi.ErrEnded):
		result = decide.Refused
	default:
		result, trouble = decide.Failed, o.err
	}
	f.memory.Ended(o.Allocation.ID, result, time.Now())
	f.health.reporter(targetNomad, "act")(trouble)
}
