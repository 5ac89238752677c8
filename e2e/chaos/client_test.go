//go:build e2e || chaos

package chaos

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// answer returns what a client of the VIP's port is told, or "".
func (c *cluster) answer(port int) string { return c.Probe(port, 500*time.Millisecond) }

// keepWaiting holds a connection to the steered job that asks nothing, and records on which host it waits.
func (c *cluster) keepWaiting(ctx context.Context) {
	addressed := func() []*lab.Host {
		return c.hosts(func(h *lab.Host) bool { return c.history.is(h.Name, judge.HasAddress) })
	}
	for ; ctx.Err() == nil; time.Sleep(sampleEvery) {
		before := addressed()
		dialing, cancel := context.WithTimeout(ctx, time.Second)
		conn, err := c.Switch.Dial(dialing, "tcp", fmt.Sprint(lab.VIP, ":", lab.SteeredPort))
		if cancel(); err != nil {
			continue
		}
		if len(before) == 1 && before[0].Has(lab.VIP) && slices.Equal(before, addressed()) {
			// A keep-alive would bring a reset by itself. A dead host's connection is given up.
			_, _ = conn.(*net.TCPConn).SetKeepAlive(false), conn.SetDeadline(time.Now().Add(30*time.Second))
			release := context.AfterFunc(ctx, func() { _ = conn.Close() })
			c.history.set(before[0].Name, judge.HasWaitingClient, true)
			_, _ = conn.Read(make([]byte, 1))
			c.history.set(before[0].Name, judge.HasWaitingClient, false)
			release()
		}
		_ = conn.Close()
	}
}

// watchRun records when a steered job's port is silent, and which host the client then calls. A silence
// lasts from the first call that failed to the last, so a stall of this process lengthens none.
func (c *cluster) watchRun(ctx context.Context, client *netlink.Handle, job string) {
	var failed time.Time
	for ; ctx.Err() == nil; time.Sleep(sampleEvery) {
		asked := time.Now()
		if c.Probe(ports[job], time.Second) == "" {
			failed = asked
		}
		c.history.setAt(failed, judge.Everyone, judge.RunSilent.Of(job), failed.Equal(asked))
		if job != judge.RunJob {
			continue // one reader of the ARP entry is enough
		}

		neighbours, err := client.NeighList(0, netlink.FAMILY_V4)
		if err != nil {
			continue // a torn dump leaves the last answer
		}
		for _, h := range c.Clients {
			c.history.set(h.Name, judge.InARPCache, slices.ContainsFunc(neighbours, func(n netlink.Neigh) bool {
				return n.IP.String() == lab.VIP && n.HardwareAddr.String() == h.MAC()
			}))
		}
	}
}

// watchStatus asks `status` whenever a port of the VIP has been silent for too long, and records each exit code 0.
func (c *cluster) watchStatus(ctx context.Context) {
	answered := map[int]time.Time{}
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		for _, job := range c.running(judge.RunJob, judge.StandbyJob, judge.ServiceJob) {
			port := ports[job]
			stopped := port == lab.SteeredPort && c.history.is(judge.Everyone, judge.JobStopped)
			if answered[port].IsZero() || stopped || c.answer(port) != "" {
				answered[port] = time.Now()
			}
			on := c.hosts((*lab.Host).On)
			if time.Since(answered[port]) < judge.LongestSilence || len(on) == 0 {
				continue
			}
			limited, cancel := context.WithTimeout(ctx, 5*time.Second)
			out, err := on[0].Command(limited, "nomad-vip", "status", "-json").Output()
			cancel()
			ended := time.Now()
			c.statusAsked.Store(&ended)
			if err == nil && c.answer(port) == "" {
				run := judge.StatusRun{At: ended, Host: on[0].Name, Port: port, SilentSince: answered[port], Output: string(out)}
				c.history.add(func(r *judge.Record) { r.StatusRuns = append(r.StatusRuns, run) })
			}
		}
	}
}

// statusWasAsked makes a fault last until the rule for `status` has been put to the test.
func statusWasAsked(t target) disagreements {
	if asked := t.statusAsked.Load(); asked == nil || time.Since(*asked) > 10*time.Second {
		return unmet(fmt.Errorf("port %d has not been silent for %s", lab.SteeredPort, judge.LongestSilence))
	}
	return nil
}
