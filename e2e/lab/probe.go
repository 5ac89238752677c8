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
	ctx, cancel := context.WithTimeout(context.Background(), lostAfter)
	defer cancel()
	conn, err := l.Switch.Dial(ctx, "tcp", fmt.Sprint(VIP, ":", port))
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(max(lostAfter, 200*time.Millisecond)))
	_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n") // a failure shows in the read
	response, _ := io.ReadAll(conn)
	_, body, _ := strings.Cut(string(response), "\r\n\r\n")
	return strings.TrimSpace(body)
}
