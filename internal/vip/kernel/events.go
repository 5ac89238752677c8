package kernel

import (
	"fmt"

	"github.com/vishvananda/netlink"
)

// Subscription carries the kernel's events. When its receive buffer overflows
// a channel closes, and only a new subscription helps.
type Subscription struct {
	Addresses chan netlink.AddrUpdate
	Links     chan netlink.LinkUpdate
	// Ticker is for what the kernel has no event for. It starts out stopped.
	Ticker *Ticker
	done   chan struct{}
}

// Subscribe starts listening to address and link events.
func Subscribe() (*Subscription, error) {
	ticker, err := newTicker()
	if err != nil {
		return nil, err
	}
	s := &Subscription{Ticker: ticker, done: make(chan struct{})}
	addresses := make(chan netlink.AddrUpdate, 1024)
	if err := netlink.AddrSubscribe(addresses, s.done); err != nil {
		s.Close()
		return nil, fmt.Errorf("subscribing to address events: %w", err)
	}
	s.Addresses = addresses
	links := make(chan netlink.LinkUpdate, 64)
	if err := netlink.LinkSubscribe(links, s.done); err != nil {
		s.Close()
		return nil, fmt.Errorf("subscribing to link events: %w", err)
	}
	s.Links = links
	return s, nil
}

// Close returns once the library's goroutines, which block on sending, have ended.
func (s *Subscription) Close() {
	close(s.done)
	_ = s.Ticker.file.Close()
	drain(s.Addresses)
	drain(s.Links)
}

func drain[T any](events chan T) {
	for open := events != nil; open; {
		_, open = <-events
	}
}
