package run

import (
	"fmt"
	"io"
	"time"

	"github.com/nomadvip/nomad-vip/internal/printable"
)

const (
	// logBacklog is how many lines wait for a stalled reader. Later ones are lost.
	logBacklog = 64
	// logFlushLimit is how long the last lines may delay the exit.
	logFlushLimit = time.Second
)

// log writes lines in the background. A task's stderr is a pipe to a Nomad
// process, and a failover must not wait for that process.
type log struct {
	lines   chan string
	flushed chan struct{}
}

func newLog(out io.Writer) *log {
	l := &log{make(chan string, logBacklog), make(chan struct{})}
	go func() {
		defer close(l.flushed)
		for line := range l.lines {
			fmt.Fprintln(out, "nomad-vip:", printable.Line(line))
		}
	}()
	return l
}

func (l *log) add(line string) {
	select {
	case l.lines <- line:
	default:
	}
}

func (l *log) close() {
	close(l.lines)
	select {
	case <-l.flushed:
	case <-time.After(logFlushLimit):
	}
}
