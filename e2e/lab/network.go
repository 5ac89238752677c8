package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Namespace opens the host's network namespace. The caller closes it.
func (h *Host) Namespace() (netns.NsHandle, error) { return netns.GetFromPid(h.pid()) }

// Dial connects from the host to an IP address.
func (h *Host) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.inside(func() (err error) {
		conn, err = (&net.Dialer{}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// inside calls open in the host's network namespace.
func (h *Host) inside(open func() error) error {
	there, err := h.Namespace()
	if err != nil {
		return err
	}
	defer there.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	here, err := netns.Get()
	if err != nil {
		return err
	}
	defer here.Close()
	if err := netns.Set(there); err != nil {
		return err
	}
	return errors.Join(open(), netns.Set(here))
}

// Get fetches a URL from the host, on a new connection.
func (h *Host) Get(url string) (status int, body string, err error) {
	// A lost SYN is given up soon, but a busy machine gets time to answer.
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		return h.Dial(ctx, network, address)
	}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// Answer returns what an example job says at an address and port: its node's name.
func (l *Lab) Answer(ip string, port int) (string, error) {
	_, body, err := l.Switch.Get("http://" + net.JoinHostPort(ip, strconv.Itoa(port)))
	return strings.TrimSpace(body), err
}

// AwaitServing waits until h answers on the VIP.
func (l *Lab) AwaitServing(port int, h *Host) {
	l.t.Helper()
	l.Await(fmt.Sprintf("%s to answer on the VIP's port %d", h.Name, port), func() error {
		name, err := l.Answer(VIP, port)
		return errors.Join(err, Equal(name, h.Name))
	})
}

// Listens reports whether anything on the host accepts connections on the port.
func (h *Host) Listens(port int) bool {
	conn, err := h.Dial(context.Background(), "tcp", fmt.Sprint("127.0.0.1:", port))
	return err == nil && conn.Close() == nil
}

// Netlink opens a netlink socket on the host. The caller closes it.
func (h *Host) Netlink() (*netlink.Handle, error) {
	namespace, err := h.Namespace()
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	return netlink.NewHandleAt(namespace)
}

// Has reports whether the host is on and has the address.
func (h *Host) Has(ip string) bool {
	handle, err := h.Netlink()
	if err != nil {
		return false
	}
	defer handle.Close()
	// Unlike a dump of the addresses, this look-up cannot be torn.
	routes, err := handle.RouteGet(net.ParseIP(ip))
	return err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL
}

// AwaitHolder waits until h has the VIP and no other client does. With nil it
// waits until none has.
func (l *Lab) AwaitHolder(h *Host) {
	l.t.Helper()
	l.awaitAddress(VIP, h)
}

func (l *Lab) awaitAddress(ip string, h *Host) {
	l.t.Helper()
	l.Await(fmt.Sprintf("%s on %v alone", ip, h), func() error {
		for _, c := range l.Clients {
			if c.Has(ip) != (c == h) {
				return fmt.Errorf("%s has it: %t", c.Name, c.Has(ip))
			}
		}
		return nil
	})
}

func (h *Host) String() string {
	if h == nil {
		return "no host"
	}
	return h.Name
}

func (h *Host) delayed() bool { return h.lab.config.Delay > 0 && h.isClient() }

// addDelay gives the host a bridge of its own, and joins that to the switch through wirefilter. Not every kernel has netem.
// Both programs stand for a wire, so they must not queue for the CPU behind the agents.
func (h *Host) addDelay() {
	l := h.lab
	l.Switch.Sh(fmt.Sprintf(`set -e
		ip link add br-%[1]s type bridge mcast_snooping 0 && ip link set br-%[1]s up
		ip tuntap add near-%[1]s mode tap && ip link set near-%[1]s master br-%[1]s up
		ip tuntap add far-%[1]s mode tap && ip link set far-%[1]s master br0 up
		nice -n -20 vde_switch --daemon --hub --tap near-%[1]s --sock /tmp/%[1]s </dev/null >/dev/null 2>&1`, h.Name))
	l.Switch.Spawn("wirefilter", "sh", "-c",
		fmt.Sprintf("sleep infinity | nice -n -20 wirefilter -v /tmp/%[1]s:tap://far-%[1]s -d %d", h.Name, (l.config.Delay/2).Milliseconds()))
}
