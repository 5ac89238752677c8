package keepalived

import (
	"net/netip"
	"strconv"
	"strings"
)

var (
	addressFlags   = wordSet(`-nodad autojoin home mngtmpaddr no_track noprefixroute use_vmac`)
	addressOptions = wordSet(`brd broadcast dev label peer preferred_lft scope`) // each takes a value
)

// address reads "ADDRESS[/LENGTH] [OPTION...]", and returns false if keepalived
// skips it.
func (p *parser) address(entry statement) (netip.Addr, bool) {
	word := entry.words[0]
	text, length, hasLength := strings.Cut(word, "/")
	addr, ok := parseAddr(text)
	if !ok {
		if strings.Trim(text, digits+".") == "" || strings.Contains(text, ":") && strings.Trim(text, digits+"abcdefABCDEF:.") == "" {
			p.warn(entry.at, "skipped %s: it is not a valid IP address", quote(word))
		} else {
			p.doubt(entry.at, "skipped %s: it is not an IP address, and may be a template placeholder", quote(word))
		}
		return netip.Addr{}, false
	}

	fault, stray := checkOptions(addr, entry.words[1:])
	if fault != "" {
		p.warn(entry.at, "skipped address %s: %s", addr, fault)
		return netip.Addr{}, false
	}
	if stray != "" {
		p.warn(entry.at, "skipped %s after address %s: it is no option, and a line holds one address", quote(stray), addr)
	}
	if bits, err := strconv.Atoi(length); hasLength && (err != nil || bits < 0 || bits > addr.BitLen()) {
		p.warn(entry.at, "kept address %s despite its invalid prefix length", addr)
	}
	p.addresses++
	return addr, p.within(entry.at, p.addresses, maxAddresses, "addresses")
}

// checkOptions returns the fault, if any, for which keepalived drops addr, and
// the first word that it merely ignores.
func checkOptions(addr netip.Addr, words []string) (fault, stray string) {
	hasDevice := false
	for i := 0; i < len(words); i++ {
		option := words[i]
		if !addressOptions[option] {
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
			if hasDevice {
				return "dev is given twice", stray
			}
			hasDevice = true
		case "label":
			if len(value) > maxInterfaceName {
				return "its label is too long", stray
			}
		case "brd", "broadcast":
			if addr.Is6() {
				return "IPv6 has no broadcast address", stray
			}
			if broadcast, _ := parseAddr(value); !broadcast.Is4() && value != "+" && value != "-" {
				return "its broadcast address is invalid", stray
			}
		}
	}
	return "", stray
}

// parseAddr accepts what inet_pton does.
func parseAddr(text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(text)
	return addr, err == nil && addr.Zone() == ""
}
