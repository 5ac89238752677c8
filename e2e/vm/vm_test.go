//go:build vm

// Package vm runs the deb on a real Debian machine under qemu, with systemd, cgroup v2,
// Docker, keepalived, Consul and Nomad. `make vm` runs it.
//
// base/ is built into the machine's disk, and host/ is copied onto it at the start.
// The other candidate for the VIP is a keepalived in a network namespace of the machine.
package vm

import "testing"

func TestRealHost(t *testing.T) {
	m := boot(t)
	m.step("install", install)
	m.step("plugin", loadPlugin)
	m.step("run on the host's network", func(m *machine) { runInDocker(m, "host", programCrash, containerStop) })
	m.step("run on a bridge network", func(m *machine) { runInDocker(m, "bridge", containerCrash) })
	m.step("watcher", startWatcher)
	m.step("follower and standby", followAndStandBy)
	m.step("reboot", reboot)
	m.step("upgrade", upgrade)
	m.step("unit", watchAsUnit)
	m.step("removal", remove)
}
