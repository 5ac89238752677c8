package holderkey

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	renewEvery = SessionTTL / 2
	// nameWait is how long Nomad gets to name the node before the host's name is used.
	nameWait = time.Second
)

// Identity is the node that the keys name.
type Identity struct{ ID, Name string }

// Publisher is the loop that keeps this node's keys in Consul right.
type Publisher struct {
	Consul   *Store
	Readings *latest.Value[vip.Reading]
	Identity *latest.Value[Identity]
	Health   remote.Health
	Log      hclog.Logger
	DryRun   bool
	// ByFlags stands in for Identity until Nomad has named the node.
	ByFlags    Identity
	AwaitsName bool
	// OnRecords is told of the keys after each pass that has read them, and OnGain of
	// the time from a VIP's arrival to its key.
	OnRecords func(*vip.Reading, map[string]Record)
	OnGain    func(time.Duration)

	records *remote.Feed[map[string]Record]

	session string
	renewed time.Time
	// adopted is the node's name, once the keys that an earlier watcher left under it
	// have been taken over or deleted.
	adopted string
	// written has, by VIP, the time of the last arrival that was written to Consul.
	written map[string]time.Time
	// swept has, by VIP, the time of the last departure after which no key named this node.
	swept map[string]time.Time
	// newest has, by VIP, the index of the holder key as last read.
	newest map[string]uint64
	// handovers has the handover sessions that this watcher ends once they lock no key.
	handovers map[string]bool
	// logged is the changes that a dry run reported in its last pass.
	logged map[string]bool
}

// update is the changes to one VIP's keys, which go in one transaction.
type update struct {
	state   vip.State
	changes []Change
}

// Run hands its keys over when ctx ends, and returns within handoverTimeout.
func (p *Publisher) Run(ctx context.Context) {
	if p.AwaitsName {
		named, cancel := context.WithTimeout(ctx, nameWait)
		_, _ = p.Identity.Wait(named) // the name by the flags does for now
		cancel()
	}
	wake := make(chan struct{}, 1)
	p.records, p.written = remote.NewFeed(p.Health, wake, "read keys", p.Consul.Records), map[string]time.Time{}
	p.swept, p.newest = map[string]time.Time{}, map[string]uint64{}
	p.handovers = map[string]bool{}
	p.records.Start(ctx)
	defer p.stop(ctx)
	report := p.Health.Reporter("write keys")
	for retry := time.Duration(0); ; {
		p.Health.Beat("publish")
		reading, changed := p.Readings.Get()
		self, renamed := p.Identity.Get()
		records := p.records.Value()
		err := p.reconcile(ctx, reading, *cmp.Or(self, &p.ByFlags), records)
		next, woken := time.Until(p.renewed.Add(renewEvery)), wake
		if err == nil {
			// Without the keys, the write that failed has not been tried again.
			if records != nil {
				retry = 0
				report(nil)
			}
		} else {
			if !errors.Is(err, ErrConflict) && !errors.Is(err, ErrSessionLost) && ctx.Err() == nil {
				report(err)
			}
			if errors.Is(err, ErrSessionLost) {
				p.Log.Warn("consul session ended; making a new one")
				p.session = ""
			}
			// A first failure is most often a lost race, so it is retried as soon
			// as the keys have been read again.
			if retry > 0 {
				woken = nil
			}
			retry = remote.Retry(retry)
			next = retry
			p.records.Restart(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-renamed:
		case <-woken:
		case <-time.After(next):
		}
	}
}

func (p *Publisher) reconcile(ctx context.Context, reading *vip.Reading, self Identity, records *map[string]Record) error {
	if err := p.keepSession(ctx, self); err != nil || reading == nil {
		return err
	}
	updates := p.plan(reading, self, records)
	if p.DryRun {
		p.logDryRun(updates)
		updates = nil
	}
	// A lost race holds up only its own transaction.
	var conflict error
	for batch := range slices.Chunk(updates, MaxChanges/maxChangesPerVIP) {
		// The call before may have taken seconds. If a VIP has moved since, the next pass plans anew.
		if current, _ := p.Readings.Get(); current != reading {
			p.records.Restart(ctx)
			return conflict
		}
		if err := p.apply(ctx, batch); errors.Is(err, ErrConflict) {
			conflict = err
		} else if err != nil {
			return err
		}
	}
	if conflict != nil {
		return conflict
	}
	if len(updates) > 0 {
		p.records.Restart(ctx) // the next decision must see these writes
	}
	if records != nil {
		if !reading.Partial {
			p.adopted = self.Name
		}
		clear(p.swept)
		for _, s := range reading.States {
			p.swept[s.Name] = s.Since
			p.newest[s.Name] = cmp.Or((*records)[s.Name].Holder.Index, p.newest[s.Name])
		}
		p.OnRecords(reading, *records)
		p.endHandovers(ctx, *records)
	}
	return nil
}

func (p *Publisher) keepSession(ctx context.Context, self Identity) (err error) {
	now := time.Now()
	switch {
	case p.session != "" && now.Sub(p.renewed) < renewEvery:
		return nil
	case p.DryRun:
		p.session = "dry run"
	case p.session == "":
		p.session, err = p.Consul.newSession(ctx, self.Name, false)
	default:
		err = p.Consul.Renew(ctx, p.session)
	}
	if err == nil {
		p.renewed = now
	}
	return err
}

// maxChangesPerVIP is a holder key and a claim.
const maxChangesPerVIP = 2

// plan returns what to change. Without records it returns only the gains, which
// need no read and so reach Consul in one round trip.
func (p *Publisher) plan(reading *vip.Reading, self Identity, records *map[string]Record) []update {
	var known map[string]Record
	if records != nil {
		known = *records
	}
	states := map[string]vip.State{}
	for name := range known {
		if !reading.Partial {
			states[name] = vip.State{VIP: vip.VIP{Name: name}} // not watched, so not held
		}
	}
	for _, s := range reading.States {
		states[s.Name] = s
	}
	maps.DeleteFunc(p.written, func(name string, _ time.Time) bool { return !states[name].Held() })

	var updates []update
	for _, name := range slices.Sorted(maps.Keys(states)) {
		s := states[name]
		gained := s.Gained && !p.written[name].Equal(s.Since)
		if records == nil && !gained {
			continue
		}
		holder := known[name].Holder
		if holder.HandedOver && holder.Session != "" && !p.DryRun && (s.Held() || holder.Node == self.Name) {
			p.handovers[holder.Session] = true // this pass takes or deletes the key
		}
		// Only a restored snapshot makes a key older. What it says is then out of date.
		restored := holder.Index != 0 && holder.Index < p.newest[name] && holder.Session != p.session
		// The holder may have mended its key before this watcher could see that, but not this node's old claim.
		claim := known[name].Claims[self.Name]
		restored = restored || !s.Held() && claim.Index != 0 && claim.Index < p.newest[name]
		// Another watcher on this host, such as one that was run by hand, may have taken the keys over.
		justLost := !s.Held() && !p.swept[name].Equal(s.Since)
		stake := Stake{
			Node: self.Name, Session: p.session, Held: s.Held(),
			Gained: gained || restored, Adopting: p.adopted != self.Name || justLost || restored,
		}
		for changes := range slices.Chunk(p.changes(s, self, stake, known[name]), maxChangesPerVIP) {
			updates = append(updates, update{s, changes})
		}
	}
	return updates
}

func (p *Publisher) changes(s vip.State, self Identity, stake Stake, record Record) []Change {
	var changes []Change
	consider := func(key, value string, current Key) {
		stake.Value = value
		if reason := Publish(stake, current); reason.Changes() {
			changes = append(changes, Change{Key: key, Value: value, Reason: reason, Index: current.Index})
		}
	}
	consider(p.Consul.HolderKey(s.Name), self.Name, record.Holder)

	claim := Claim{Node: self.Name, NodeID: self.ID, Addresses: s.Addresses, Interface: s.Link, Since: s.Since}
	if old, err := DecodeClaim(record.Claims[self.Name].Value); err == nil && !s.Gained && !old.Since.IsZero() {
		claim.Since = old.Since // the VIP was here before this watcher was
	}
	consider(p.Consul.ClaimKey(s.Name, self.Name), claim.Encode(), record.Claims[self.Name])

	// A claim of this session's under another name is from before Nomad named the node.
	stake.Held, stake.Replaces = false, s.Held()
	for node, key := range record.Claims {
		if node != self.Name {
			consider(p.Consul.ClaimKey(s.Name, node), "", key)
		}
	}
	return changes
}

func (p *Publisher) apply(ctx context.Context, batch []update) error {
	var changes []Change
	for _, u := range batch {
		changes = append(changes, u.changes...)
	}
	if err := p.write(ctx, p.session, changes); err != nil {
		return err
	}
	for _, u := range batch {
		if s := u.state; u.changes[0].Reason == KeyGained && s.Gained && !p.written[s.Name].Equal(s.Since) {
			p.written[s.Name] = s.Since
			p.OnGain(time.Since(s.Since))
		}
	}
	return nil
}

// write makes up to MaxChanges changes, and logs them.
func (p *Publisher) write(ctx context.Context, session string, changes []Change) error {
	if err := p.Consul.Apply(ctx, session, changes); err != nil {
		return err
	}
	for _, c := range changes {
		p.Log.Info("key changed", "key", hclog.Quote(c.Key), "reason", string(c.Reason))
	}
	return nil
}

// logDryRun reports each change once, though nothing makes it and so every pass finds it again.
func (p *Publisher) logDryRun(updates []update) {
	found := map[string]bool{}
	for _, u := range updates {
		for _, c := range u.changes {
			id := c.Key + " " + string(c.Reason)
			if found[id] = true; !p.logged[id] {
				p.Log.Info("dry run: would change key", "key", hclog.Quote(c.Key), "reason", string(c.Reason))
			}
		}
	}
	p.logged = found
}
