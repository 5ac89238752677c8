// Package cleanup deals with what a VIP's move leaves behind: TCP connections,
// whose clients would hang, and the addresses of a keepalived that was killed.
//
// It learns that another host has the VIP as a client would, by ARP or neighbour discovery.
// So it needs no Nomad server, and does nothing while the VIP has no holder.
package cleanup

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
)

const (
	// takeover is how long a new holder is left to start its programs.
	takeover = 250 * time.Millisecond
	// retry is the pause after a try that has failed, or has left an orphan in place.
	retry = 250 * time.Millisecond
	// yield is the least time that an orphan leaves another to go first.
	yield = 100 * time.Millisecond
)

// Cleaner is the loop.
type Cleaner struct {
	Readings *latest.Value[vip.Reading]
	// KeepConnections turns the resets off.
	KeepConnections bool
	Log             hclog.Logger

	limiter *rate.Limiter
}

// Run blocks until ctx ends.
func (c *Cleaner) Run(ctx context.Context) {
	c.limiter = rate.NewLimiter(packetsPerSecond, packetBurst)
	before, cancels := map[string]vip.State{}, map[string]context.CancelFunc{}
	begin := func(name string) context.Context {
		work, cancel := context.WithCancel(ctx)
		cancels[name] = cancel
		return work
	}
	var arrived []vip.State
	var settled <-chan time.Time
	for {
		reading, changed := c.Readings.Get()
		if reading != nil && !reading.Unknown {
			var plan plan
			plan, before = decide(before, reading)
			for _, name := range plan.stop {
				if cancel := cancels[name]; cancel != nil {
					cancel()
					delete(cancels, name)
				}
				arrived = slices.DeleteFunc(arrived, func(s vip.State) bool { return s.Name == name })
			}
			if arrived = append(arrived, plan.arrived...); settled == nil && len(arrived) > 0 {
				settled = time.After(takeover)
			}
			for _, s := range plan.orphaned {
				go c.deleteOrphan(begin(s.Name), s)
			}
			// The list is made now, since a program that is being stopped may destroy its sockets.
			traffic := c.listTraffic(plan.left)
			for _, s := range plan.left {
				go c.resetOnceTaken(begin(s.Name), s, clientsOf(s.VIP, traffic.Served), deadSockets(before[s.Name], traffic.Sockets))
			}
		}
		select {
		case <-changed:
		case <-settled:
			// This host drops what the old holder sends, since the source is now its own address. So it sees to its own clients.
			traffic := c.listTraffic(arrived)
			for _, s := range arrived {
				go c.reset(begin(s.Name), s, clientsOf(s.VIP, without(traffic.Made, traffic.Served)))
			}
			arrived, settled = nil, nil
		case <-ctx.Done():
			return
		}
	}
}

// plan is what a reading calls for.
type plan struct {
	// stop names the VIPs whose work under way is out of date.
	stop []string
	// orphaned are to be deleted. left have just gone, and are as they were before that.
	orphaned, left, arrived []vip.State
}

// decide also returns its first argument for the next call.
func decide(before map[string]vip.State, r *vip.Reading) (p plan, now map[string]vip.State) {
	now = make(map[string]vip.State, len(r.States))
	for _, s := range r.States {
		now[s.Name] = s
		switch was := before[s.Name]; {
		case was.Reason == s.Reason || !was.Reachable() && !s.Reachable():
			continue
		case s.Reason == vip.Orphaned && !isOwnAddress(s, r):
			p.orphaned = append(p.orphaned, s)
		case !s.Reachable():
			p.left = append(p.left, was)
		case s.Gained && !was.Reachable():
			p.arrived = append(p.arrived, s)
		}
		p.stop = append(p.stop, s.Name)
	}
	for name := range before {
		if _, declared := now[name]; !declared {
			p.stop = append(p.stop, name)
		}
	}
	return p, now
}

// isOwnAddress reports whether the host may need a VIP's address with or without keepalived.
func isOwnAddress(s vip.State, r *vip.Reading) bool {
	return s.Instance != nil && s.Instance.Priority == keepalived.OwnerPriority || !slices.ContainsFunc(r.HostAddresses, func(ip netip.Addr) bool {
		return !slices.ContainsFunc(r.States, func(other vip.State) bool { return slices.Contains(other.Addresses, ip) })
	})
}

// deleteOrphan ends when ctx does, which is once the reading no longer has the orphan.
func (c *Cleaner) deleteOrphan(ctx context.Context, s vip.State) {
	for told, tries := false, rate.NewLimiter(rate.Every(retry), 1); tries.Wait(ctx) == nil; {
		higher, err := kernel.AwaitOtherHolder(ctx, s.Link, s.Addresses)
		// The answer may come from another orphan, and one of the two must stay. The
		// random part is for hosts that share a hardware address, as with use_vmac.
		if err == nil && !higher {
			time.Sleep(yield + rand.N(yield))
			_, err = kernel.AwaitOtherHolder(ctx, s.Link, s.Addresses)
		}
		// A keepalived that is reloading or starting has no VRRP socket yet, and will see to the addresses itself.
		if err == nil && !kernel.KeepalivedRuns() {
			var deleted int
			if deleted, err = monitor.DeleteOrphans(s.VIP); deleted > 0 {
				c.Log.Info("deleted the addresses that keepalived left behind, since another host has the vip", "vip", s.Name, "addresses", deleted)
			}
		}
		if err != nil && ctx.Err() == nil && !told {
			c.Log.Error("cannot delete the addresses that keepalived left behind; retrying", "vip", s.Name, "error", err)
			told = true
		}
	}
}
