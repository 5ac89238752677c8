package move

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Pause stops steering for the VIP, and returns once every host that steers it has reported that.
func (m Mover) Pause(ctx context.Context) (string, error) {
	return fmt.Sprintf("steering of %s is paused until `nomad-vip resume %[1]s`; keepalived still fails over", m.VIP), m.setPaused(ctx, true)
}

// Resume undoes Pause.
func (m Mover) Resume(ctx context.Context) (string, error) {
	return fmt.Sprintf("steering of %s is not paused", m.VIP), m.setPaused(ctx, false)
}

func (m Mover) setPaused(ctx context.Context, paused bool) error {
	hosts, err := m.hosts(ctx)
	if err != nil {
		return err
	}
	steers := func(h host) bool { return h.Ready && h.Steering.Works() }
	if paused && !slices.ContainsFunc(hosts, steers) {
		return Refusal("no host that is up steers it, so there is nothing to pause")
	}
	if err := m.Cluster.SetPaused(ctx, m.Namespace, m.VIP, paused); err != nil {
		return err
	}
	lags := func(h host) bool { return steers(h) && h.Paused != paused }
	awaited := func(h host) bool { return lags(h) && h.Report.Advised } // one without a watcher will not hear
	overtaken := func(r request) bool { return r.Paused != paused }
	after, err := m.await(ctx, overtaken, func(now []host) bool { return !slices.ContainsFunc(now, awaited) })
	if late := namesOf(after, lags); late != nil && (err == nil || errors.Is(err, errTimedOut)) {
		return Refusal(fmt.Sprintf("the request stands, but %s has not heard of it: %s", vip.Abridge(late), vip.UnheardRequest))
	}
	return err
}
