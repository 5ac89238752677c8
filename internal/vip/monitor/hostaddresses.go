package monitor

import (
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

const (
	maxHostAddresses = 64
	// hostAddressAge is how long a new address must stay to count as stable.
	hostAddressAge = 10 * time.Second
)

// containerLink matches the links that container runtimes make and remove.
// Every change to the list is a node update, and so a Raft write.
var containerLink = regexp.MustCompile(
	`^(veth|docker|br-[0-9a-f]{12}$|nomad$|cni|podman|virbr|vnet|lx[cd]br|cali|flannel|cilium|weave|kube-)`)

// hostAddresses keeps the list behind unique.vip.host_addresses.
type hostAddresses struct {
	// stableAt is nil before the first read, whose addresses count at once.
	stableAt map[netip.Addr]time.Time
}

// observe returns the stable global addresses, the host's own before VIPs so
// that the cap drops those first, and how soon another will be stable (0 for never).
func (a *hostAddresses) observe(h kernel.Host, states []vip.State, now time.Time) ([]netip.Addr, time.Duration) {
	isVIP := map[netip.Addr]bool{}
	for _, s := range states {
		for _, ip := range s.Addresses {
			isVIP[ip] = true
		}
	}
	var own, vips []netip.Addr
	var again time.Duration
	stableAt := map[netip.Addr]time.Time{}
	for ip, copies := range h.Addresses {
		if !slices.ContainsFunc(copies, func(a kernel.Address) bool { return listable(h, a) }) {
			continue
		}
		at, seen := a.stableAt[ip]
		if !seen && a.stableAt != nil {
			at = now.Add(hostAddressAge)
		}
		stableAt[ip] = at
		switch wait := at.Sub(now); {
		case isVIP[ip]:
			vips = append(vips, ip)
		case wait <= 0:
			own = append(own, ip)
		case again == 0 || wait < again:
			again = wait
		}
	}
	a.stableAt = stableAt
	slices.SortFunc(own, netip.Addr.Compare)
	slices.SortFunc(vips, netip.Addr.Compare)
	all := slices.Concat(own, vips)
	if again > 0 {
		again = max(again, lazyDelay) // a storm of new addresses is not worth a read each
	}
	return slices.Clone(all[:min(len(all), maxHostAddresses)]), again
}

// listable ignores the carrier, which a bridge loses with its last guest.
func listable(h kernel.Host, addr kernel.Address) bool {
	l := h.Links[addr.Link]
	return addr.Global && !addr.Temporary && !addr.Tentative && !addr.DADFailed &&
		l.Up && !containerLink.MatchString(l.Name)
}
