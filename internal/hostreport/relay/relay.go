// Package relay is the watcher's part in the host's report. It tells the plugin the
// watcher's verdicts, and copies the plugin's report to a Nomad variable.
package relay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// gather is how long new verdicts wait, so that those of one move make one report and
// the work on it does not slow down the program that is starting.
const gather = 50 * time.Millisecond

// Relay is two loops, which fail apart from each other.
type Relay struct {
	Nomad *nomad.Client
	// Namespace is the watcher's own.
	Namespace string
	Views     *latest.Value[share.View]
	Tell      func(func(*share.Message))
	Snapshots *latest.Value[follow.Snapshot]
	Verdicts  *latest.Value[[]decision.Decision]
	Health    remote.Health
	Log       hclog.Logger

	// lacksRule is the rule for want of which the last write was refused, if it was.
	lacksRule latest.Value[string]
}

// TellVerdicts keeps the plugin told until ctx ends.
func (r *Relay) TellVerdicts(ctx context.Context) {
	for {
		verdicts, judged := r.Verdicts.Get()
		rule, refused := r.lacksRule.Get()
		pause := gather
		if snapshot, _ := r.Snapshots.Get(); verdicts != nil && snapshot != nil {
			w := describe(snapshot.Allocations, *verdicts)
			w.LacksRule = *cmp.Or(rule, new(""))
			r.Tell(func(m *share.Message) { m.Watcher = w })
			pause += time.Duration(len(w.Allocations)) * 2 * time.Millisecond // each message has them all
		}
		select {
		case <-ctx.Done():
		case <-judged:
		case <-refused:
		}
		if !remote.Pause(ctx, pause) {
			return
		}
	}
}

// describe tells of the live allocations. One without a verdict is there for its version.
func describe(all []model.Allocation, verdicts []decision.Decision) *share.Watcher {
	byID := map[string]decision.Decision{}
	for _, d := range verdicts {
		byID[d.Allocation.ID] = d
	}
	w := &share.Watcher{Versions: map[string]share.Version{}}
	for _, a := range all {
		g, d := a.Group, byID[a.ID]
		if !a.Live {
			continue
		}
		w.Allocations = append(w.Allocations, hostreport.Allocation{
			ID: a.ID, Namespace: g.Job.Namespace, Job: g.Job.Name, Group: g.Name, Version: &g.Revision.Version, Reason: d.Reason, Detail: d.Detail,
		})
		if g.Shares() {
			w.Versions[a.ID] = share.Version{Index: a.JobIndex, Deploying: a.Deploying}
		}
		w.Followed = append(w.Followed, followed(g)...)
	}
	w.Followed = slices.Compact(slices.Sorted(slices.Values(w.Followed)))
	slices.SortFunc(w.Allocations, func(a, b hostreport.Allocation) int { return cmp.Compare(a.ID, b.ID) })
	return w
}

// followed returns the VIPs whose move would stop a group. "" is any VIP.
func followed(g model.Group) (names []string) {
	for _, t := range g.Tasks {
		if name := cmp.Or(t.WaitFor, t.ExitWithout); name != "" {
			names = append(names, vip.CleanName(name))
		}
	}
	if g.Mode() == model.FollowOff {
		return names
	}
	for _, d := range g.Devices {
		names = append(names, d.Name)
	}
	for _, c := range g.Constraints {
		if placement.MovesWithVIP(c) {
			name, _ := attribute.SplitKey(c.HeldKey())
			names = append(names, name)
		}
	}
	return names
}

// WriteVariable keeps the node's variable right until ctx ends. It also looks at it once in
// each heartbeat, in case it has been changed by hand or the ACL rule has been added.
func (r *Relay) WriteVariable(ctx context.Context, nodeID string) {
	var written string
	var retry time.Duration
	var again <-chan time.Time
	silent, silence := false, time.NewTimer(2*share.KeepAlive)
	defer silence.Stop()
	report := r.Health.Reporter("write the report")
	for swept := false; ; {
		r.Health.Beat("report")
		view, changed := r.Views.Get()
		text := string(cmp.Or(view, &share.View{}).Report)
		if silent {
			text = hostreport.Silenced(text)
		}
		if text != "" && text != written {
			written, again = text, time.After(remote.Heartbeat)
			err := r.Nomad.PutReport(ctx, r.Namespace, nodeID, written)
			if err == nil && !swept {
				err = r.Nomad.DeleteOrphanedReports(ctx, r.Namespace)
				swept = err == nil
			}
			err = r.noteRefusal(err)
			if report(err); err == nil {
				retry = 0
			} else {
				retry = remote.Retry(retry)
				again = time.After(retry)
			}
		} else if again == nil {
			again = time.After(remote.Heartbeat)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			silent = false
			silence.Reset(2 * share.KeepAlive)
		case <-silence.C:
			silent = true
		case <-again:
			written, again = "", nil
		}
	}
}

// noteRefusal returns nil for a missing rule. That is no failure, since the attribute still carries the report.
func (r *Relay) noteRefusal(err error) error {
	var rule string
	if denied := (*remote.Denied)(nil); errors.As(err, &denied) && denied.Rule != "" {
		rule = denied.Rule
	} else if err != nil {
		return err
	}
	if last, _ := r.lacksRule.Get(); *cmp.Or(last, new("")) != rule {
		if r.lacksRule.Set(rule); rule != "" {
			r.Log.Warn("this host's report will be 5 to 10 s late until the watcher's policy has this rule", "rule", hclog.Quote(rule))
		}
	}
	return nil
}
