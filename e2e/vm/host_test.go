//go:build vm

package vm

import "strings"

const (
	// watcherVersion prints the version of the watcher that answers.
	watcherVersion = `curl -fsSm 10 127.0.0.1:9476/v1/metrics | sed -n 's/^nomad_vip_build_info{.*version="\([^"]*\)".*/\1/p'`
	watcherPID     = "pgrep -f '^/usr/local/bin/nomad-vip watch'"
	// priorityRaised prints true once keepalived has heard that the host is fit.
	priorityRaised = "[ $(journalctl --boot --unit keepalived | grep -c 'effective priority from 102 to 252') -gt 0 ] && echo true"
)

func (m *machine) installedVersion() string {
	m.t.Helper()
	return strings.TrimPrefix(m.sh("nomad-vip version"), "nomad-vip ")
}

func install(m *machine) {
	m.sh("tar -C / --no-overwrite-dir -xf /dev/vdb")
	m.sh("cd /root/first\n" + m.manual("From the deb"))
	m.sh(inShare + `sed 's/advert_int 0.1/advert_int 0.9/' examples/keepalived/steering.conf >/etc/keepalived/keepalived.conf # an emulated machine stalls
		cp examples/nomad/server.hcl /etc/nomad.d
		sed 's/# track_dir/track_dir/' examples/nomad/client.hcl >/etc/nomad.d/client.hcl
		sed '/^  config {/a infra_image = "pause:1"\nextra_labels = ["job_name"]' examples/nomad/client-docker.hcl >/etc/nomad.d/client-docker.hcl
		systemctl enable test-network keepalived peer nomad
		systemctl start test-network keepalived peer nomad`)
	m.sh("test-images")
}

func loadPlugin(m *machine) {
	m.await(api("/v1/status/leader", "."), hostIP+":4647")
	m.sh("echo $NOMAD_TOKEN | nomad acl bootstrap -")

	m.await(attribute("driver.vip.version"), m.installedVersion())
	m.await(attribute("driver.docker"), "1")
	m.expect(attribute("os.cgroups.version"), "2")
	m.expect("docker info --format '{{.CgroupDriver}}'", "systemd")
	m.await(trackValue, "0")
	m.expect("ip route show default", "")
}

func startWatcher(m *machine) {
	m.sh("systemctl enable --now consul")
	m.moveVIP(host)
	m.sh(inShare + m.manual("Loading the plugin"))
	m.await(holderKey, "n1")
	m.await(watcherVersion, m.installedVersion())
	process := "/proc/" + m.sh(watcherPID)
	m.expect("cut -d/ -f1,2 "+process+"/cgroup", "0::/nomad.slice")
	// Only the default chroot has both of these, and only a chroot lacks /boot.
	m.sh("cd " + process + "/root; test -e usr/sbin/keepalived; test -e etc/debian_version; test ! -e boot")
}

// reboot takes the holder down, and has it come back as a backup.
func reboot(m *machine) {
	m.expect(holders, string(host))
	m.expect(trackValue, "1")
	// The peer is in this machine too, so it would not otherwise be first.
	m.sh("echo 'f /run/web.maintenance 0644 - - - 1' >/etc/tmpfiles.d/maintenance.conf")
	m.reboot()

	m.await("systemctl is-active keepalived", "active")
	m.expect("cat /run/track-at-start", "/run/nomad-vip/track")
	m.awaitHolder(peer)
	m.sh("echo 0 >/run/web.maintenance")
	m.await(trackValue, "1")
	m.expect(`journalctl --boot --unit nomad | sed -n 's/.*standing changed.*steering=\([a-z_]*\).*/\1/p' | uniq`, "no_opinion\nfit")
	m.await(priorityRaised, "true")
	m.await(watcherVersion, m.installedVersion())
	m.awaitStandingBy()

	m.moveVIP(host)
	m.awaitServing(runner, standby, follower)
	m.await(holderKey, "n1")
}

func upgrade(m *machine) {
	const undisturbed = "docker ps -q; systemctl show -p MainPID nomad keepalived; journalctl --boot --unit keepalived | grep -c 'Entering\\|effective priority'"
	before, old := m.sh(undisturbed), m.installedVersion()
	m.sh("cd /root/next\n" + m.manual("From the deb"))
	version := m.installedVersion()
	if version == old {
		m.t.Fatalf("the version is still %s", old)
	}
	// The manual's pattern must pick the plugin alone; the test ends it by id.
	plugin := m.sh(strings.Replace(m.manual("On each host"), "pkill", "pgrep", 1))
	m.expect("ps -o ppid= -p '"+plugin+"' | xargs", m.sh("systemctl show --value -p MainPID nomad"))
	m.sh("kill " + plugin)
	m.await(attribute("driver.vip.version"), version)
	m.sh(inShare + m.manual("Updating the watcher's job"))
	m.sh(m.manual("Replacing the watchers"))
	m.await(watcherVersion, version)
	m.await(holderKey, "n1")
	m.expect(trackValue, "1")
	m.expect(undisturbed, before)

	// The old run in the container works with the new plugin.
	m.moveVIP(peer)
	m.awaitStandingBy()
	m.moveVIP(host)
	m.awaitServing(runner, standby, follower)
}

func watchAsUnit(m *machine) {
	m.sh(m.manual("Removal"))
	m.await(watcherPID+" || true", "")
	m.await(holderKey, "absent")

	m.sh("systemctl enable --now nomad-vip")
	m.await(holderKey, "n1")
	m.moveVIP(peer)
	m.await(holderKey, "absent")
	m.moveVIP(host)
	m.await(holderKey, "n1")
	m.expect("curl -fsS 127.0.0.1:9476/v1/vip/web | jq -r .reason", "held")
	m.expect("systemctl show --value -p NRestarts nomad-vip", "0")
	m.expect("awk '/^(CapEff|Seccomp):/ { print $2 }' /proc/"+m.sh(watcherPID)+"/status", "0000000000000000\n2")

	m.sh("systemctl disable --now nomad-vip")
	m.await(holderKey, "absent")
}

func remove(m *machine) {
	m.stop(follower)
	m.stop(standby)
	m.stop(runner)
	m.moveVIP(host)
	m.sh("echo 'client { enabled = true }' >/etc/nomad.d/client.hcl; systemctl restart nomad")
	m.await(attribute("vip.held"), "null")
	m.sh(m.manual("Removing a package"))
	// Nomad would not start with a link left in its plugin_dir.
	m.sh("systemctl restart nomad")
	m.await(api("/v1/nodes", ".[].Status"), "ready")
	m.expect("pgrep -f '^/opt/nomad/data/plugins/' || true", "")
	m.expect("find /usr/local /opt/nomad/data/plugins /etc/systemd -name 'nomad-vip*' 2>/dev/null || true", "")
	m.expect(trackValue, "0")
	m.expect(holders, string(host))
}
