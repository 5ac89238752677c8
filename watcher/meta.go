package watcher

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// writeMeta keeps the vip.* keys in the node's dynamic meta right. That meta
// outlasts the watcher, so each pass compares with what the node has.
func (w *watcher) writeMeta(ctx context.Context) {
	report := w.health.reporter(targetNomad, "write node meta")
	for retry := time.Duration(0); ; {
		w.health.beat("meta")
		reading, changed := w.readings.Get()
		next := heartbeat
		if reading != nil {
			err := w.correctMeta(ctx, reading)
			if report(err); err == nil {
				retry = 0
			} else {
				retry = remote.Retry(retry)
				next = retry
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(next):
		}
	}
}

func (w *watcher) correctMeta(ctx context.Context, reading *vip.Reading) error {
	current, err := w.Nomad.Meta(ctx)
	if err != nil {
		return err
	}
	changes := metaChanges(current, reading)
	switch {
	case len(changes) == 0:
		return nil
	case w.DryRun:
		w.Log.Debug("dry run: would change node meta", "keys", len(changes))
		return nil
	}
	if err := w.Nomad.SetMeta(ctx, changes); err != nil {
		return err
	}
	w.Log.Info("node meta changed", "keys", len(changes))
	return nil
}

// metaChanges returns the keys to set, and nil for those to delete.
func metaChanges(current map[string]*string, reading *vip.Reading) map[string]*string {
	wanted := attribute.Of(reading)
	maps.DeleteFunc(wanted, func(key, _ string) bool { return strings.HasPrefix(key, attribute.OfThisNode) })
	if reading.Partial && len(reading.HeldNames()) == 0 {
		delete(wanted, attribute.AnyHeld) // a VIP that is not known may be held
	}
	changes := map[string]*string{}
	for key, value := range wanted {
		if now := current[key]; now == nil || *now != value {
			changes[key] = &value
		}
	}
	for key, value := range current {
		if _, ok := wanted[key]; !ok && value != nil && attribute.IsKey(key) && !reading.Partial {
			changes[key] = nil
		}
	}
	return changes
}
