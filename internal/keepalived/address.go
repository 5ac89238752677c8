package keepalived

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

var (
	addressFlags   = wordSet(`-nodad autojoin home mngtmpaddr no_track noprefixroute use_vmac`)
	addressOptions = wordSet(`brd broadcast dev label peer preferred_lft scope`) // each takes a value
)

// unknownLength stands for a prefix length that only keepalived knows.
const unknownLength = -1

// address is a line of virtual_ipaddress or virtual_ipaddress_excluded.
type address struct {
	netip.Addr
	link      string // dev
	untracked bool   // no_track
	bits      int    // the prefix length, or unknownLength
	ownVMAC   bool   // use_vmac
}

// address reads "ADDRESS[/LENGTH] [OPTION...]", and returns false if keepalived
// skips it.
func (p *parser) address(entry statement) (address, bool) {
	word := entry.words[0]
	text, length, hasLength := strings.Cut(word, "/")
	if fromEnvironment(text) {
		p.failOnEnvironment(entry.at, "an address")
	}
	addr, ok := parseAddr(text)
	if !ok {
		if strings.Trim(text, digits+".") == "" || strings.Contains(text, ":") && strings.Trim(text, digits+"abcdefABCDEF:.") == "" {
			p.warn(entry.at, "skipped %s: it is not a valid IP address", quote(word))
		} else {
			p.doubt(entry.at, "skipped %s: it is not an IP address, and may be a template placeholder", quote(word))
		}
		return address{}, false
	}

	result := address{Addr: addr, bits: addr.BitLen()}
	if hasLength {
		bits, err := strconv.Atoi(length)
		if result.bits = bits; err != nil || bits < 0 || bits > addr.BitLen() {
			result.bits = unknownLength
		}
	}
	invalidLength := result.bits == unknownLength
	fault, stray := result.readOptions(entry.words[1:])
	if fromEnvironment(result.link) || fromEnvironment(stray) {
		p.failOnEnvironment(entry.at, "the link of an address")
	}
	if fault != "" {
		p.warn(entry.at, "skipped address %s: %s", addr, fault)
		return address{}, false
	}
	if stray != "" {
		p.warn(entry.at, "skipped %s after address %s: it is no option, and a line holds one address", quote(stray), addr)
	}
	if invalidLength {
		p.warn(entry.at, "kept address %s despite its invalid prefix length", addr)
	}
	return result, p.count(entry.at, 1, maxAddresses, "addresses")
}

// readOptions returns the fault, if any, for which keepalived drops the address,
// and the first word that it merely ignores.
func (a *address) readOptions(words []string) (fault, stray string) {
	for i := 0; i < len(words); i++ {
		option := words[i]
		if !addressOptions[option] {
			a.untracked = a.untracked || option == "no_track"
			a.ownVMAC = a.ownVMAC || option == "use_vmac"
			if stray == "" && !addressFlags[option] {
				stray = option
			}
			continue
		}
		if i++; i == len(words) {
			return option + " has no value", stray
		}
		switch value := words[i]; option {
		case "dev":
			if a.link != "" {
				return "dev is given twice", stray
			}
			a.link = value
		case "peer":
			a.bits = unknownLength // a valid peer's length replaces the address's own
		case "label":
			if len(value) > maxInterfaceName {
				return "its label is too long", stray
			}
		case "brd", "broadcast":
			if a.Is6() {
				return "IPv6 has no broadcast address", stray
			}
			if broadcast, _ := parseAddr(value); !broadcast.Is4() && value != "+" && value != "-" && !fromEnvironment(value) {
				return "its broadcast address is invalid", stray
			}
		}
	}
	return "", stray
}

// Placement says exactly how keepalived adds an instance's addresses, which tells
// them from other copies on the host. The zero value says nothing.
type Placement struct {
	// Prefixes has each address with its prefix length. One that is missing may have any.
	Prefixes []netip.Prefix `json:"prefixes,omitempty"`
	// ExactLink means that each address is on the link that is named for it, or on
	// the link of VMAC. Otherwise it may be on any link stacked on the named one.
	ExactLink bool `json:"exact_link,omitempty"`
	// VMAC is the virtual_router_id in the MAC address of the link that use_vmac makes, or 0.
	VMAC int `json:"vmac,omitempty"`
}

// linkSettings are the statements of an instance that make links for its addresses.
type linkSettings struct {
	routerID int
	useVMAC  bool
	// unmarkedLinks means that it may make links that no virtual MAC address identifies.
	unmarkedLinks bool
}

func (s *linkSettings) noteLinks(st statement) {
	switch arguments := st.words[1:]; st.words[0] {
	case "virtual_router_id":
		s.routerID, _ = strconv.Atoi(strings.Join(arguments, " "))
	case "use_vmac":
		s.useVMAC = true
		// Newer releases take a MAC address, and a variable may hide one.
		s.unmarkedLinks = s.unmarkedLinks || slices.ContainsFunc(arguments, func(word string) bool {
			return strings.Contains(word, ":") || fromEnvironment(word)
		})
	case "use_ipvlan", "use_vmac_addr":
		s.unmarkedLinks = true
	}
}

func (in *instance) placement() (p Placement) {
	addresses := slices.Concat(in.advertised, in.excluded)
	anyLength := map[netip.Addr]bool{}
	for _, a := range addresses {
		// A link takes an IPv6 address only once, so the address's owner keeps the length that it has.
		anyLength[a.Addr] = anyLength[a.Addr] || a.bits == unknownLength || a.Is6() && in.isOwner()
	}
	for _, a := range addresses {
		if !anyLength[a.Addr] {
			p.Prefixes = append(p.Prefixes, netip.PrefixFrom(a.Addr, a.bits))
		}
	}
	switch {
	case in.unmarkedLinks || slices.ContainsFunc(addresses, func(a address) bool { return a.ownVMAC }):
	case !in.useVMAC:
		p.ExactLink = true
	case in.routerID > 0:
		p.ExactLink, p.VMAC = true, in.routerID
	}
	return p
}

// parseAddr accepts what inet_pton does.
func parseAddr(text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(text)
	return addr, err == nil && addr.Zone() == ""
}
