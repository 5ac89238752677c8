//go:build vm

package vm

import (
	"fmt"
	"os"
	"strings"
)

const (
	vip    = "192.0.2.100"
	hostIP = "192.0.2.21"
	// inShare is where the manual's commands are run from.
	inShare = "cd /usr/local/share/nomad-vip\n"

	trackValue = "cat /run/nomad-vip/track/web"
	holderKey  = `curl -sSm 60 -w '%{http_code}' '127.0.0.1:8500/v1/kv/nomad-vip/web/holder?raw' | sed 's/200$//; s/^404$/absent/'`
)

// candidate is one of the two keepaliveds, by its name in keepalived.conf.
type candidate string

const (
	host candidate = "n1"
	peer candidate = "n2"
)

// holders prints the candidates that have the VIP.
const holders = `
	[ -z "$(ip address show to ` + vip + `)" ] || echo n1
	[ -z "$(ip -n peer address show to ` + vip + `)" ] || echo n2`

func (m *machine) awaitHolder(c candidate) {
	m.t.Helper()
	m.await(holders, string(c))
}

// moveVIP puts the other candidate in maintenance until this one has the VIP.
func (m *machine) moveVIP(to candidate) {
	m.t.Helper()
	file := map[candidate]string{peer: "/run/web.maintenance", host: "/run/peer/web.maintenance"}[to]
	m.sh("echo 1 >" + file)
	m.awaitHolder(to)
	m.sh("echo 0 >" + file)
}

// job is a Docker job, whose program answers on its port with the job's name.
type job struct {
	name string
	port int
}

// request prints what a client gets from the job's port, or "refused".
func (j job) request(address string) string {
	return fmt.Sprintf("nsenter --net=/run/netns/client curl -sm 10 %s:%d || { [ $? = 7 ] && echo refused; }", address, j.port)
}

// containers prints the IDs of the job's running containers.
func (j job) containers() string {
	return "docker ps -q --filter label=com.hashicorp.nomad.job_name=" + j.name + " --filter ancestor=server:1"
}

// running prints how many of the job's allocations are running.
func (j job) running() string {
	return api("/v1/job/"+j.name+"/allocations", `map(select(.ClientStatus == "running")) | length`)
}

func (m *machine) awaitServing(jobs ...job) {
	m.t.Helper()
	for _, j := range jobs {
		m.await(j.request(vip), j.name)
	}
}

// awaitSilent waits until the jobs do not listen on the host.
func (m *machine) awaitSilent(jobs ...job) {
	m.t.Helper()
	for _, j := range jobs {
		m.await(j.request(hostIP), "refused")
	}
}

func (m *machine) stop(j job) {
	m.t.Helper()
	m.sh("nomad job stop -detach " + j.name)
	m.await(j.running(), "0")
	m.await(j.containers(), "")
}

// api returns a script that prints what a jq filter makes of a route of Nomad's.
// Under emulation that is much quicker than the nomad command.
func api(path, filter string) string {
	return `curl -fsSm 60 -H "X-Nomad-Token: $NOMAD_TOKEN" "127.0.0.1:4646` + path + `" | jq -r '` + filter + `'`
}

// attribute prints one of the node's attributes as the server has it, or "null".
func attribute(name string) string {
	return api("/v1/node/$(cat /opt/nomad/data/client/client-id)", `.Attributes["`+name+`"]`)
}

// manual returns the first shell block under a heading of docs/operations.md.
func (m *machine) manual(heading string) string {
	m.t.Helper()
	page, err := os.ReadFile(checkout + "/docs/operations.md")
	m.must(err)
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	_, block, _ := strings.Cut(section, "```sh\n")
	block, _, found := strings.Cut(block, "```")
	if !found {
		m.t.Fatalf("docs/operations.md has no commands under %q", heading)
	}
	return block
}
