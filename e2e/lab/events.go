package lab

import (
	"time"

	"github.com/vishvananda/netlink"
)

// AddressEvent is an address coming to a host or leaving it.
type AddressEvent struct {
	Host  *Host
	IP    string
	Added bool
	At    time.Time
}

// OnAddress calls handle with each of the clients' address events until the
// scenario ends, from one goroutine for each client.
func (l *Lab) OnAddress(handle func(AddressEvent)) {
	l.t.Helper()
	done := make(chan struct{})
	l.t.Cleanup(func() { close(done) })
	for _, h := range l.Clients {
		namespace, err := h.Namespace()
		l.Must(err)
		updates := make(chan netlink.AddrUpdate, 1024)
		l.Must(netlink.AddrSubscribeWithOptions(updates, done, netlink.AddrSubscribeOptions{
			Namespace: &namespace, ReceiveBufferSize: 16 << 20, ReceiveBufferForceSize: true,
		}))
		l.Must(namespace.Close())
		go func() {
			for u := range updates {
				handle(AddressEvent{h, u.LinkAddress.IP.String(), u.NewAddr, time.Now()})
			}
		}()
	}
}
