package holderkey

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// handoverTimeout must be less than the kill_timeout of the watcher's job.
const handoverTimeout = 2 * time.Second

// stop leaves the keys to the next watcher on this host, which may be slow to start.
//
// The holder keys move to a session that lasts longer. The claims stay with the short
// one: should the VIP move, a claim that lasted would look like a split brain. Both are
// marked, so that whichever watcher next has the VIP replaces them at once.
func (p *Publisher) stop(ctx context.Context) {
	reading, _ := p.Readings.Get()
	if p.DryRun || p.session == "" || reading == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTimeout)
	defer cancel()
	if err := p.handOver(ctx, reading); err != nil {
		p.Log.Warn("cannot hand the keys over; they expire with the session", "error", hclog.Quote(err.Error()))
	}
}

// handOver reads and writes until this watcher's session has no key left to change.
func (p *Publisher) handOver(ctx context.Context, reading *vip.Reading) error {
	self, _ := p.Identity.Get()
	node := cmp.Or(self, &p.ByFlags).Name
	for session := ""; ; {
		records, _, err := p.Consul.Records(ctx, remote.Block{})
		if err != nil {
			return err
		}
		holders, others := p.planHandover(reading, node, records)
		if len(holders)+len(others) == 0 {
			p.endHandovers(ctx, records) // a successor may have been quicker
			return nil
		}
		if len(holders) > 0 && session == "" {
			if session, err = p.Consul.newSession(ctx, node, true); err != nil {
				return err
			}
			p.handovers[session] = true
		}
		if err := cmp.Or(p.writeEach(ctx, session, holders), p.writeEach(ctx, p.session, others)); err != nil {
			return err
		}
	}
}

// planHandover returns the holder keys to move to the handover session, and the other changes.
func (p *Publisher) planHandover(reading *vip.Reading, node string, records map[string]Record) (holders, others []Change) {
	held := reading.HeldNames()
	for name, record := range records {
		stake := Stake{Session: p.session, Held: slices.Contains(held, name)}
		holder := Change{Key: p.Consul.HolderKey(name), Value: node, Reason: HandOver(stake, record.Holder), Index: record.Holder.Index}
		if holder.Reason == KeyHandedOver {
			holders = append(holders, holder)
		} else if holder.Reason.Changes() {
			others = append(others, holder)
		}
		for claimant, claim := range record.Claims {
			if reason := HandOver(stake, claim); reason.Changes() {
				others = append(others, Change{Key: p.Consul.ClaimKey(name, claimant), Value: claim.Value, Reason: reason, Index: claim.Index})
			}
		}
	}
	return holders, others
}

// writeEach takes any number of changes. A lost race is no error, since the next read shows it.
func (p *Publisher) writeEach(ctx context.Context, session string, changes []Change) error {
	for batch := range slices.Chunk(changes, MaxChanges) {
		if err := p.write(ctx, session, batch); err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return nil
}

// endHandovers ends the handover sessions that lock no key any more. It tries once, since they expire anyway.
func (p *Publisher) endHandovers(ctx context.Context, records map[string]Record) {
	for session := range p.handovers {
		if !slices.ContainsFunc(slices.Collect(maps.Values(records)), func(r Record) bool { return r.Holder.Session == session }) {
			delete(p.handovers, session)
			if err := p.Consul.endSession(ctx, session); err != nil {
				p.Log.Debug("cannot end a handover session", "error", hclog.Quote(err.Error()))
			}
		}
	}
}
