package vip

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Reading is the state of every watched VIP.
type Reading struct {
	States        []State
	HostAddresses []netip.Addr
	// Problem and Partial are the Declaration's.
	Problem string
	Partial bool
	// Unknown means that the last read of the kernel failed. The rest is the
	// answer before it: it stands, but nothing may be started or stopped by it.
	Unknown bool
}

// Find returns the state of the named VIP.
func (r *Reading) Find(name string) (State, bool) {
	for _, s := range r.States {
		if s.Name == name {
			return s, true
		}
	}
	return State{}, false
}

// VIPs returns the VIPs that were read.
func (r *Reading) VIPs() []VIP {
	vips := make([]VIP, len(r.States))
	for i, s := range r.States {
		vips[i] = s.VIP
	}
	return vips
}

// HeldNames returns the names of the VIPs that are held.
func (r *Reading) HeldNames() []string {
	var held []string
	for _, s := range r.States {
		if s.Held() {
			held = append(held, s.Name)
		}
	}
	return held
}

// Undeclared returns the error for a name that Find did not find.
func (r *Reading) Undeclared(name string) error {
	return fmt.Errorf("VIP %.200q is not declared: %s", name, r.Declared())
}

// Declared lists the declared names, for a message.
func (r *Reading) Declared() string {
	if len(r.States) == 0 {
		return "no VIP is declared"
	}
	names := make([]string, len(r.States))
	for i, s := range r.States {
		names[i] = s.Name
	}
	return "the declared names are " + Abridge(names)
}

// Abridge joins names for a one-line message.
func Abridge(names []string) string {
	const most = 16
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// The names that Nomad knows the VIPs by. Besides the two whole keys there is
// vip.NAME.FIELD; see Key.
const (
	Driver           = "vip"
	DeviceVendor     = "keepalived"
	DeviceType       = "vip"
	AnyHeldKey       = "vip.held"
	HostAddressesKey = "unique.vip.host_addresses"

	FieldHeld       = "held"
	fieldAddress    = "address"
	fieldAddresses  = "addresses"
	fieldInterface  = "interface"
	fieldKeepalived = "require_keepalived"
)

// Key returns the attribute vip.NAME.FIELD.
func Key(name, field string) string { return "vip." + name + "." + field }

// SplitKey undoes Key. It returns empty strings for any other key.
func SplitKey(key string) (name, field string) {
	if parts := strings.Split(key, "."); len(parts) == 3 && parts[0] == "vip" {
		return parts[1], parts[2]
	}
	return "", ""
}

// IsKey reports whether an attribute or meta key is of a kind that nomad-vip
// writes, as opposed to a user's own that merely starts with "vip.".
func IsKey(key string) bool {
	switch _, field := SplitKey(key); field {
	case FieldHeld, fieldAddress, fieldAddresses, fieldInterface, fieldKeepalived:
		return true
	}
	return key == AnyHeldKey || key == HostAddressesKey
}

// Fields returns the VIP's attributes by field. None is empty, since Nomad
// takes an empty value for a deletion.
func (s State) Fields() map[string]string {
	fields := map[string]string{
		FieldHeld:       strconv.FormatBool(s.Held()),
		fieldAddress:    s.Addresses[0].String(),
		fieldAddresses:  JoinAddresses(s.Addresses),
		fieldKeepalived: strconv.FormatBool(s.RequireKeepalived),
	}
	if s.Interface != "" {
		fields[fieldInterface] = s.Interface
	}
	return fields
}

// Attributes returns the node attributes.
func (r *Reading) Attributes() map[string]string {
	attrs := map[string]string{AnyHeldKey: strconv.FormatBool(slices.ContainsFunc(r.States, State.Held))}
	for _, s := range r.States {
		for field, value := range s.Fields() {
			attrs[Key(s.Name, field)] = value
		}
	}
	if len(r.HostAddresses) > 0 {
		attrs[HostAddressesKey] = JoinAddresses(r.HostAddresses)
	}
	return attrs
}

// FromAttributes returns the VIPs that Attributes wrote, sorted by name.
func FromAttributes(attrs map[string]string) []VIP {
	var vips []VIP
	for key, value := range attrs {
		name, field := SplitKey(key)
		if field != fieldAddresses {
			continue
		}
		v := VIP{Name: name, Interface: attrs[Key(name, fieldInterface)], RequireKeepalived: attrs[Key(name, fieldKeepalived)] == "true"}
		// Not by Parse, which refuses some addresses that keepalived accepts.
		for text := range strings.SplitSeq(value, ",") {
			addr, _ := netip.ParseAddr(text)
			v.Addresses = append(v.Addresses, addr)
		}
		if v.wellFormed() { // else deleted, or not written by nomad-vip
			vips = append(vips, v)
		}
	}
	slices.SortFunc(vips, func(a, b VIP) int { return strings.Compare(a.Name, b.Name) })
	return vips
}
