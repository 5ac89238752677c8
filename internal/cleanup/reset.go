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

func (c *Cleaner) listConnections(moved []vip.State) (served, made []kernel.Connection) {
	if len(moved) == 0 || c.KeepConnections {
		return nil, nil
	}
	var addresses []netip.Addr
	for _, s := range moved {
		addresses = append(addresses, s.Addresses...)
	}
	served, made, err := kernel.Connections(addresses)
	if err != nil {
		c.Log.Warn("cannot list every connection to a vip that has moved, so some clients may hang", "error", err)
	}
	return served, made
}

// clientsOf leaves out a client that used the VIP as its own address, since no packet can reach it once that has left.
func clientsOf(v vip.VIP, all []kernel.Connection) (own []kernel.Connection) {
	for _, c := range all {
		if slices.Contains(v.Addresses, c.Server.Addr()) && !slices.Contains(v.Addresses, c.Client.Addr()) {
			own = append(own, c)
		}
	}
	return own
}

func without(all, others []kernel.Connection) []kernel.Connection {
	excluded := make(map[kernel.Connection]bool, len(others))
	for _, c := range others {
		excluded[c] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(c kernel.Connection) bool { return excluded[c] })
}

// resetOnceTaken waits until another host has the VIP.
func (c *Cleaner) resetOnceTaken(ctx context.Context, s vip.State, connections []kernel.Connection) {
	ctx, cancel := context.WithTimeout(ctx, resetLimit)
	defer cancel()
	// The link may be down for now.
	for len(connections) > 0 && ctx.Err() == nil {
		if _, err := kernel.AwaitOtherHolder(ctx, s.Link, s.Addresses); err == nil {
			break
		}
		time.Sleep(retry)
	}
	c.reset(ctx, s, connections)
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
