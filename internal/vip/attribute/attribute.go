// Package attribute is the form in which Nomad carries a host's VIPs: node
// attributes, and the task events that name a gate's or guard's VIP.
package attribute

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// The names that Nomad knows the VIPs by. Besides the whole keys there is
// vip.NAME.FIELD; see Key.
const (
	Driver       = "vip"
	DeviceVendor = "keepalived"
	DeviceType   = "vip"

	AnyHeld       = "vip.held"
	HostAddresses = "unique.vip.host_addresses"
	// List says how far the list of VIPs can be trusted: ListCurrent, ListLastGood or ListPartial.
	List = "unique.vip.list"

	FieldHeld          = "held"
	fieldAddress       = "address"
	fieldAddresses     = "addresses"
	fieldInterface     = "interface"
	fieldLinks         = "links"
	fieldKeepalived    = "require_keepalived"
	fieldFormerNames   = "former_names"
	fieldExactLink     = "exact_link"
	fieldVMAC          = "vmac"
	fieldOtherPrefixes = "other_prefixes"
)

// The values of List. With the last two, keepalived's config cannot be read, and
// the driver's description says why.
const (
	ListCurrent  = "current"
	ListLastGood = "last_good"
	ListPartial  = "partial"
)

// Lag covers the 5 to 10 s that a client takes to tell the servers of a change.
const Lag = 15 * time.Second

// OfThisNode starts the keys that differ from node to node. They are not copied to node meta.
const OfThisNode = "unique.vip."

// Key returns the attribute vip.NAME.FIELD.
func Key(name, field string) string { return "vip." + name + "." + field }

// SplitKey undoes Key. It returns empty strings for any other key.
func SplitKey(key string) (name, field string) {
	if parts := strings.Split(key, "."); len(parts) == 3 && parts[0] == "vip" {
		return parts[1], parts[2]
	}
	return "", ""
}

// IsKey reports whether an attribute or meta key is of a kind that Of returns,
// as opposed to a user's own that merely starts with "vip.".
func IsKey(key string) bool {
	switch _, field := SplitKey(key); field {
	case FieldHeld, fieldAddress, fieldAddresses, fieldInterface, fieldLinks, fieldKeepalived, fieldFormerNames,
		fieldExactLink, fieldVMAC, fieldOtherPrefixes:
		return true
	}
	return key == AnyHeld || strings.HasPrefix(key, OfThisNode)
}

// Fields returns a VIP's attributes by field. None is empty, since Nomad takes
// an empty value for a deletion.
func Fields(s vip.State) map[string]string {
	var links []string
	for _, ip := range slices.SortedFunc(maps.Keys(s.Links), netip.Addr.Compare) {
		links = append(links, ip.String()+"@"+s.Links[ip])
	}
	fields := withoutEmpty(map[string]string{
		FieldHeld:          strconv.FormatBool(s.Held()),
		fieldAddress:       s.Addresses[0].String(),
		fieldAddresses:     vip.JoinAddresses(s.Addresses),
		fieldInterface:     s.Interface,
		fieldLinks:         strings.Join(links, " "), // a link's name can have a comma, but no space
		fieldKeepalived:    strconv.FormatBool(s.RequireKeepalived),
		fieldFormerNames:   strings.Join(s.FormerNames, ","),
		fieldOtherPrefixes: vip.JoinAddresses(s.OtherPrefixes),
	})
	if s.ExactLink {
		fields[fieldExactLink] = "true"
	}
	if s.VMAC != 0 {
		fields[fieldVMAC] = strconv.Itoa(s.VMAC)
	}
	return fields
}

// Of returns the node attributes for a reading.
func Of(r *vip.Reading) map[string]string {
	attrs := withoutEmpty(map[string]string{
		AnyHeld:       strconv.FormatBool(slices.ContainsFunc(r.States, vip.State.Held)),
		HostAddresses: vip.JoinAddresses(r.HostAddresses),
		List:          ListCurrent,
	})
	if r.Partial {
		attrs[List] = ListPartial
	} else if r.Problem != "" {
		attrs[List] = ListLastGood
	}
	for _, s := range r.States {
		for field, value := range Fields(s) {
			attrs[Key(s.Name, field)] = value
		}
	}
	return attrs
}

func withoutEmpty(attrs map[string]string) map[string]string {
	maps.DeleteFunc(attrs, func(_, value string) bool { return value == "" })
	return attrs
}

// VIPs returns the VIPs that Of wrote, sorted by name.
func VIPs(attrs map[string]string) []vip.VIP {
	var vips []vip.VIP
	for key := range attrs {
		if name, field := SplitKey(key); field == fieldAddresses {
			if v := readVIP(attrs, name); v.WellFormed() { // else deleted, or not written by nomad-vip
				vips = append(vips, v)
			}
		}
	}
	slices.SortFunc(vips, func(a, b vip.VIP) int { return strings.Compare(a.Name, b.Name) })
	return vips
}

func readVIP(attrs map[string]string, name string) vip.VIP {
	v := vip.VIP{Name: name, Interface: attrs[Key(name, fieldInterface)], RequireKeepalived: attrs[Key(name, fieldKeepalived)] == "true"}
	// Not by vip.Parse, which refuses some addresses that keepalived accepts.
	for text := range strings.SplitSeq(attrs[Key(name, fieldAddresses)], ",") {
		ip, _ := netip.ParseAddr(text)
		v.Addresses = append(v.Addresses, ip)
	}
	for pair := range strings.FieldsSeq(attrs[Key(name, fieldLinks)]) {
		text, link, _ := strings.Cut(pair, "@")
		if ip, err := netip.ParseAddr(text); err == nil {
			if v.Links == nil {
				v.Links = map[netip.Addr]string{}
			}
			v.Links[ip] = link
		}
	}
	v.ExactLink = attrs[Key(name, fieldExactLink)] == "true"
	v.VMAC, _ = strconv.Atoi(attrs[Key(name, fieldVMAC)])
	for text := range strings.SplitSeq(attrs[Key(name, fieldOtherPrefixes)], ",") {
		if p, err := netip.ParsePrefix(text); err == nil {
			v.IgnoredPrefixes = append(v.IgnoredPrefixes, p)
		}
	}
	if former := attrs[Key(name, fieldFormerNames)]; former != "" {
		v.FormerNames = strings.Split(former, ",")
	}
	return v
}

const (
	// SteerNamespaces lists, with commas between, the namespaces whose jobs may steer.
	SteerNamespaces = "unique.vip.steer_namespaces"
	// Advised is "true" while a watcher tells the plugin about drains, other hosts and moves.
	Advised = "unique.vip.advised"

	standingSuffix = ".standing"
)

// StandingKey returns the attribute that has a vip.Standing, as JSON.
func StandingKey(name string) string { return OfThisNode + name + standingSuffix }

// OfStandings returns the attributes for a host's standings, by VIP name.
func OfStandings(standings map[string]vip.Standing) map[string]string {
	attrs := make(map[string]string, len(standings))
	for name, s := range standings {
		text, _ := json.Marshal(s) // it has nothing that cannot be written
		attrs[StandingKey(name)] = string(text)
	}
	return attrs
}

// Standing returns what OfStandings wrote for a VIP. The device plugin publishes none.
func Standing(attrs map[string]string, name string) (s vip.Standing, published bool) {
	err := json.Unmarshal([]byte(attrs[StandingKey(name)]), &s)
	return s, err == nil
}

// MaySteer reports whether a node lets the jobs of a namespace steer.
func MaySteer(attrs map[string]string, namespace string) bool {
	return slices.Contains(strings.Split(attrs[SteerNamespaces], ","), namespace)
}
