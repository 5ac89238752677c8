package lab

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Probe is Answer on the VIP for those who time a failover, and returns "" if
// nothing answers. It gives up on a SYN after lostAfter, since TCP's own retry
// would hide a second of an outage.
func (l *Lab) Probe(port int, lostAfter time.Duration) string {
	return l.call(VIP, port, lostAfter, max(lostAfter, 200*time.Millisecond))
}

func (l *Lab) call(ip string, port int, lostAfter, answerWithin time.Duration) string {
	ctx, cancel := context.WithTimeout(context.Background(), lostAfter)
	defer cancel()
	conn, err := l.Switch.Dial(ctx, "tcp", fmt.Sprint(ip, ":", port))
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(answerWithin))
	_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n") // a failure shows in the read
	response, _ := io.ReadAll(conn)
	_, body, _ := strings.Cut(string(response), "\r\n\r\n")
	return strings.TrimSpace(body)
}

// OnNewServer calls the VIP every millisecond until ctx ends, and tells found each time
// that another host answers, with how long no answer came. It gives a call up soon:
// one that is under way when the VIP leaves hangs, and would hide the new holder.
func (l *Lab) OnNewServer(ctx context.Context, port int, found func(name string, outage time.Duration)) {
	last, answered := l.Probe(port, time.Second), time.Now()
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		name := l.call(VIP, port, 3*time.Millisecond, 15*time.Millisecond)
		if name == "" {
			continue
		}
		if name != last {
			found(name, time.Since(answered))
		}
		last, answered = name, time.Now()
	}
}

// A Caller is a client that calls an address at a steady rate, and adds up the time without an answer.
type Caller struct {
	outage atomic.Int64
	stop   context.CancelFunc
	calls  sync.WaitGroup
}

// StartCaller calls until Stop, or until the scenario ends. Only a host's name counts as an answer.
// The calls overlap, so that one that hangs does not hide when the service came back.
func (l *Lab) StartCaller(ip string, port int, every time.Duration) *Caller {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Caller{stop: cancel}
	l.t.Cleanup(func() { c.Stop() })
	c.calls.Go(func() {
		for last := time.Now(); ctx.Err() == nil; {
			time.Sleep(every)
			period := time.Since(last)
			last = last.Add(period)
			c.calls.Go(func() {
				// A SYN is given up before TCP repeats it, but a busy machine gets time to answer.
				answer := l.call(ip, port, 500*time.Millisecond, 3*time.Second)
				if !slices.ContainsFunc(l.Clients, func(h *Host) bool { return h.Name == answer }) {
					c.outage.Add(int64(period))
				}
			})
		}
	})
	return c
}

// Outage returns the time without an answer so far.
func (c *Caller) Outage() time.Duration {
	return time.Duration(c.outage.Load()).Round(time.Millisecond)
}

// Stop waits for the calls that are under way, and returns the whole outage.
func (c *Caller) Stop() time.Duration {
	c.stop()
	c.calls.Wait()
	return c.Outage()
}
