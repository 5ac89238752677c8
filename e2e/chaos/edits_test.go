//go:build e2e || chaos

package chaos

import (
	"fmt"
	"strings"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// editConfig saves a keepalived.conf that keepalived is never to load, and which must therefore change nothing.
func editConfig(t target) func() {
	// A reload and an edit that the plugin finds together cannot be told apart.
	if !t.host.On() || t.reloaded[t.host] {
		return nil
	}
	conf := t.loadable[t.host]
	edits := []string{
		strings.Replace(conf, "vrrp_instance web", "vrrp_instance renamed", 1),
		strings.Replace(conf, lab.VIP, "192.0.2.101", 1),
		strings.Replace(conf, lab.VIP, t.host.IP, 1),
		conf[:strings.Index(conf, "vrrp_instance web")],
		conf[:t.dice.IntN(len(conf))],
		conf + lab.Instance("added", 52, t.host.IP),
		conf + "}}{\n",
	}
	t.host.Write(lab.KeepalivedConf, edits[t.dice.IntN(len(edits))])
	return func() { t.restoreConfig(t.host) }
}

// editAndReload gives the VIP a second address, changes that, or takes it away.
func editAndReload(t target) func() {
	second := []string{"", "192.0.2.110/24", "192.0.2.111/24"}[t.dice.IntN(3)]
	t.loadable[t.host] = strings.Replace(t.keepalivedConf, "    virtual_ipaddress {",
		fmt.Sprintf("    virtual_ipaddress_excluded {\n        %s\n    }\n    virtual_ipaddress {", second), 1)
	return reload(t)
}

func reload(t target) func() {
	if t.beforeLoading(t.host); len(t.host.PIDs(lab.Keepalived)) > 0 {
		t.host.ReloadKeepalived()
	}
	return nil
}

func (c *cluster) restoreConfig(h *lab.Host) {
	if h.On() {
		h.Write(lab.KeepalivedConf, c.loadable[h])
	}
}

// beforeLoading is called before anything that ends with keepalived reading its file.
func (c *cluster) beforeLoading(h *lab.Host) {
	c.reloaded[h] = true
	c.restoreConfig(h)
}
