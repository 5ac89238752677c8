//go:build e2e || chaos

package chaos

import (
	"fmt"
	"os"
	"regexp"
	"syscall"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const executor lab.Program = `nomad executor `

var executorTask = regexp.MustCompile(`/alloc/([^/]+)/([^/]+)/executor\.out`)

// killStrays does for a host whose Nomad agent has just ended what
// docs/failure-modes.md asks of an operator. A task that the agent was starting
// runs on with no record in Nomad, where nothing that nomad-vip can call would
// show or stop it. Each one is counted in the run's report.
func (c *cluster) killStrays(h *lab.Host) {
	started := map[string]bool{}
	for _, e := range c.taskEvents(h) {
		if e.kind == "Started" || e.kind == "Terminated" || e.kind == "Failed Restoring Task" { // a power cut logs no end
			started[e.allocation+e.task] = e.kind == "Started"
		}
	}
	for _, pid := range h.PIDs(executor) {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // empty if it has just ended
		if m := executorTask.FindStringSubmatch(string(line)); m != nil && !started[m[1]+m[2]] {
			c.history.note("%s: Nomad ended with task %s of %.8s half started; killing it", h, m[2], m[1])
			c.evidence.causes[strays]++
			killTree(h, pid)
		}
	}
}

func killTree(h *lab.Host, pid int) {
	_ = syscall.Kill(pid, syscall.SIGSTOP) // any of them may have ended by itself
	for _, other := range h.PIDs(".") {
		if parent, _ := lab.Parent(other); parent == pid {
			killTree(h, other)
		}
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
}
