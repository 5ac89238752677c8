package keepalived

import (
	"net/netip"
	"slices"
	"strconv"
)

// instance is a vrrp_instance while it is being read.
type instance struct {
	Instance
	advertised []netip.Addr
	excluded   []netip.Addr
	family     int // 32 or 128, from the first statement that implies one
	priority   int
	master     bool
	tracked    []Script
	group      *syncGroup
}

func (p *parser) parseInstance(head statement) {
	name, ok := p.named(head, func(name string) bool { return p.byName[name] != nil })
	if !ok || !p.within(head.at, len(p.instances)+1, MaxInstances, "instances") {
		return
	}
	in := &instance{Instance: Instance{Name: name, At: head.at}}
	p.instances = append(p.instances, in)
	p.byName[name] = in
	p.block(head, func(st statement) { p.instanceStatement(in, st) })
}

func (p *parser) instanceStatement(in *instance, st statement) {
	switch keyword := st.words[0]; keyword {
	case "virtual_ipaddress":
		p.list(st, func(entry statement) { p.advertise(in, entry) })
	case "virtual_ipaddress_excluded":
		p.list(st, func(entry statement) {
			if addr, ok := p.address(entry); ok {
				in.excluded = append(in.excluded, addr)
			}
		})
	case "interface":
		if name := p.argument(st); len(name) <= maxInterfaceName {
			in.Interface = name
		} else {
			p.warn(st.at, "skipped interface %s: the name is too long", quote(name))
		}
	case "track_script":
		p.list(st, func(entry statement) { in.tracked = p.track(in.tracked, entry) })
	case "priority":
		if in.priority, _ = strconv.Atoi(p.argument(st)); in.priority == 0 {
			in.priority = defaultPriority
		}
	case "state":
		in.master = p.argument(st) == "MASTER" || in.master

	case "native_ipv6":
		in.adopt(netip.IPv6Unspecified())
	case "unicast_src_ip", "mcast_src_ip", "mcast_dst_ip":
		in.adoptFrom(p.argument(st))
	case "unicast_peer":
		p.list(st, func(entry statement) { in.adoptFrom(entry.words[0]) })
	case "use_ipvlan":
		for _, word := range st.words[1:] {
			in.adoptFrom(word)
		}

	case "authentication", "virtual_routes", "virtual_rules":
		p.skipList(st)
	default:
		if trackLists[keyword] {
			p.skipList(st)
		} else if !instanceSettings[keyword] {
			p.unknown(st)
		}
	}
}

func (p *parser) advertise(in *instance, entry statement) {
	addr, ok := p.address(entry)
	if !ok {
		return
	}
	if in.adopt(addr); addr.BitLen() != in.family {
		p.warn(entry.at, "skipped address %s: the instance is of the other family; move it to virtual_ipaddress_excluded", addr)
		return
	}
	in.advertised = append(in.advertised, addr)
}

// adopt gives the instance the family of addr, unless it has one.
func (in *instance) adopt(addr netip.Addr) {
	if in.family == 0 {
		in.family = addr.BitLen()
	}
}

func (in *instance) adoptFrom(word string) {
	text, _ := cutAny(word, "-/")
	if addr, ok := parseAddr(text); ok {
		in.adopt(addr)
	}
}

// isOwner reports whether the instance has VRRP's fixed top priority.
func (in *instance) isOwner() bool {
	return in.priority == ownerPriority || in.priority == 0 && in.master
}

func (in *instance) allAddresses() []netip.Addr {
	seen := map[netip.Addr]bool{}
	return slices.DeleteFunc(slices.Concat(in.advertised, in.excluded), func(addr netip.Addr) bool {
		repeated := seen[addr]
		seen[addr] = true
		return repeated
	})
}
