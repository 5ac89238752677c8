package keepalived

import (
	"slices"
	"strings"
)

// form is a configuration that keepalived starts with, on a host named n1. The
// e2e test holds each one against the real program.
type form struct {
	name  string
	conf  string
	want  string // as summary writes it
	warn  string // part of a warning; if empty, there must be none
	files tree
}

func allForms() []form {
	return slices.Concat(layoutForms, addressForms, expansionForms, includeForms, scriptForms)
}

var (
	a1 = vrrp("a", vips("192.0.2.1"))
	b2 = vrrp("b", vips("192.0.2.2"))
	c3 = vrrp("c", vips("192.0.2.3"))
)

// newerForms need a keepalived after 2.2, or values that only it knows, so the
// e2e test leaves them out.
var newerForms = []form{
	{name: "auth_hmac", conf: vrrp("a", block("auth_hmac", "key 1 "+secret, "active_key 1"), vips("192.0.2.1")) + b2, want: "a=.1 b=.2"},
	{name: "newer keywords", conf: vrrp("a", "v3_checksum_as_v2", "timer_expired_backup 2", "thread_timer_expired", "owner_ignore_adverts", vips("192.0.2.1")), want: "a=.1"},
	{name: "unknown block", conf: vrrp("a", vips("192.0.2.1"), block("extra", "x"), vips("192.0.2.9")) + b2, want: "a=.1,.9 b=.2", warn: "follows an unknown block"},
	{name: "nested unknown blocks", conf: vrrp("a", block("extra", block("inner", "x"), block("inner")), block("more"), excluded("192.0.2.1")) + b2, want: "a=.1 b=.2", warn: "follows an unknown block"},
	{name: "unknown block in a known one", conf: vrrp("a", block("authentication", block("key", secret)), vips("192.0.2.1")) + b2, want: "a=.1 b=.2", warn: "follows an unknown block"},
	{name: "known keyword with a block", conf: vrrp("a", block("use_vmac", "x"), vips("192.0.2.1")) + b2, want: "a=.1 b=.2", warn: "follows an unknown block"},
	{name: "environment beside the VIPs", conf: vrrp("a", block("authentication", "auth_pass ${_ENV PASS}"), block("unicast_peer", "${_ENV PEER}"), "advert_int ${_ENV EVERY}", vips("192.0.2.1")), want: "a=.1"},
	{name: "interface from the environment", conf: vrrp("a", "interface ${_ENV LINK}", vips("192.0.2.1")), want: "a=.1", warn: "skipped interface"},
	{name: "random priority", conf: vrrp("a", "priority ${_RANDOM 1 200}", vips("192.0.2.1")), want: "a=.1", warn: "took priority 100"},
	{name: "priority from the environment", conf: vrrp("a", "priority ${_ENV RANK}", vips("192.0.2.1")), want: "a=.1", warn: "took priority 100"},
}

var layoutForms = []form{
	{name: "one-line blocks", conf: vrrp("a", "authentication { auth_type PASS; auth_pass "+secret+" }", "virtual_ipaddress{192.0.2.1}virtual_ipaddress_excluded { 192.0.2.2 }"), want: "a=.1,.2"},
	{name: "whole instance on a line", conf: "vrrp_instance a { interface eth0 virtual_router_id 1\nvirtual_router_id 1\nvirtual_ipaddress { 192.0.2.1 }}" + b2, want: "a=.1 b=.2"},
	{name: "block keyword after a setting", conf: vrrp("a", "priority 9 virtual_ipaddress { 192.0.2.1 }") + b2, want: "b=.2", warn: "out of place"},
	{name: "brace after an address", conf: vrrp("a", "virtual_ipaddress {", "192.0.2.1", "192.0.2.2/24}"), want: "a=.1,.2"},
	{name: "brace after a comment", conf: vrrp("a", "virtual_ipaddress # here", "", "! now", "{ 192.0.2.1", "}"), want: "a=.1"},
	{name: "words after a block keyword", conf: vrrp("a", block("virtual_ipaddress 192.0.2.9", "192.0.2.1")), want: "a=.1", warn: "words after"},
	{name: "unknown keyword", conf: "colour red\n" + vrrp("a", "colour blue", vips("192.0.2.1")), want: "a=.1", warn: ":1: skipped an unknown"},
	{name: "unknown block around an instance", conf: block("extra", a1) + b2, want: "a=.1 b=.2", warn: "unknown"},
	{name: "instance in global_defs", conf: block("global_defs", a1) + b2, want: "b=.2", warn: "out of place"},
	{name: "instance in virtual_server", conf: block("virtual_server 192.0.2.9 80", block("real_server 192.0.2.8 80"), a1) + b2, want: "b=.2", warn: "out of place"},
	{name: "instance in an instance", conf: vrrp("a", vips("192.0.2.1"), "vrrp_instance b {", vips("192.0.2.2"), "}"), want: "a=.1,.2", warn: "out of place"},
	{name: "other blocks", conf: block("global_defs", block("notification_email", "a@example.com")) + block("garp_group", "garp_interval 1", block("interfaces", "eth1")) + block("static_routes") + vrrp("a", block("track_interface", "eth1"), block("virtual_rules"), vips("192.0.2.1")), want: "a=.1"},
	{name: "net_namespace out of place", conf: block("global_defs", "net_namespace blue") + a1, want: "a=.1"},
	{name: "same name twice", conf: a1 + vrrp("a", vips("192.0.2.9")) + b2, want: "a=.1 b=.2", warn: "already defined"},
	{name: "names differ in case", conf: a1 + vrrp("A", vips("192.0.2.2")), want: "a=.1 A=.2"},
	{name: "no name", conf: block("vrrp_instance", vips("192.0.2.9")) + b2, want: "b=.2", warn: "exactly one name"},
	{name: "two names", conf: vrrp("a x", vips("192.0.2.9")) + b2, want: "b=.2", warn: "exactly one name"},
	{name: "quoted name", conf: vrrp(`"my #1 {vip}"`, vips("192.0.2.1")) + vrrp("'b'", vips("192.0.2.2")), want: "my #1 {vip}=.1 'b'=.2"},
	{name: "quoted keyword", conf: vrrp("a", block(`"virtual_ipaddress"`, "192.0.2.1")), want: "a=.1"},
	{name: "upper-case keyword", conf: vrrp("a", block("VIRTUAL_IPADDRESS", "192.0.2.1")) + b2, want: "b=.2", warn: "unknown"},
	{name: "open quote", conf: vrrp("a", vips(`192.0.2.1 "x`, `"192.0.2.9`)), want: "a=.1", warn: "never closed"},
	{name: "braces in a quoted script", conf: vrrp("a", `notify "/bin/echo } ${x} #"`, vips("192.0.2.1")), want: "a=.1"},
	{name: "escaped comment", conf: vrrp("a", vips(`192.0.2.1\#x`)), want: "a=.1"},
	{name: "backslash ends a comment", conf: vrrp("a", vips(`192.0.2.9 # x \`, "192.0.2.1")), want: "a=.1", warn: "not an IP address"},
	{name: "long comment", conf: vrrp("a", vips("#"+strings.Repeat("x", maxLine-1)+"192.0.2.1")), want: "a=.1", warn: "longer than 1023"},
	{name: "CRLF and no final newline", conf: strings.TrimSpace(strings.ReplaceAll(a1, "\n", "\r\n")), want: "a=.1"},
	{name: "stray CR", conf: vrrp("a", vips("192.0.2.1\r192.0.2.9", "192.0.2.2\r \r")), want: "a=.1,.2", warn: "carriage return"},
	{name: "tabs and form feeds", conf: strings.ReplaceAll(a1, " ", "\t") + "\f\n" + b2, want: "a=.1 b=.2"},
	{name: "Latin-1 comment", conf: "# caf\xe9\xa0\n" + a1, want: "a=.1"},
	{name: "BOM before a comment", conf: "\ufeff! x\n" + a1, want: "a=.1", warn: "byte-order mark"},
	{name: "BOM before an instance", conf: "\ufeff" + a1 + b2, want: "b=.2", warn: "byte-order mark"},
	{name: "non-breaking space", conf: vrrp("a", vips("\u00a0192.0.2.9", "192.0.2.1")), want: "a=.1", warn: "non-breaking space"},
	{name: "password on its own line", conf: vrrp("a", "auth_pass="+secret, secret, vips("auth_pass:"+secret, "192.0.2.1")), want: "a=.1", warn: "unknown"},
}

var addressForms = []form{
	{name: "repeated blocks", conf: vrrp("a", excluded("192.0.2.3"), vips("192.0.2.2"), vips("192.0.2.1"), excluded("192.0.2.4")), want: "a=.2,.1,.3,.4"},
	{name: "only excluded", conf: vrrp("a", excluded("2001:db8::1", "192.0.2.1")), want: "a=2001:db8::1,.1"},
	{name: "empty block", conf: vrrp("a", vips()) + b2, want: "b=.2", warn: "has no address"},
	{name: "repeated address", conf: vrrp("a", vips("192.0.2.1/24", "192.0.2.1"), excluded("192.0.2.1")) + vrrp("b", vips("192.0.2.1")), want: "a=.1 b=.1"},
	{name: "over 20 addresses", conf: vrrp("a", vips("~SEQ(n,22) 192.0.2.$n")), want: "a=.1,.2,.3,.4,.5,.6,.7,.8,.9,.10,.11,.12,.13,.14,.15,.16,.17,.18,.19,.20,.21,.22"},
	{name: "two on a line", conf: vrrp("a", vips("192.0.2.1 192.0.2.9")), want: "a=.1", warn: "a line holds one address"},
	{name: "quoted address", conf: vrrp("a", vips(`"192.0.2.1/24"`, `'192.0.2.9'`, `"192.0.2.8 dev eth0"`, `""`)), want: "a=.1", warn: "not an IP address"},
	{name: "invalid addresses", conf: vrrp("a", vips("192.0.2.09", "192.0.2.256", "192.0.2", "192.0.2.9;", "192.0.2.8,", "192.0.2.5-7", "vip.example.com", "default", "192.0.2.1")), want: "a=.1", warn: `"192.0.2.09": it is not a valid`},
	{name: "IPv6 spellings", conf: vrrp("a", excluded("2001:0DB8::0001", "fe80::9%eth0", "[2001:db8::9]", "2001:db8::00009", "::ffff:192.0.2.1", "::ffff:192.0.2.01", "2001:db8:1:2:3:4:5::", "2001:db8:1:2:3:4:5::6")), want: "a=2001:db8::1,::ffff:192.0.2.1,2001:db8:1:2:3:4:5:0", warn: "skipped"},
	{name: "bad prefix lengths", conf: vrrp("a", vips("192.0.2.1/33", "192.0.2.2/", "192.0.2.3/x", "192.0.2.4/255.255.255.0", "192.0.2.5/24;", "192.0.2.6/-1", "192.0.2.7 /24")), want: "a=.1,.2,.3,.4,.5,.6,.7", warn: "prefix length"},
	{name: "good options", conf: vrrp("a", vips("192.0.2.1/24 brd + dev eth1 label eth1:a scope link", "192.0.2.2 peer 192.0.2.99 no_track noprefixroute"), excluded("2001:db8::1 preferred_lft forever -nodad home")), want: "a=.1,.2,2001:db8::1"},
	{name: "ignored options", conf: vrrp("a", vips("192.0.2.1 colour red", "192.0.2.2 scope x", "192.0.2.3 peer x", "192.0.2.4 track_group")), want: "a=.1,.2,.3,.4", warn: `"colour"`},
	{name: "fatal options", conf: vrrp("a", vips("192.0.2.4 dev", "192.0.2.5 dev eth0 dev eth0", "192.0.2.6 brd x", "192.0.2.7 label eth0:0123456789a", "192.0.2.8 scope", "192.0.2.1 label eth0:0123456789"), excluded("2001:db8::9 brd +")), want: "a=.1", warn: "dev has no value"},
	{name: "IPv4 first", conf: vrrp("a", vips("192.0.2.1", "2001:db8::9", "192.0.2.2")), want: "a=.1,.2", warn: "other family"},
	{name: "IPv6 first", conf: vrrp("a", vips("192.0.2.9 dev", "2001:db8::1", "192.0.2.9")), want: "a=2001:db8::1", warn: "other family"},
	{name: "family from unicast_peer", conf: vrrp("a", block("unicast_peer", "x", "2001:db8::99/64"), vips("192.0.2.9", "2001:db8::1")), want: "a=2001:db8::1", warn: "other family"},
	{name: "family from unicast_src_ip", conf: vrrp("a", "unicast_src_ip 192.0.2.98/24", block("unicast_peer", "192.0.2.99"), vips("2001:db8::9", "192.0.2.1")), want: "a=.1", warn: "other family"},
	{name: "family from mcast_dst_ip", conf: vrrp("a", "mcast_dst_ip ff02::99", vips("192.0.2.9", "2001:db8::1")), want: "a=2001:db8::1", warn: "other family"},
	{name: "family from native_ipv6", conf: vrrp("a", "native_ipv6", vips("192.0.2.9", "2001:db8::1")), want: "a=2001:db8::1", warn: "other family"},
	{name: "family set too late", conf: vrrp("a", vips("192.0.2.1"), "native_ipv6", block("unicast_peer", "2001:db8::99")), want: "a=.1"},
	{name: "last interface wins", conf: vrrp("a", "interface eth1", "interface eth0123456789abc", vips("192.0.2.1")), want: "a=.1", warn: "too long"},
	{name: "angle placeholder", conf: vrrp("a", vips("<VIP>", "$VIP", "192.0.2.1")), want: "a=.1", warn: `"<VIP>"`},
	{name: "at-sign placeholder", conf: vrrp("a", vips("@VIP@", "192.0.2.1")), want: "a=.1", warn: `"@VIP@"`},
	{name: "undefined variable", conf: vrrp("a", vips("192.0.2.1", "${VIP}", "192.0.2.9")) + b2, want: "a=.1 b=.2", warn: `"${VIP}" is undefined`},
	{name: "Jinja placeholder", conf: vrrp("a", vips("192.0.2.1", "{{ vip }}", "192.0.2.9")) + b2, want: "a=.1 b=.2", warn: "template placeholder"},
}

const instanceMacro = `$I= \
vrrp_instance i${N} { \
  interface eth0 \
  # a comment \
  virtual_router_id $N \
  virtual_ipaddress { \
    @n1 192.0.2.$N \
    @n2 192.0.2.99 \
  } \
}
`

var expansionForms = []form{
	{name: "conditionals", conf: vrrp("a", vips("@n1\t192.0.2.1", "@N1 192.0.2.9", "@n 192.0.2.9", "@^n 192.0.2.2", "@n1", "@^ 192.0.2.3", "@ n1 192.0.2.9")), want: "a=.1,.2,.3"},
	{name: "two conditionals", conf: vrrp("a", vips("@^n2 @^n3 192.0.2.9", "192.0.2.1")), want: "a=.1", warn: "not an IP address"},
	{name: "conditional after a brace", conf: vrrp("a", "virtual_ipaddress { @n2 192.0.2.9", "@n1 192.0.2.1 }", "@n2 virtual_ipaddress { 192.0.2.8 }"), want: "a=.1"},
	{name: "conditional definition", conf: "@n1 $V=192.0.2.1\n@n2 $V=192.0.2.9\n$ONLY_HERE=@n1\n" + vrrp("a", vips("$ONLY_HERE $V")), want: "a=.1"},
	{name: "late binding", conf: "$V=192.0.2.${N}\n$E=\n" + vrrp("a", vips("$N=1", "$V", "$N= 2 # two", "${E}${V}/24")), want: "a=.1,.2"},
	{name: "variable needs a delimiter", conf: "$V=192.0.2.9\n$W =192.0.2.8\n" + vrrp("a", vips("$V/24", "$W", "192.0.2.1")), want: "a=.1", warn: "unknown"},
	{name: "variable in a name", conf: "$V1=192.0.2.1\n$N=1\n" + vrrp("a", vips("${V${N}}")), want: "a=.1"},
	{name: "variable holds a block", conf: "$B=virtual_ipaddress { 192.0.2.1 }\n" + vrrp("a", "$B"), want: "a=.1"},
	{name: "built-ins", conf: vrrp(`"${_INSTANCE}${_HASH}${_BANG}"`, "garp_master_delay ${_RANDOM 1 200}", vips("192.0.2.1${_HASH}x")), want: "n1#!=.1"},
	{name: "built-in redefined", conf: "$_PWD=1\n" + vrrp("a", vips("192.0.2.$_PWD")), want: "a=.1"},
	{name: "multi-line", conf: instanceMacro + "$N=1\n$I\n$N=2\n${I}\n", want: "i1=.1 i2=.2"},
	{name: "multi-line with CRLF", conf: strings.ReplaceAll(instanceMacro+"$N=1\n$I\n", "\n", "\r\n"), want: "i1=.1"},
	{name: "nested multi-line", conf: instanceMacro + "$TWO=$N=1 \\\n$I \\\n$N=2 \\\n$I\n$TWO\n" + c3, want: "i1=.1 i2=.2 c=.3"},
	{name: "blank line ends a value", conf: "$V=192.0.2.1 \\\n192.0.2.2 \\\n\n" + vrrp("a", vips("$V")), want: "a=.1,.2"},
	{name: "comment ends a value", conf: "$V=192.0.2.1 \\\n# x\n192.0.2.9\n" + vrrp("a", vips("$V")), want: "a=.1", warn: "unknown"},
	{name: "multi-line only at the end", conf: "$V=192.0.2.8 \\\n192.0.2.9\n$W=\\\n192.0.2.1\n" + vrrp("a", vips("$V dev eth0", "$W dev eth0")), want: "a=.1", warn: `"$V"`},
	{name: "loop of instances", conf: instanceMacro + "~SEQ(N, 2) $I\n~LST(N, 7, 5) $I\n", want: "i1=.1 i2=.2 i7=.7 i5=.5"},
	{name: "loop in a multi-line", conf: "$V=~SEQ(n,${m}1,${m}2) 192.0.2.$n \\\n192.0.2.$m\n" + vrrp("a", vips("~SEQ(m,2) $V")), want: "a=.11,.12,.1,.21,.22,.2"},
	{name: "sequence bounds", conf: "$TO=11\n" + vrrp("a", vips("~SEQ(n,3,2) 192.0.2.$n", "~SEQ ( n , 010, 2, $TO ) 192.0.2.$n", "~SEQ(n,0x14,-5,14)192.0.2.$n", "~SEQ(n,0) 192.0.2.10$n", "~SEQ(n,,1) 192.0.2.20$n")), want: "a=.3,.2,.8,.10,.20,.15,.101,.100,.200,.201"},
	{name: "hexadecimal and nested", conf: vrrp("a", vips("~SEQx(h,9,10) ~SEQ(l,2) 2001:db8::${h}:${l}")), want: "a=2001:db8::9:1,2001:db8::9:2,2001:db8::a:1,2001:db8::a:2"},
	{name: "loop after a brace", conf: vrrp("a", "virtual_ipaddress { ~SEQ(n,2) 192.0.2.${n}", "}"), want: "a=.1,.2"},
	{name: "lists", conf: vrrp("a", vips("~LST({t, u}, {1,2}, { 3 }, 4 ) 192.0.2.${t}${u}", "~LST(t,5,6) ~SEQ(u,2) 192.0.2.${t}${u}")), want: "a=.12,.3,.4,.51,.52,.61,.62"},
	{name: "malformed loops", conf: vrrp("a", vips("~SEQ(n,1,0,2) 192.0.2.9", "~SEQ(n,2,1,1) 192.0.2.9", "~SEQ(n) 192.0.2.9", "~SEQ(n,08) 192.0.2.9", "~SEQx(n,-1,1) 192.0.2.9", "~SEQ(n,1,1,1,1) 192.0.2.9", "~LST(n,{1,2}) 192.0.2.9", "~LST(n) 192.0.2.9", "~LST(n,a b) 192.0.2.9", "192.0.2.1")), want: "a=.1", warn: "malformed ~SEQ"},
}

var includeForms = []form{
	{name: "glob order", conf: "include d/*\n", files: tree{"d/a": a1, "d/B": b2, "d/.c": c3}, want: "b=.2 a=.1"},
	{name: "brace order", conf: "includea {d/{c,a},b}.conf\n", files: tree{"d/a.conf": a1, "b.conf": b2, "d/c.conf": c3}, want: "c=.3 a=.1 b=.2"},
	{name: "brackets", conf: "include d/[\\!ac]\ninclude d/[[:digit:]]?\ninclude e/[^b]\n", files: tree{"d/a": vrrp("x", vips("192.0.2.9")), "d/b": b2, "d/1x": a1, "e/c": c3}, want: "b=.2 a=.1 c=.3"},
	{name: "wildcard directory", conf: "include d/*/x\n", files: tree{"d/p/x": a1, "d/p-q/x": b2, "d/r/y": c3, "d/s": c3}, want: "b=.2 a=.1"},
	{name: "relative to the includer", conf: "include l/x\ninclude c\n", files: tree{"l@": "d/e", "d/e/x": "include ../a\n", "d/a": a1, "a": b2, "c": c3}, want: "a=.1 c=.3"},
	{name: "linked file", conf: "include x\n", files: tree{"x@": "d/x", "d/x": "include a\n", "d/a": b2, "a": a1}, want: "a=.1"},
	{name: "directory looks like a pattern", conf: "include d*/x\n", files: tree{"d[1]/x": "include a\n", "d[1]/a": a1}, want: "a=.1"},
	{name: "spaces in a name", conf: "include\t my file # x\n", files: tree{"my file": a1}, want: "a=.1"},
	{name: "escapes in a name", conf: `include d\/a\ \*.`, files: tree{"d/a x.": b2, "d/a *.": a1}, want: "a=.1"},
	{name: "quoted include", conf: "include \"b\"\n" + a1, files: tree{"b": b2}, want: "a=.1", warn: "quotes"},
	{name: "block spans files", conf: "include head\n192.0.2.1\n}\n}\n", files: tree{"head": "vrrp_instance a {\ninterface eth0\nvirtual_router_id 1\nvirtual_ipaddress {"}, want: "a=.1"},
	{name: "variables span files", conf: "include v\n" + vrrp("a", vips("$V")), files: tree{"v": "$V=192.0.2.1"}, want: "a=.1"},
	{name: "included twice", conf: vrrp("a", "include v") + vrrp("b", "include v"), files: tree{"v": vips("192.0.2.1")}, want: "a=.1 b=.1"},
	{name: "conditional include", conf: "@n1 include a\n@n2 include b\n", files: tree{"a": a1, "b": b2}, want: "a=.1"},
	{name: "variable in an include", conf: "include ${_PWD}/d/${_INSTANCE}\n", files: tree{"d/n1": a1}, want: "a=.1"},
	{name: "empty match", conf: "includem d/*.conf\ninclude d/empty\n" + a1, files: tree{"d/empty": ""}, want: "a=.1"},
	{name: "missing file", conf: "include x\nincluder y\nincludeb z\n" + a1, want: "a=.1", warn: `:1: skipped include "x": file does not exist`},
	{name: "missing alternative", conf: "includew {a,x}\n", files: tree{"a": a1}, want: "a=.1", warn: "braces"},
	{name: "unusable matches", conf: "include d/*\n", files: tree{"d/a": a1, "d/b*": b2, "d/c/c": c3, "d/d@": "gone", "d/e@": "/dev/null"}, want: "a=.1", warn: "executable"},
	{name: "include_check ends with its file", conf: "include g\ninclude x\n" + a1, files: tree{"g": block("global_defs", "include_check")}, want: "a=.1", warn: "does not exist"},
	{name: "include_check lifted", conf: block("global_defs", "include_check", "include_check -match") + "include x\n" + a1, want: "a=.1", warn: "does not exist"},
}

var twoScripts = block("vrrp_script s", `script "/bin/true x"`) + block("vrrp_script w", "script /bin/true", "weight -20")

func tracking(name, address string, entries ...string) string {
	return vrrp(name, vips(address), block("track_script", entries...))
}

var scriptForms = []form{
	{name: "script weights", conf: twoScripts + tracking("a", "192.0.2.1", "s", "w") + tracking("b", "192.0.2.2", "s weight 254", "w weight 0"), want: "a=.1+s:0+w:-20 b=.2+s:253+w:0"},
	{name: "odd weights", conf: twoScripts + tracking("a", "192.0.2.1", "s weight 3;", "w weight 300", "s") + tracking("b", "192.0.2.2", "s w", "w weight", "s weight 4 reverse"), want: "a=.1+s:3+w:-20 b=.2+s:4", warn: "out of range"},
	{name: "script defined too late", conf: tracking("a", "192.0.2.1", "s") + twoScripts, want: "a=.1", warn: "no such vrrp_script"},
	{name: "script without a command", conf: block("vrrp_script s", "weight 1") + tracking("a", "192.0.2.1", "s"), want: "a=.1", warn: "has no script"},
	{name: "script defined twice", conf: twoScripts + block("vrrp_script w", "script /bin/true") + tracking("a", "192.0.2.1", "w"), want: "a=.1+w:-20"},
	{name: "address owner", conf: twoScripts + vrrp("a", "state MASTER", vips("192.0.2.1"), block("track_script", "s", "w")), want: "a=.1+s:0", warn: "priority 255"},
	{name: "group scripts", conf: twoScripts + block("vrrp_sync_group g", "group { a b }", block("track_script", "w")) + tracking("a", "192.0.2.1", "s weight 1") + tracking("b", "192.0.2.2", "w weight 0") + c3, want: "a=.1+w:-20 b=.2+w:0 c=.3", warn: "in a sync group"},
	{name: "group keeps weights", conf: twoScripts + block("vrrp_sync_group g", block("group", "a", "x"), "sync_group_tracking_weight", block("track_script", "w")) + tracking("a", "192.0.2.1", "s weight 1", "w weight 5"), want: "a=.1+s:1+w:-20", warn: `member "x"`},
	{name: "group with an owner", conf: twoScripts + block("vrrp_sync_group g", "group { a b }", block("track_script", "w")) + vrrp("a", "priority 255", vips("192.0.2.1")) + b2, want: "a=.1+w:0 b=.2+w:0"},
	{name: "member of two groups", conf: twoScripts + block("vrrp_sync_group g", "group { a }") + block("vrrp_sync_group h", "group { a b }", block("track_script", "s")) + a1 + b2, want: "a=.1 b=.2+s:0", warn: "already in a sync group"},
	{name: "second group list", conf: twoScripts + block("vrrp_sync_group g", "group { a }", "group { b }", block("track_script", "s")) + a1 + b2, want: "a=.1 b=.2", warn: "second group"},
}
