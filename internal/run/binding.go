package run

import (
	"net/netip"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// addressWait is how long after the VIP's arrival the command's first start waits for its other addresses. It is
// short, since an address may never come and the command may not need it. keepalived adds hundreds in a few
// milliseconds, and the kernel takes up to 2 s to see that an IPv6 address is no duplicate.
var addressWait = map[vip.Reason]time.Duration{vip.Absent: time.Second, vip.Tentative: 2500 * time.Millisecond}

// addressTimeout replaces addressWait once the command has ended without an address, and so seems to need it.
// keepalived takes that long only when the host's CPU or the kernel's network lock is scarce.
const addressTimeout = 10 * time.Second

// binding tracks whether the command can bind every address of the VIP, from the VIP's arrival on.
type binding struct {
	heldAt time.Time
	// awaits is why an address cannot be bound now, or empty. address is the last that could not be.
	awaits  vip.Reason
	address netip.Addr
	// lacked means that one could not be bound at some time since the command last started.
	lacked bool
	// retrying means that the command has ended after that.
	retrying bool
}

func (b *binding) observe(s vip.State) {
	if b.awaits = s.Awaits; b.awaits != "" {
		b.address, b.lacked = s.Awaited, true
	}
}

// deadline returns when a missing address no longer excuses the command, or delays it.
func (b *binding) deadline() time.Time { return b.heldAt.Add(addressTimeout) }

// startAt returns the time before which the command should not start.
func (b *binding) startAt() time.Time {
	if b.retrying && b.awaits != "" {
		return b.deadline()
	}
	return b.heldAt.Add(addressWait[b.awaits])
}

// explainsEnd reports whether a late address may be why the command has ended, which is then no crash.
func (b *binding) explainsEnd(how outcome, now time.Time) bool {
	return b.lacked && how.wait.ExitStatus() > 0 && now.Before(b.deadline())
}
