package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

func isBehind(l hostreport.Leased) bool { return l.LeaseState == hostreport.LeaseBehind }

// Force is To for a node whose copies may not be in step. It returns once they hold their leases.
func (m Mover) Force(ctx context.Context, node string) (result string, err error) {
	target, hosts, err := m.find(ctx, node)
	behind := slices.DeleteFunc(slices.Clone(target.leases), func(l hostreport.Leased) bool { return !isBehind(l) })
	if err != nil || len(behind) == 0 || !target.Ready {
		return m.To(ctx, node)
	}
	if err := checkNotPaused(hosts, target); err != nil && !target.holds {
		return "", err
	}
	var longest time.Duration
	for _, l := range behind {
		defer func() {
			// Left standing, it could promote the copy when nobody expects it. Taking the lease ends it too.
			if _, failed := m.Cluster.ForceLease(context.WithoutCancel(ctx), l.Namespace, l.Lease, ""); failed != nil && err != nil && !remote.IsDenied(err) {
				err = fmt.Errorf("%s may still be promoted, since -force could not be withdrawn: %w", target.Name, failed)
			}
		}()
		duration, err := m.Cluster.ForceLease(ctx, l.Namespace, l.Lease, l.ID)
		if err != nil {
			return "", err
		}
		longest = max(longest, duration)
	}
	result = fmt.Sprintf("%s is on %s", m.VIP, target.Name)
	if !target.holds {
		err = m.awaitNode(ctx, target, timeout, func(h host) bool {
			return every(h.leases, func(l hostreport.Leased) bool { return l.Reason == verdict.Ready || l.Serves() })
		})
		if err == nil {
			result, err = m.To(ctx, node)
		}
	}
	if err == nil {
		err = m.awaitNode(ctx, target, timeout+longest, func(h host) bool {
			return every(h.leases, func(l hostreport.Leased) bool { return l.LeaseState == hostreport.LeaseHeld && l.Serves() })
		})
	}
	return result + "; its copy of " + behind[0].Job + " is the primary, though it was not in step", err
}

func (m Mover) awaitNode(ctx context.Context, target host, limit time.Duration, done func(host) bool) error {
	for giveUp := time.Now().Add(limit); ; {
		h, _, err := m.find(ctx, target.ID)
		switch {
		case err == nil && len(h.leases) > 0 && done(h):
			return nil
		case time.Now().After(giveUp):
			return cmp.Or[error](err, Refusal(fmt.Sprintf("%s has not been promoted within %s, so -force is withdrawn; see `nomad-vip status`", target.Name, limit)))
		case !remote.Pause(ctx, poll):
			return errors.New("interrupted: `nomad-vip status` shows the result")
		}
	}
}
