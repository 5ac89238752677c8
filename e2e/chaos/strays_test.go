//go:build e2e || chaos

package chaos

import (
	"fmt"
	"os"
	"regexp"
	"syscall"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const executor lab.Program = `nomad executor `

var executorTask = regexp.MustCompile(`/alloc/([^/]+)/([^/]+)/executor\.out`)

// killStrays does for a host whose Nomad agent has just ended what
// docs/failure-modes.md asks of an operator. A task that the agent was starting
// runs on with no record in Nomad, where nothing that nomad-vip can call would
// show or stop it.
func (c *cluster) killStrays(h *lab.Host) {
	c.readLogs(h)
	started := map[string]bool{}
	for _, e := range c.taskEvents(h) {
		if e.Kind == "Started" || e.Kind == "Terminated" || e.Kind == "Failed Restoring Task" { // a power cut logs no end
			started[e.Allocation+e.Task] = e.Kind == "Started"
		}
	}
	for _, pid := range h.PIDs(executor) {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // empty if it has just ended
		if m := executorTask.FindStringSubmatch(string(line)); m != nil && !started[m[1]+m[2]] {
			c.history.repair(h.Name, judge.Stray, fmt.Sprintf("task %s of %.8s was killed", m[2], m[1]))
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
