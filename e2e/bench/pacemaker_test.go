//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// pacemaker is a lab with neither keepalived nor Nomad, in which Pacemaker keeps
// the VIP and a program together.
type pacemaker struct {
	*lab.Lab
	// totem is more lines for that block of corosync.conf.
	totem string
}

// startPacemaker returns once n1 serves the program on the VIP's ingressPort.
func startPacemaker(t *testing.T, p program, totem ...string) pacemaker {
	l := lab.Start(t, lab.Config{NoNomad: true, NoConsul: true, NoKeepalived: true})
	p.install(l)
	cluster := pacemaker{l, strings.Join(totem, "\n")}
	cluster.join(l.Clients...)
	l.N1.Write("/opt/resources.xml", pacemakerResources)
	l.N1.Sh("crm_attribute -n stonith-enabled -v false && cibadmin --create -o resources -x /opt/resources.xml && crm_resource --ban -r web -N n2")
	l.AwaitServing(ingressPort, l.N1)
	cluster.awaitIdle()
	return cluster
}

// join starts the daemons on hosts that have just booted, and waits until both nodes are online.
func (p pacemaker) join(hosts ...*lab.Host) {
	for _, h := range hosts {
		h.Write("/opt/corosync.conf", fmt.Sprintf(corosyncConf, p.totem, p.N1.IP, p.N2.IP))
		h.Sh(`set -e
			mount -t tmpfs tmpfs /etc/init.d && cp /opt/proxy /etc/init.d/ && mount -t tmpfs tmpfs /var/log && mount -t tmpfs tmpfs /dev/shm
			mkdir -p /var/lib/corosync /var/log/pacemaker /run/resource-agents
			install -d -o hacluster -g haclient /var/lib/pacemaker /var/lib/pacemaker/cib /var/lib/pacemaker/pengine /var/lib/pacemaker/cores`)
		h.Spawn("corosync", "corosync", "-f", "-c", "/opt/corosync.conf")
		p.Await("corosync", func() error { return lab.Equal(h.Try("corosync-cfgtool -s").Code, 0) })
		h.Spawn("pacemaker", "pacemakerd")
	}
	p.Await("Pacemaker's election", func() error {
		return lab.Contains(hosts[0].Try("crm_mon -1").Stdout, "with quorum", "Online: [ n1 n2 ]")
	})
}

// move starts a planned move, and does not wait for it.
func (p pacemaker) move(_, to *lab.Host) { p.N1.Sh("crm_resource --move -r web -N " + to.Name) }

// awaitIdle waits until Pacemaker has finished a move.
func (p pacemaker) awaitIdle() {
	p.Await("Pacemaker to be idle", func() error {
		return lab.Contains(p.N1.Try(`crmadmin -S "$(crmadmin -qD)"`).Stdout, "S_IDLE")
	})
}

// memory returns the RSS of Pacemaker and Corosync on one node, in MiB.
func (p pacemaker) memory() (sum float64) {
	for _, pid := range p.N1.PIDs(`^(corosync|pacemakerd|/usr/lib/pacemaker/)`) {
		sum += mebibytes(p.Lab, pid, "VmRSS")
	}
	return sum
}

const corosyncConf = `totem {
  version: 2
  cluster_name: lab
  %s
}
quorum {
  provider: corosync_votequorum
  two_node: 1
}
nodelist {
  node {
    name: n1
    nodeid: 1
    ring0_addr: %s
  }
  node {
    name: n2
    nodeid: 2
    ring0_addr: %s
  }
}
`

const pacemakerResources = `<group id="web">
  <primitive id="vip" class="ocf" provider="heartbeat" type="IPaddr2">
    <instance_attributes id="vip-attributes">
      <nvpair id="vip-ip" name="ip" value="` + lab.VIP + `"/>
      <nvpair id="vip-mask" name="cidr_netmask" value="24"/>
      <nvpair id="vip-nic" name="nic" value="eth0"/>
    </instance_attributes>
  </primitive>
  <primitive id="proxy" class="lsb" type="proxy"/>
</group>`
