package cleanup

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// resetLimit is how long after a VIP has left its connections may still be reset.
const resetLimit = 2 * time.Minute

func (c *Cleaner) listTraffic(moved []vip.State) kernel.Traffic {
	if len(moved) == 0 || c.KeepConnections {
		return kernel.Traffic{}
	}
	var addresses []netip.Addr
	for _, s := range moved {
		addresses = append(addresses, s.Addresses...)
	}
	traffic, err := kernel.ListTraffic(addresses)
	if err != nil {
		c.Log.Warn("cannot list every connection to a vip that has moved, so some clients may hang", "error", err)
	}
	return traffic
}

// isClient leaves out one that used the VIP as its own address, since no packet can reach it once that has left.
func isClient(v vip.VIP, c kernel.Connection) bool {
	return slices.Contains(v.Addresses, c.Server.Addr()) && !slices.Contains(v.Addresses, c.Client.Addr())
}

func clientsOf(v vip.VIP, all []kernel.Connection) (own []kernel.Connection) {
	for _, c := range all {
		if isClient(v, c) {
			own = append(own, c)
		}
	}
	return own
}

// deadSockets returns those that a VIP's leaving has cut off. It leaves out those whose address
// the host still has: on another link, as for direct routing behind a load balancer, or with another prefix length.
func deadSockets(now vip.State, all []kernel.Socket) []kernel.Socket {
	return slices.DeleteFunc(slices.Clone(all), func(s kernel.Socket) bool {
		return !isClient(now.VIP, s.Connection) || now.HasOwnCopy(s.Server.Addr())
	})
}

func without(all, others []kernel.Connection) []kernel.Connection {
	excluded := make(map[kernel.Connection]bool, len(others))
	for _, c := range others {
		excluded[c] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(c kernel.Connection) bool { return excluded[c] })
}

// resetOnceTaken waits until another host has the VIP, and then ends both sides of each connection.
func (c *Cleaner) resetOnceTaken(ctx context.Context, s vip.State, connections []kernel.Connection, sockets []kernel.Socket) {
	ctx, cancel := context.WithTimeout(ctx, resetLimit)
	defer cancel()
	if len(connections)+len(sockets) == 0 {
		return
	}
	for {
		if _, err := kernel.AwaitOtherHolder(ctx, s.Link, s.Addresses); ctx.Err() != nil {
			return
		} else if err == nil {
			break
		}
		time.Sleep(retry) // the link may be down for now
	}
	c.reset(ctx, s, connections)
	// When the VIP is next here, a socket that was left would answer for any client that has reused its port, which would then
	// get no reset. They go last, or as soon as the VIP is back, when the kernel can tell a client that the resets have missed.
	if err := kernel.Destroy(sockets); err != nil {
		c.Log.Debug("cannot destroy the sockets that a move has left behind", "vip", s.Name, "error", err)
	}
}

func (c *Cleaner) reset(ctx context.Context, s vip.State, connections []kernel.Connection) {
	if len(connections) == 0 || ctx.Err() != nil {
		return
	}
	c.Log.Info("resetting the connections that a move has left behind", "vip", s.Name, "connections", len(connections))
	if err := tickleAll(ctx, s.Link, connections, c.limiter); err != nil && ctx.Err() == nil {
		c.Log.Warn("cannot reset every connection", "vip", s.Name, "error", err)
	}
}
