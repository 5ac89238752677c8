package share

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/nomadvip/nomad-vip/internal/backoff"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	// The pause between tries to connect doubles from firstRetry to longestRetry.
	firstRetry   = 10 * time.Millisecond
	longestRetry = 500 * time.Millisecond
	// sendLimit matters only once a frozen plugin has let hundreds of messages pile up. It
	// must outlast any pause of a busy machine, since a closed connection counts as a crash.
	sendLimit = 5 * time.Second
)

// Client is a process's connection to its allocation's share task.
type Client struct {
	// Views has the plugin's last word. While the plugin is out of reach, its
	// Reading is Unknown and nothing is to be waited for.
	Views latest.Value[View]

	dir     string
	mu      sync.Mutex
	conn    net.Conn
	message Message
	dialErr error
}

// Find returns a Client that has yet to Run, or nil if the allocation whose shared
// directory this is has no share task.
func Find(shared string) *Client {
	dir := filepath.Join(shared, dirName)
	if info, err := os.Lstat(filepath.Join(dir, socketName)); shared == "" || err != nil || info.Mode().Type() != os.ModeSocket {
		return nil
	}
	return &Client{dir: dir}
}

// Run keeps Views current until ctx ends, through any restart of the plugin.
func (c *Client) Run(ctx context.Context) {
	for retry := firstRetry; ; retry = backoff.Next(retry, firstRetry, longestRetry) {
		conn, err := c.dial()
		c.mu.Lock()
		c.dialErr = err
		c.mu.Unlock()
		if err == nil && c.listen(ctx, conn) {
			retry = firstRetry
			last, _ := c.Views.Get()
			c.Views.Set(last.stale())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retry):
		}
	}
}

// stale is the view as it stands while the plugin is out of reach.
func (view *View) stale() View {
	stale := *view
	stale.Reading.Unknown, stale.Released, stale.Standbys = true, true, 0
	return stale
}

// UseSavedView gives Views what SaveView left, if that is whole and the plugin has not been heard yet.
func (c *Client) UseSavedView() {
	var view View
	text, _ := os.ReadFile(filepath.Join(c.dir, viewName)) // no text is no JSON
	if json.Unmarshal(text, &view) == nil && !slices.ContainsFunc(view.Declared.VIPs, func(v vip.VIP) bool { return !v.WellFormed() }) {
		c.Views.SetFirst(view.stale())
	}
}

// Denied returns an error if the last try to connect failed for lack of permission.
func (c *Client) Denied() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !errors.Is(c.dialErr, os.ErrPermission) {
		return nil
	}
	return fmt.Errorf("this task may not open the share task's socket: %w", c.dialErr)
}

func (c *Client) dial() (net.Conn, error) {
	// A path that is short enough needs no /proc, which a sandbox may hide.
	if path := filepath.Join(c.dir, socketName); len(path) < len(unix.RawSockaddrUnix{}.Path) {
		return net.Dial("unix", path)
	}
	dir, err := openDirectory(unix.AT_FDCWD, c.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return net.Dial("unix", dir.path(socketName))
}

// listen reads until the connection ends, and reports whether the plugin said anything.
func (c *Client) listen(ctx context.Context, conn net.Conn) (heard bool) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c.mu.Lock()
	c.conn = conn
	if !reflect.ValueOf(c.message).IsZero() {
		c.send()
	}
	c.mu.Unlock()
	for lines := json.NewDecoder(conn); ; heard = true {
		var view View
		if lines.Decode(&view) != nil {
			return heard
		}
		c.Views.Set(view)
	}
}

// Tell changes the process's message, and sends it before it returns, so the process may exit
// at once. Each new plugin process gets it again. change must not modify what the message points to.
func (c *Client) Tell(change func(*Message)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := c.message
	if change(&next); !reflect.DeepEqual(next, c.message) {
		c.message = next
		c.send()
	}
}

func (c *Client) send() {
	if c.conn == nil {
		return
	}
	m := c.message
	line, _ := json.Marshal(m) // none of its fields can fail
	if len(line) >= maxMessage {
		m.Watcher = nil // the plugin would hang up, and steering would lose its advice too
		line, _ = json.Marshal(m)
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(sendLimit))
	if _, err := c.conn.Write(append(line, '\n')); err != nil {
		_ = c.conn.Close() // the next connection starts with a whole message
	}
}

// Follow makes the Client a monitor's source. Until the plugin has been heard,
// the set is the one that an earlier process left.
func (c *Client) Follow(ctx context.Context, earlier vip.Declaration, declared *latest.Value[vip.Declaration], _ hclog.Logger) {
	var timeout <-chan time.Time
	if len(earlier.VIPs) > 0 {
		timeout = time.After(time.Second) // the earlier set may be out of date
	}
	for last := (*View)(nil); ; {
		view, changed := c.Views.Get()
		// Storing the set makes the monitor read again, which it must when a doubt has
		// ended. It need not on a gain, when the time belongs to the user's program.
		if view != nil && (last == nil || !reflect.DeepEqual(last.Declared, view.Declared) ||
			slices.ContainsFunc(view.Declared.VIPs, func(v vip.VIP) bool { return last.doubts(v) && !view.doubts(v) })) {
			declared.Set(view.Declared)
		}
		last = view
		select {
		case <-ctx.Done():
			return
		case <-changed:
			timeout = nil
		case <-timeout:
			if view == nil {
				declared.Set(earlier)
			}
		}
	}
}

// Doubts reports whether the plugin still counts a VIP as held. It alone can tell
// a loss from a reload that changes the address, and does so within a millisecond.
func (c *Client) Doubts(v vip.VIP) bool {
	view, _ := c.Views.Get()
	return view.doubts(v)
}

func (view *View) doubts(v vip.VIP) bool {
	if view == nil || view.Reading.Unknown || !view.Declared.FromKeepalived() {
		return false
	}
	state, found := view.Reading.Find(v.Name)
	return state.Held() || !found // it has gone, and the set without it is on its way
}
