//go:build vm

package vm

import "fmt"

var (
	runner   = job{"run-docker", 80}
	standby  = job{"standby-docker", 81}
	follower = job{"follow-docker", 82}
)

func (m *machine) startRunner(network string) {
	m.t.Helper()
	m.sh(inShare + `nomad job run -detach -var candidates=1 -var image=server:1 -var 'command=["/bin/serve"]' -var network=` + network +
		" examples/jobs/run-docker.nomad.hcl")
	m.await(api("/v1/job/run-docker/deployment", ".Status"), "successful")
}

// These are ways to end the runner's program.
var (
	programCrash   = "kill -KILL $(docker top $(" + runner.containers() + `) -o pid,args | awk '$2 == "httpd" { print $1 }')`
	containerCrash = "docker kill $(" + runner.containers() + ")"
	containerStop  = "docker stop $(" + runner.containers() + ")"
)

const (
	// The client sends nothing, not even a keep-alive, and so only a reset can end its connection.
	startWaitingClient = "systemd-run --collect --property NetworkNamespacePath=/run/netns/client bash -c 'exec cat </dev/tcp/" + vip + "/80'"
	waitingConnections = "ip netns exec client ss -Htn state established dst " + vip + " | wc -l"
)

// runInDocker fails the VIP over, and then tries each ending. The peer runs no job, so the program restarts in place.
func runInDocker(m *machine, network string, endings ...string) {
	m.moveVIP(peer)
	m.startRunner(network)
	m.await(trackValue, "1")
	m.awaitSilent(runner)
	container := m.sh(runner.containers())
	m.expect("docker inspect --format '{{.HostConfig.NetworkMode}}' "+container+" | cut -d: -f1", map[string]string{"host": "host", "bridge": "container"}[network])

	for range 2 {
		m.moveVIP(host)
		m.awaitServing(runner)
		m.sh(startWaitingClient)
		m.await(waitingConnections, "1")
		m.moveVIP(peer)
		m.await(waitingConnections, "0")
		m.awaitSilent(runner)
	}
	m.expect(runner.containers(), container)
	m.expect(trackValue, "1")

	m.moveVIP(host)
	for _, end := range endings {
		m.awaitServing(runner)
		// On a busy machine Nomad may yet give up on a container that has started.
		m.await(api("/v1/job/run-docker/allocations", `.[].TaskStates.server.State | select(. == "running")`), "running")
		ended := m.sh(runner.containers())
		m.sh(end)
		m.await(runner.containers()+" | { grep -vc "+ended+" || true; }", "1")
		m.awaitServing(runner)
		m.expect(holders, string(host))
	}
	m.sh("nomad job stop -detach run-docker")
	m.await(runner.running(), "0")
	m.await(trackValue, "0")
}

// followAndStandBy leaves a job of each kind serving on the VIP.
func followAndStandBy(m *machine) {
	m.moveVIP(peer)
	m.await(attribute("vip.held"), "false")
	m.sh(inShare + fmt.Sprintf(`nomad job run -detach /root/follow-docker.nomad.hcl
		sed 's/nginx:[0-9.]*/server:1/; s/static = 80/static = %d/' examples/jobs/standby-docker.nomad.hcl | nomad job run -detach -var candidates=1 -`, standby.port))
	m.startRunner("host")
	m.await(standbyTasks, gated)
	m.expect(follower.running(), "0")

	for range 2 {
		m.moveVIP(host)
		m.awaitServing(runner, standby, follower)
		m.await(holderKey, "n1")
		m.moveVIP(peer)
		m.awaitStandingBy()
	}
	m.moveVIP(host)
	m.awaitServing(runner, standby, follower)
	m.expect(api("/v1/job/standby-docker/allocations", "length"), "1")
	m.expect(api("/v1/job/follow-docker/allocations", "length"), "3")
}

// standbyTasks prints gated while the standby waits.
var standbyTasks = api("/v1/job/standby-docker/allocations", `.[] | select(.ClientStatus != "failed" and .DesiredStatus == "run").TaskStates | .gate.State + " " + .nginx.State`)

const gated = "running pending"

// awaitStandingBy waits until each kind of job has given way to the peer.
func (m *machine) awaitStandingBy() {
	m.t.Helper()
	m.awaitSilent(runner, standby, follower)
	m.await(standbyTasks, gated)
	m.await(follower.running(), "0")
	m.await(standby.containers()+"\n"+follower.containers(), "")
	m.await(holderKey, "absent")
}
