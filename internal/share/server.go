package share

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

// What comes from an allocation is not trusted, so it is limited.
const (
	maxConnections = 32
	maxMessage     = 1 << 20
	maxName        = 256
	// After messageBurst messages, a connection gets one for each messageSpacing.
	messageBurst   = 16
	messageSpacing = 20 * time.Millisecond
)

// Install puts a copy of this program in an allocation's shared directory.
func Install(shared string) error {
	self, err := os.Open("/proc/self/exe")
	if err == nil {
		defer self.Close()
		err = put(shared, binaryName, 0o755, self)
	}
	if err != nil {
		return fmt.Errorf("copying nomad-vip into the allocation's directory: %w", err)
	}
	return nil
}

// NoExec reports whether the shared directory's mount forbids running what Install put there.
func NoExec(shared string) bool {
	var mount unix.Statfs_t
	return unix.Statfs(shared, &mount) == nil && mount.Flags&unix.ST_NOEXEC != 0
}

// SaveView leaves a view beside the socket, for a process that starts while the plugin does not answer.
func SaveView(shared string, view View) error {
	text, _ := json.Marshal(view) // none of its fields can fail
	return put(shared, viewName, 0o644, bytes.NewReader(text))
}

// Serve listens in an allocation's shared directory, and calls session for each
// connection, which is closed when session returns. stop ends the listening but
// no session: Nomad may stop the share task while a run is still handing over.
func Serve(shared string, session func(*Connection)) (stop func(), err error) {
	dir, err := makeDirectory(shared)
	var listener net.Listener
	if err == nil {
		defer dir.Close()
		listener, err = dir.listen()
	}
	if err != nil {
		return nil, fmt.Errorf("making the socket in the allocation's directory: %w", err)
	}
	go accept(listener, session)
	return func() { _ = listener.Close() }, nil
}

func accept(listener net.Listener, session func(*Connection)) {
	places := make(chan struct{}, maxConnections)
	for pace := newLimiter(); ; time.Sleep(pace.Reserve().Delay()) {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue // out of files, for one
		}
		select {
		case places <- struct{}{}:
			accepted := time.Now()
			go func() {
				lines := bufio.NewScanner(conn)
				lines.Buffer(nil, maxMessage)
				session(&Connection{Accepted: accepted, conn: conn, lines: lines, pace: newLimiter()})
				_ = conn.Close()
				<-places
			}()
		default:
			_ = conn.Close()
		}
	}
}

// newLimiter lets a burst through at once, and slows down what follows.
func newLimiter() *rate.Limiter { return rate.NewLimiter(rate.Every(messageSpacing), messageBurst) }

// Connection is the plugin's end of one process's connection. One goroutine may
// send while another receives.
type Connection struct {
	Accepted time.Time

	conn  net.Conn
	lines *bufio.Scanner
	pace  *rate.Limiter
}

// Send blocks while the process does not read.
func (c *Connection) Send(v View) error { return json.NewEncoder(c.conn).Encode(v) }

// Receive returns the next message. It returns false when the process has gone or
// has sent anything else.
func (c *Connection) Receive() (m Message, ok bool) {
	time.Sleep(c.pace.Reserve().Delay())
	ok = c.lines.Scan() && json.Unmarshal(c.lines.Bytes(), &m) == nil
	run := cmp.Or(m.Run, m.UnsteeredRun, &Run{})
	return m, ok && max(len(run.VIP), len(run.Task), len(run.Phase)) <= maxName
}
