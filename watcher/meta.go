package watcher

import (
	"context"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// metaWriter is the loop that keeps the vip.* keys in the node's dynamic meta
// right. That meta outlasts the watcher, so each pass compares with what the node has.
type metaWriter struct {
	nomad    *nomad.Client
	readings *latest.Value[vip.Reading]
	health   *health
	log      hclog.Logger
	dryRun   bool

	// logged is the changes that a dry run has last reported.
	logged map[string]*string
}

func (w *metaWriter) run(ctx context.Context) {
	report := w.health.reporter(targetNomad, "write node meta")
	for retry := time.Duration(0); ; {
		w.health.beat("meta")
		reading, changed := w.readings.Get()
		next := remote.Heartbeat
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

func (w *metaWriter) correctMeta(ctx context.Context, reading *vip.Reading) error {
	current, err := w.nomad.Meta(ctx)
	if err != nil {
		return err
	}
	changes := metaChanges(current, reading)
	if w.dryRun && len(changes) > 0 && !reflect.DeepEqual(changes, w.logged) {
		w.log.Info("dry run: would change node meta", "keys", len(changes))
	}
	if w.logged = changes; w.dryRun || len(changes) == 0 {
		return nil
	}
	if err := w.nomad.SetMeta(ctx, changes); err != nil {
		return err
	}
	w.log.Info("node meta changed", "keys", len(changes))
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
