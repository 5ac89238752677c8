package keepalived

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// instance is a vrrp_instance while it is being read.
type instance struct {
	Instance
	tracks
	advertised  []address
	excluded    []address
	family      int // 32 or 128, from the first statement that implies one
	hasPriority bool
	acceptMode  string // the last of accept and no_accept, if any
	group       *syncGroup
	timingSettings
	linkSettings

	dontTrackPrimary bool
	unknownInterface bool
}

func (p *parser) parseInstance(head statement) {
	name, ok := p.named(head)
	if !ok || !p.count(head.at, 1, maxInstances, "instances") {
		return
	}
	if fromEnvironment(name) {
		p.failOnEnvironment(head.at, "the name of a vrrp_instance")
	}
	in := &instance{Instance: Instance{Name: name, Priority: defaultPriority, At: head.at}, timingSettings: timingSettings{}}
	p.instances = append(p.instances, in)
	depth := len(p.scanner.open)
	p.block(head, func(st statement) { p.instanceStatement(in, st) })
	p.readOn(in, depth)
}

// readOn reads the rest of an instance that the "}" of an unknown block has
// ended early, until only depth braces are open. keepalived 2.2 loses that
// rest, but a newer one may know the block, and an address too many does less
// harm than a VIP too few.
func (p *parser) readOn(in *instance, depth int) {
	for len(p.scanner.open) > depth {
		st, ok := p.next()
		switch {
		case !ok:
			return
		case st.is("vrrp_instance"):
			p.unread = &st
			return
		case vipKeywords[st.words[0]]:
			p.warn(st.at, "kept %s, which follows an unknown block; a keepalived that does not know that block skips it", quote(st.words[0]))
		}
		if !st.is("}") {
			p.instanceStatement(in, st)
		}
	}
}

func (p *parser) instanceStatement(in *instance, st statement) {
	in.noteLinks(st)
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
		p.setInterface(in, st)
	case "dont_track_primary":
		in.dontTrackPrimary = true
	case "accept", "no_accept":
		in.acceptMode = keyword
	case "priority":
		p.setPriority(in, st)
	case "state":
		if p.argument(st) == "MASTER" && !in.hasPriority {
			in.Priority = OwnerPriority
		}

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
	case "auth_hmac":
		p.skipBlock(st)
	default:
		if in.note(st); !p.trackList(&in.tracks, st) && !instanceSettings[keyword] {
			p.unknown(st)
		}
	}
}

func (p *parser) setInterface(in *instance, st statement) {
	switch name := p.argument(st); {
	case fromEnvironment(name):
		in.Interface, in.unknownInterface = "", true
		p.warn(st.at, "skipped interface: its name comes from keepalived's environment")
	case len(name) > maxInterfaceName:
		p.warn(st.at, "skipped interface %s: the name is too long", quote(name))
	default:
		in.Interface, in.unknownInterface = name, false
	}
}

func (p *parser) setPriority(in *instance, st statement) {
	word := p.argument(st)
	in.hasPriority = true
	if in.Priority, _ = strconv.Atoi(word); in.Priority < 1 || in.Priority > OwnerPriority {
		in.Priority = defaultPriority
	}
	if fromEnvironment(word) || strings.Contains(word, randomMark) {
		p.warn(st.at, "took priority %d: only keepalived knows the real one", defaultPriority)
	}
}

func (p *parser) advertise(in *instance, entry statement) {
	addr, ok := p.address(entry)
	if !ok {
		return
	}
	if in.adopt(addr.Addr); addr.BitLen() != in.family {
		p.warn(entry.at, "skipped address %s: the instance is of the other family; move it to virtual_ipaddress_excluded", addr.Addr)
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
func (in *instance) isOwner() bool { return in.Priority == OwnerPriority }

// setAcceptMode fills Strict and NoAccept. In strict mode only VRRP 3 obeys accept.
func (in *instance) setAcceptMode(global timingSettings) {
	in.Strict = isOn(cmp.Or(in.timingSettings["strict_mode"], global["vrrp_strict"]))
	in.NoAccept = in.acceptMode == "no_accept" || in.Strict && (in.acceptMode == "" || in.version(global) == 2)
}

// setAddresses fills Placement, and Addresses and Links from the first line of each address.
func (in *instance) setAddresses() {
	in.Placement = in.placement()
	seen := map[netip.Addr]bool{}
	for _, address := range slices.Concat(in.advertised, in.excluded) {
		if seen[address.Addr] {
			continue
		}
		seen[address.Addr] = true
		in.Addresses = append(in.Addresses, address.Addr)
		if address.link != "" {
			if in.Links == nil {
				in.Links = map[netip.Addr]string{}
			}
			in.Links[address.Addr] = address.link
		}
	}
}
