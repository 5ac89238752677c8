package vip

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	maxVIPs       = 4096
	maxNameLength = 128
	syntax        = "[NAME=]ADDR[,ADDR...][@INTERFACE], such as web=192.0.2.100"
)

// Parse reads VIPs written as [NAME=]ADDR[,ADDR...][@INTERFACE].
func Parse(specs []string, requireKeepalived bool) ([]VIP, error) {
	if len(specs) > maxVIPs {
		return nil, fmt.Errorf("%d VIPs are declared: the limit is %d", len(specs), maxVIPs)
	}
	var vips []VIP
	taken := Names{}
	owners := map[netip.Addr]string{}
	for _, spec := range specs {
		v, err := parseOne(spec)
		if err != nil {
			return nil, fmt.Errorf("VIP %.200q: %w", spec, err)
		}
		if v.Name, err = taken.Add(v.Name); err != nil {
			return nil, err
		}
		for _, addr := range v.Addresses {
			if owner, ok := owners[addr]; ok {
				return nil, fmt.Errorf("address %s is in both VIP %q and VIP %q: keep it in one", addr, owner, v.Name)
			}
			owners[addr] = v.Name
		}
		v.RequireKeepalived = requireKeepalived
		vips = append(vips, v)
	}
	return vips, nil
}

// isInterfaceName is no regular expression, since that would cost every process half a megabyte.
func isInterfaceName(name string) bool {
	const longest = 15
	return name != "" && len(name) <= longest && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(" /:@", r) })
}

// parseOne returns the VIP with its name as written.
func parseOne(spec string) (VIP, error) {
	name, rest, named := strings.Cut(spec, "=")
	if !named {
		name, rest = "", spec
	}
	list, link, narrowed := strings.Cut(rest, "@")
	v := VIP{Name: strings.TrimSpace(name), Interface: strings.TrimSpace(link)}
	if named && v.Name == "" {
		return VIP{}, errors.New("there is no name before the =: write " + syntax)
	}
	if first, _, several := strings.Cut(v.Name, ","); several {
		// Cleaned, it would pass for a name, and that address would go unwatched.
		if _, err := parseAddress(strings.TrimSpace(first)); err == nil {
			return VIP{}, errors.New("there is an address before the =: give each VIP by itself, as " + syntax)
		}
	}
	if narrowed && !isInterfaceName(v.Interface) {
		return VIP{}, fmt.Errorf("%.40q is not an interface name: write one that `ip link` lists, such as eth0", v.Interface)
	}
	for text := range strings.SplitSeq(list, ",") {
		addr, err := parseAddress(strings.TrimSpace(text))
		if err != nil {
			return VIP{}, err
		}
		if !slices.Contains(v.Addresses, addr) {
			v.Addresses = append(v.Addresses, addr)
		}
	}
	if !named {
		v.Name = v.Addresses[0].String()
	}
	return v, nil
}

func parseAddress(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if strings.Contains(text, "/") {
		var prefix netip.Prefix
		prefix, err = netip.ParsePrefix(text)
		addr = prefix.Addr()
	}
	addr = addr.Unmap()
	switch {
	case err != nil:
		return addr, fmt.Errorf("%.60q is not an IP address: write %s", text, syntax)
	case addr.Zone() != "":
		return addr, fmt.Errorf("%.60q has a zone: name the link with @INTERFACE instead", text)
	case addr.IsUnspecified() || addr.IsMulticast():
		return addr, fmt.Errorf("no host can hold %s: write the address that keepalived moves", addr)
	}
	return addr, nil
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// CleanName returns the name under which a VIP appears in attributes and keys.
// A clean name is returned unchanged.
func CleanName(written string) string {
	name := unsafeInName.ReplaceAllString(written, "_")
	if name == "" || name == "held" || strings.ContainsAny(name[:1], "-0123456789") {
		return "_" + name
	}
	return name
}

// Names maps the clean names in use to how each was written.
type Names map[string]string

// Add takes a name into use and returns it clean.
func (n Names) Add(written string) (string, error) {
	name := CleanName(written)
	other, taken := n[name]
	switch {
	case len(name) > maxNameLength:
		return "", fmt.Errorf("VIP name %.40q... is longer than %d characters: shorten it", written, maxNameLength)
	case taken && other == written:
		return "", fmt.Errorf("VIP name %q is used twice: rename one, or list both addresses in one VIP with a comma", written)
	case taken:
		return "", fmt.Errorf("VIP names %q and %q both become %q: rename one", other, written, name)
	}
	n[name] = written
	return name, nil
}
