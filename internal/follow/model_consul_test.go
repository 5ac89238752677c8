package follow

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
)

const (
	renewEvery = 5 * time.Second
	// sessionLife is twice the TTL, which is when Consul acts on it.
	sessionLife = 20 * time.Second
)

var (
	errConflict    = errors.New("a key changed since it was read")
	errSessionLost = errors.New("the session has ended")
)

// keys is the keys of the one VIP: the holder key, then each host's claim.
type keys [1 + hostCount]holderkey.Key

const holderKey = 0

// change is one key's part of a transaction.
type change struct {
	key    int
	reason holderkey.KeyReason
	read   holderkey.Key
	value  string
}

// simConsul is the servers, and the judge of each write.
type simConsul struct {
	*timeline
	keys     keys
	index    uint64
	sessions map[string]*alarm
	agents   []*simAgent
	// writtenAt is the time of the last change to a key, editedAt of the last put by hand.
	writtenAt, editedAt time.Duration
	// disturbedUntil is how long the faults so far can delay a write.
	disturbedUntil time.Duration
	// defect breaks the publishers on purpose.
	defect func(*holderkey.Stake)
}

// simAgent is a host that publishes.
type simAgent struct {
	*host
	consul    *simConsul
	claim     int
	publisher *simPublisher
}

func newSimConsul(l *timeline, defect func(*holderkey.Stake)) (*simConsul, []*host) {
	c := &simConsul{timeline: l, sessions: map[string]*alarm{}, defect: defect}
	var hosts []*host
	for i := range hostCount {
		a := &simAgent{host: newHost(l, i), consul: c, claim: 1 + i}
		a.software = a
		hosts, c.agents = append(hosts, a.host), append(c.agents, a)
	}
	return c, hosts
}

func (a *simAgent) addressChanged() {}
func (a *simAgent) powerChanged()   {}
func (a *simAgent) linkChanged()    { a.publisher.keys.changed() }
func (a *simAgent) watcherStarted() { a.publisher = newSimPublisher(a) }
func (a *simAgent) readingChanged() { a.publisher.wake() }

func (c *simConsul) put(i int, k holderkey.Key) {
	if c.index++; k != (holderkey.Key{}) {
		k.Index = c.index
	}
	c.keys[i], c.writtenAt = k, c.elapsed
	c.log("key", strconv.Itoa(i), "=", k.Value, k.Session)
	for _, a := range c.agents {
		a.publisher.keys.changed()
	}
}

func (c *simConsul) createSession() string {
	c.index++
	id := "s" + strconv.FormatUint(c.index, 10)
	c.sessions[id] = &alarm{}
	c.prolong(id)
	return id
}

func (c *simConsul) prolong(id string) {
	c.sessions[id].set(&lifetime{timeline: c.timeline}, sessionLife, func() { c.expire(id) })
}

// expire ends a session whose watcher has not been heard from. A watcher that
// has had time to adopt its predecessor's keys must lose nothing by that.
func (c *simConsul) expire(id string) {
	for _, a := range c.agents {
		if k := c.keys[holderKey]; k.Session == id && k.Node == a.name && a.held && a.publisher.hasRunCleanly() {
			c.violate(errHarm, a.name, "did not adopt the holder key")
		}
	}
	c.destroy(id)
}

func (c *simConsul) destroy(id string) {
	delete(c.sessions, id)
	for i, k := range c.keys {
		if k.Session == id && id != "" {
			c.put(i, holderkey.Key{})
		}
	}
}

// transact makes all of the changes or none. entitled says that the sender had
// a gain to publish.
func (c *simConsul) transact(node, session string, changes []change, entitled bool) error {
	for _, ch := range changes {
		now := c.keys[ch.key]
		switch {
		case ch.reason != holderkey.KeyGained && now.Index != 0 && now.Index != ch.read.Index:
			return errConflict
		case ch.reason != holderkey.KeyReleased && c.sessions[session] == nil:
			return errSessionLost
		}
	}
	for _, ch := range changes {
		now := c.keys[ch.key]
		anothers := now.Session != "" && now.Session != session && now.Node != node
		switch {
		case anothers && ch.reason == holderkey.KeyReleased:
			c.violate(errHarm, node, "deleted a key of", now.Node)
		case anothers && !entitled:
			c.violate(errFight, node, "took a key from", now.Node, "without a gain")
		}
		if ch.reason == holderkey.KeyReleased {
			c.put(ch.key, holderkey.Key{})
		} else {
			c.put(ch.key, holderkey.Key{Session: session, Node: node, Value: ch.value})
		}
	}
	return nil
}

func (c *simConsul) sessionIDs() []string { return slices.Sorted(maps.Keys(c.sessions)) }

// simPublisher is the watcher's publish loop, which makes one call at a time.
type simPublisher struct {
	on      *simAgent
	process *lifetime
	keys    feed[keys]

	session                   string
	startedAt, renewAt, retry time.Duration
	adopted, calling          bool
	// written is the Since of the last gain that reached Consul.
	written time.Time
	// swept is the Since of the last loss after which no key named this node.
	swept time.Time
	timer alarm
}

func newSimPublisher(a *simAgent) *simPublisher {
	p := &simPublisher{on: a, process: a.watcher, startedAt: a.elapsed}
	p.keys = feed[keys]{process: p.process, link: &a.link, read: func() keys { return a.consul.keys }, wake: func() {
		if p.retry <= 100*ms { // after a second failure it waits out the pause
			p.wake()
		}
	}}
	p.keys.restart()
	return p
}

// hasRunCleanly reports whether it has had a second, and no fault since it started.
func (p *simPublisher) hasRunCleanly() bool {
	a := p.on
	return !p.process.ended && a.elapsed > p.startedAt+time.Second &&
		max(a.consul.editedAt, a.faultyUntil()+4*time.Second, a.blindUntil) < p.startedAt
}

func (p *simPublisher) wake() {
	a, c := p.on, p.on.consul
	switch {
	case p.calling:
	case p.session == "":
		var id string
		p.call(func() error { id = c.createSession(); return nil }, func() { p.session, p.renewAt = id, a.elapsed+renewEvery })
	case a.elapsed >= p.renewAt:
		session := p.session
		p.call(func() error {
			if c.sessions[session] == nil {
				return errSessionLost
			}
			c.prolong(session)
			return nil
		}, func() { p.renewAt = a.elapsed + renewEvery })
	case a.reading == nil || !p.publish():
		p.retry = 0
		p.timer.set(p.process, p.renewAt-a.elapsed, p.wake)
	}
}

// publish reports whether there was anything to write.
func (p *simPublisher) publish() bool {
	a, state, read, session := p.on, p.on.reading.States[0], p.keys.value, p.session
	gained := state.Gained && !p.written.Equal(state.Since)
	var changes []change
	for _, i := range []int{holderKey, a.claim} {
		stake := holderkey.Stake{Node: a.name, Session: session, Held: state.Held(), Value: a.name, Gained: gained, Adopting: !p.adopted}
		stake.Adopting = stake.Adopting || !state.Held() && !p.swept.Equal(state.Since)
		if a.consul.defect != nil {
			a.consul.defect(&stake)
		}
		var key holderkey.Key
		if read != nil {
			key = read[i]
		}
		if reason := holderkey.Publish(stake, key); reason.Changes() && (read != nil || gained) {
			a.log(a.name, "key", strconv.Itoa(i), string(reason))
			changes = append(changes, change{i, reason, key, stake.Value})
			if reason != holderkey.KeyReleased && !state.Held() {
				a.violate(errLie, a.name, "wrote a key without the VIP")
			}
		}
	}
	if len(changes) == 0 {
		if read != nil {
			p.adopted, p.swept = true, state.Since
		}
		return false
	}
	p.call(func() error { return a.consul.transact(a.name, session, changes, gained) }, func() {
		if p.adopted = p.adopted || read != nil; gained {
			p.written = state.Since
		}
		p.keys.restart()
	})
	return true
}

func (p *simPublisher) call(serve func() error, succeeded func()) {
	p.calling = true
	p.on.call(p.process, func(reply func(error)) { reply(serve()) }, func(err error) {
		if p.calling = false; err == nil {
			succeeded()
			p.wake()
			return
		}
		if errors.Is(err, errSessionLost) {
			p.session = ""
		}
		p.retry = min(max(2*p.retry, 100*ms), 2*time.Second)
		p.keys.restart()
		p.timer.set(p.process, p.retry, p.wake)
	})
}
