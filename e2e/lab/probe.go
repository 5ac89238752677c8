package lab

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"
)

// Probe is Answer on the VIP for those who time a failover, and returns "" if
// nothing answers. It gives up on a SYN after lostAfter, since TCP's own retry
// would hide a second of an outage.
func (l *Lab) Probe(port int, lostAfter time.Duration) string {
	return l.call(port, lostAfter, max(lostAfter, 200*time.Millisecond))
}

func (l *Lab) call(port int, lostAfter, answerWithin time.Duration) string {
	ctx, cancel := context.WithTimeout(context.Background(), lostAfter)
	defer cancel()
	conn, err := l.Switch.Dial(ctx, "tcp", fmt.Sprint(VIP, ":", port))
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
		name := l.call(port, 3*time.Millisecond, 15*time.Millisecond)
		if name == "" {
			continue
		}
		if name != last {
			found(name, time.Since(answered))
		}
		last, answered = name, time.Now()
	}
}
