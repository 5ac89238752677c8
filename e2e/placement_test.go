//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// unequalClients gives n1 all that the jobs below ask for. n2 lacks it, and n3 has room for only two allocations.
func unequalClients(h *lab.Host) {
	config := map[string]string{
		"n1": `
meta { rack = "r1" }
memory_total_mb = 20000
cni_config_dir  = "/opt/cni/config"
host_volume "certs" { path = "/opt/volume" }
host_volume "data[0]" { path = "/opt/volume" }
host_network "lan" { interface = "eth0" }`,
		"n2": `
meta { rack = "r2" }
memory_total_mb = 5000
cni_path        = "/opt/cni/none"
reserved { reserved_ports = "22,7000-7010" }
host_volume "certs" {
  path      = "/opt/volume"
  read_only = true
}
host_network "lan" {
  interface      = "eth0"
  reserved_ports = "7020"
}`,
		"n3": `
meta { rack = "r2" }
node_max_allocs = 2`,
	}
	h.Sh("mkdir -p /opt/volume /opt/cni/config")
	h.Write(lab.NomadDir+"/placement.hcl", "client {"+config[h.Name]+"\n}\n")
	if h.Name == "n1" {
		h.Write(lab.NomadDir+"/datacenter.hcl", `datacenter = "dc2"`)
		h.Write("/opt/cni/config/lab.conflist", `{"cniVersion": "0.4.0", "name": "lab", "plugins": [
		  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "dataDir": "/run/cni"}}]}`)
	}
}

func TestFollowerStaysWhereNomadWouldRefuseIt(t *testing.T) {
	l := start(t, lab.Config{Clients: 3, NoConsul: true, Prepare: unequalClients})
	n3 := l.Clients[2]
	volume := func(more string) string { return "volume \"v\" {\ntype = \"host\"\n" + more + "\n}" }
	port := func(more string) string { return "network {\nport \"p\" {\n" + more + "\n}\n}" }
	cases := []struct {
		name, job, group string
		secretsMB        int
		// sibling is where a second group of the job runs.
		sibling *lab.Host
		// reason and detail are the watcher's, and refusal is the scheduler's.
		reason, detail, refusal string
	}{
		{name: "hosts", job: "constraint { distinct_hosts = true }", sibling: l.N2,
			reason: "constraint_unmet", detail: "n2 runs another group", refusal: "filtered: distinct_hosts"},
		{name: "rack", job: `constraint { distinct_property = "${meta.rack}" }`, sibling: n3,
			reason: "constraint_unmet", detail: "distinct_property limit of 1", refusal: "filtered: distinct_property"},
		{name: "cni", group: `network { mode = "cni/lab" }`,
			reason: "constraint_unmet", detail: "no network of mode", refusal: "missing network"},
		{name: "writer", group: volume(`source = "certs"`),
			reason: "constraint_unmet", detail: "read-only", refusal: "missing compatible host volumes"},
		{name: "per-alloc", group: volume("source = \"data\"\nper_alloc = true"),
			reason: "constraint_unmet", detail: "data[0]", refusal: "missing compatible host volumes"},
		// Nomad adds constraints on the CNI plugins to such a job, as it does for Consul and Vault.
		{name: "bridge", group: `network { mode = "bridge" }`,
			reason: "constraint_unmet", detail: "plugins.cni.version", refusal: "plugins.cni.version"},
		{name: "port", group: port("static = 7005"),
			reason: "no_room", detail: "port 7005 in its reserved_ports", refusal: "port collision"},
		{name: "lan-port", group: port("static = 7020\nhost_network = \"lan\""),
			reason: "no_room", detail: "port 7020 in its reserved_ports", refusal: "port collision"},
		{name: "secrets", secretsMB: 3000,
			reason: "no_room", detail: "the group needs 6000", refusal: "exhausted: memory"},
	}
	// Each node has a dynamic volume of this name. The job's claim on n1's is not for the watcher to read.
	for _, h := range []*lab.Host{l.N1, l.N2} {
		h.Write("/tmp/volume.hcl", fmt.Sprintf("type = \"host\"\nname = \"state\"\nplugin_id = \"mkdir\"\nnode_id = %q\n", h.AwaitStatus("ready").ID))
		h.Sh("nomad volume create -detach /tmp/volume.hcl")
	}
	for _, c := range cases {
		job := l.Idler(c.name, c.job, onHolder+noDeployments+c.group, "")
		if resources := job.TaskGroups[0].Tasks[0].Resources; c.secretsMB > 0 {
			resources.MemoryMB, resources.SecretsMB = &c.secretsMB, &c.secretsMB // n2 has room for one of the two
		}
		if c.sibling != nil {
			sibling := l.Idler(c.name, "", noDeployments+lab.Constraint("${node.unique.name}", "=", c.sibling.Name), "").TaskGroups[0]
			sibling.Name = new("sibling")
			job.AddTaskGroup(sibling)
		}
		l.Submit(job)
	}
	l.Submit(l.Idler("reader", onHolder, noDeployments+volume("source = \"certs\"\nread_only = true")+"\n"+port("static = 7011"), ""))
	l.Submit(l.Idler("sticky", onHolder, noDeployments+volume("source = \"state\"\nsticky = true"), ""))
	awaitOnN1 := func() {
		for _, c := range cases {
			if c.sibling == nil {
				l.AwaitRunning(c.name, l.N1)
			} else {
				l.AwaitRunning(c.name, l.N1, c.sibling)
			}
		}
	}
	awaitOnN1()
	// n1 is in another datacenter and n3 is full by now, so this one starts on n2, and has only n3 to go to.
	l.Submit(l.Idler("backup", lab.Constraint("${attr.vip.held}", "=", "false")+`datacenters = ["dc1"]`, noDeployments, ""))
	l.AwaitRunning("backup", l.N2)
	l.AwaitRunning("reader", l.N1)
	l.AwaitRunning("sticky", l.N1)
	l.Await("status to foresee each refusal", func() (err error) {
		text := l.N1.Try("nomad-vip status -json " + withoutConsul).Stdout
		for _, c := range cases {
			err = cmp.Or(err, lab.Contains(text, c.detail))
		}
		return err
	})

	l.MoveVIP(l.N2)
	l.AwaitRunning("reader", l.N2)
	for _, c := range cases {
		l.N1.AwaitReason(c.name, c.reason)
		awaitLogLine(l, l.N1, c.name, c.reason, c.detail)
	}
	l.N2.AwaitReason("backup", "no_room")
	awaitOnN1()
	l.N1.AwaitReason("sticky", "unplaced")
	l.N1.MustHaveActed(2)
	l.N2.MustHaveActed(0)

	// Stopped by hand, none of them is placed, and the watcher gives Nomad's own reason.
	for _, c := range cases {
		stopFollower(l, c.name)
	}
	stopFollower(l, "backup")
	for _, c := range cases {
		awaitLogLine(l, l.N1, c.name, "unplaced", c.refusal)
	}
	awaitLogLine(l, l.N2, "backup", "unplaced", "max allocation exceeded")
	awaitLogLine(l, l.N1, "sticky", "unplaced", "missing compatible host volumes")
	awaitStatus(l, l.N1, withoutConsul, 2, "sticky g follow * stuck unplaced", "*sticky*Nomad could not place it: *")
	l.Must(lab.Contains(l.N1.Try("nomad-vip status -json "+withoutConsul).Stdout, "filtered: missing compatible host volumes"))
}

// awaitLogLine waits until one line of the watcher's log names the job and has all these words.
func awaitLogLine(l *lab.Lab, h *lab.Host, job string, words ...string) {
	l.Await(fmt.Sprintf("the watcher on %s to log %q for %s", h.Name, words, job), func() error {
		err := fmt.Errorf("no line names %s", job)
		for line := range strings.Lines(h.WatcherLog()) {
			if err != nil && strings.Contains(line, fmt.Sprintf("job=%q", job)) {
				err = lab.Contains(line, words...)
			}
		}
		return err
	})
}

// stopFollower stops the allocations of a job's group "g".
func stopFollower(l *lab.Lab, job string) {
	allocations, err := l.Allocations(job)
	l.Must(err)
	for _, a := range allocations {
		if a.TaskGroup == "g" {
			l.N1.Sh("nomad alloc stop -detach " + a.ID)
		}
	}
}
