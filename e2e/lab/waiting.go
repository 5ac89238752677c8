package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// Echo is a server on the host that is no task of Nomad's. It sends each client's bytes back, and never any of its own.
func (h *Host) Echo(port int) {
	h.lab.t.Helper()
	var listener net.Listener
	h.lab.Must(h.inside(func() (err error) {
		listener, err = (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", fmt.Sprint(":", port))
		return err
	}))
	ctx, cancel := context.WithCancel(context.Background())
	h.lab.t.Cleanup(func() { cancel(); _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			go func() { _, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 16)) }()
		}
	}()
}

// Waiting is clients that have connected and only read, as in a long poll. They send no keep-alives.
type Waiting struct {
	lab     *Lab
	address string
	count   int

	mu    sync.Mutex
	ended int
	last  time.Time
}

// Wait returns once count clients on the host have connected.
func (h *Host) Wait(ip string, port, count int) *Waiting {
	h.lab.t.Helper()
	return h.WaitFrom(0, ip, port, count)
}

// WaitFrom is Wait with the clients' own ports counted up from first, or picked by the kernel if that is 0.
func (h *Host) WaitFrom(first int, ip string, port, count int) *Waiting {
	h.lab.t.Helper()
	w := &Waiting{lab: h.lab, address: net.JoinHostPort(ip, fmt.Sprint(port)), count: count}
	for i := range count {
		var dialer net.Dialer
		if first != 0 {
			dialer.LocalAddr = &net.TCPAddr{Port: first + i}
		}
		var conn net.Conn
		ctx, cancel := context.WithTimeout(context.Background(), h.lab.Patience)
		err := h.inside(func() (err error) {
			conn, err = dialer.DialContext(ctx, "tcp", w.address)
			return err
		})
		cancel()
		h.lab.Must(err)
		h.lab.Must(conn.(*net.TCPConn).SetKeepAlive(false))
		h.lab.t.Cleanup(func() { _ = conn.Close() })
		go func() {
			_, _ = conn.Read(make([]byte, 1)) // any answer ends the wait
			_ = conn.Close()
			w.mu.Lock()
			defer w.mu.Unlock()
			w.ended, w.last = w.ended+1, time.Now()
		}()
	}
	return w
}

// Ended returns how many have stopped waiting.
func (w *Waiting) Ended() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ended
}

// AwaitEnd returns when the last of them stopped waiting.
func (w *Waiting) AwaitEnd() time.Time {
	w.lab.t.Helper()
	w.lab.Await("the clients of "+w.address+" to stop waiting", func() error { return Equal(w.Ended(), w.count) })
	return w.last
}
