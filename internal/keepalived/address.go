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

// address is a line of virtual_ipaddress or virtual_ipaddress_excluded.
type address struct {
	netip.Addr
	link      string // dev
	untracked bool   // no_track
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

	result := address{Addr: addr}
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
	if bits, err := strconv.Atoi(length); hasLength && (err != nil || bits < 0 || bits > addr.BitLen()) {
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

// parseAddr accepts what inet_pton does.
func parseAddr(text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(text)
	return addr, err == nil && addr.Zone() == ""
}
