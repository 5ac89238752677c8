//go:build e2e

package keepalived

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// generator writes configurations that mix every feature, and that keepalived
// still starts with.
type generator struct {
	*rand.Rand
	files       tree
	definitions []string
}

func generate(seed uint64) (string, tree) {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), files: tree{}}
	body := twoScripts
	if g.IntN(2) == 0 {
		body += g.block("vrrp_sync_group g", g.block("group", "i0", "i2"), g.pick("", "sync_group_tracking_weight"), g.scripts())
	}
	for i := range 3 + g.IntN(6) {
		body += g.relocate(g.instance(i)) + "\n"
	}
	conf := "$NET=192.0.2\n" + strings.Join(g.definitions, "") + body
	return strings.ReplaceAll(conf, "\n", g.pick("\n", "\r\n")), g.files
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) instance(i int) string {
	parts := []string{
		"interface " + g.pick("eth0", "eth1"),
		fmt.Sprint("virtual_router_id ", i+1),
		g.pick("", "priority 255", "priority 50", "state MASTER", "colour red"),
		g.pick("", "", "native_ipv6", "unicast_peer { 192.0.2.250 }", "unicast_peer { 2001:db8::ff }"),
		g.block("authentication", "auth_type PASS", "auth_pass "+secret),
		g.scripts(),
		g.relocate(g.block("virtual_ipaddress", g.addresses()...)),
		g.block("virtual_ipaddress_excluded", g.addresses()...),
		// keepalived insists on an address of the instance's family.
		g.block("virtual_ipaddress", fmt.Sprint("198.51.100.", i+1), fmt.Sprint("2001:db8:1::", i+1)),
	}
	g.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return g.block(fmt.Sprintf(g.pick("vrrp_instance i%d", "vrrp_instance\t\"i%d\""), i), parts...)
}

func (g *generator) scripts() string {
	return g.block("track_script", g.pick("", "s", "s weight 7", "x"), g.pick("", "w", "w weight 0", "w weight 9"))
}

func (g *generator) addresses() []string {
	lines := make([]string, g.IntN(5))
	for i := range lines {
		address := g.pick("192.0.2.%d", "${NET}.%d", `"192.0.2.%d"`, "2001:db8::%d", "192.0.2.0%d", "<%d>",
			"~SEQ(n,3) ${NET}.%d${n}", "~SEQx(n,9,11) 2001:db8::%d:${n}", "~LST(n,1,7) ~SEQ(m,2,1) 2001:db8::%d:${n}${m}")
		lines[i] = g.pick("", "", "", "@n1 ", "@n2 ", "@^n1 ", "@^n2 ") + fmt.Sprintf(address, 1+g.IntN(24)) +
			g.pick("", "", "/24", "/99", " dev eth1", " dev", " brd +", " label x", " stray")
	}
	return append(lines, "") // keeps the closing brace off a conditional or repeated line
}

func (g *generator) block(head string, lines ...string) string {
	text := head + g.pick(" {\n", "{\n", "\n{\n", " { # {\n", "\t{ ")
	if len(lines) > 0 && strings.HasPrefix(lines[0], "include") {
		text += "\n"
	}
	for i, l := range lines {
		if i > 0 {
			text += g.pick("\n", "\n  ", "\n\t", " ! }\n", "\n\n")
		}
		text += l
	}
	if strings.Contains(lines[len(lines)-1], "include") || strings.Contains(lines[len(lines)-1], "$M") {
		text += "\n"
	}
	return text + g.pick("\n}\n", " }\n", "}\n")
}

// relocate may move text to an included file or a multi-line variable.
func (g *generator) relocate(text string) string {
	switch choice := g.IntN(4); {
	case strings.Contains(text, "include"):
	case choice == 0:
		name := fmt.Sprintf("d/%d-", len(g.files))
		g.files[name+"x.conf"] = text
		return g.pick("include ", "includer ", "includem ") + name + g.pick("x.conf", "*.conf", "{x,y}.conf", "[w-y].con?")
	case choice == 1:
		name := fmt.Sprint("$M", len(g.definitions))
		g.definitions = append(g.definitions, name+"= \\\n"+strings.ReplaceAll(strings.TrimSpace(text), "\n", " \\\n")+"\n")
		return name
	}
	return text
}
