//go:build e2e || chaos

package chaos

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func (c *cluster) freeze(h *lab.Host, program lab.Program) {
	c.history.set(h.Name, frozen[program], h.On())
	h.Signal(program, syscall.SIGSTOP)
}

func (c *cluster) thaw(h *lab.Host, program lab.Program) {
	h.Signal(program, syscall.SIGCONT)
	c.history.set(h.Name, frozen[program], false)
}

func (c *cluster) end(h *lab.Host, program lab.Program, signal syscall.Signal) {
	if program == lab.Keepalived {
		c.beforeLoading(h)
	}
	if state, lasts := down[program]; lasts {
		c.history.set(h.Name, state, h.On())
	} else {
		c.history.mark(h.Name, killed[program])
	}
	if signal != syscall.SIGKILL {
		c.thaw(h, program)
	} else if program == lab.Keepalived {
		c.history.set(h.Name, judge.KeepalivedKilled, h.On())
	}
	if program == lab.NomadAgent || program == lab.ConsulAgent {
		defer c.quitIfHung(h, program)()
	}
	h.End(program, signal)
	c.history.set(h.Name, frozen[program], false)
	if program == lab.NomadAgent {
		c.killStrays(h)
	}
}

// quitIfHung ends an agent that takes 10 s to stop, as a service manager would. Nomad can hang
// by itself, in Raft or on a task that was starting, and Consul can log the signal and run on.
// The function that it returns fails the run if Nomad's stacks show that it was waiting for
// our plugin, unless that was frozen.
func (c *cluster) quitIfHung(h *lab.Host, agent lab.Program) (check func()) {
	logged := len(h.Log("nomad"))
	quit := time.AfterFunc(10*time.Second, func() { h.Signal(agent, syscall.SIGQUIT) })
	return func() {
		if quit.Stop() || agent == lab.NomadAgent && c.history.is(h.Name, judge.PluginFrozen) {
			return
		}
		c.history.repair(h.Name, judge.HungAgent, fmt.Sprintf("%s was ended", agent))
		for stack := range strings.SplitSeq(h.Log("nomad")[logged:], "\n\n") {
			if waitsForPlugin.MatchString(stack) {
				c.Must(fmt.Errorf("the agent on %s could not stop, and was waiting for the plugin:\n%s", h, stack))
			}
		}
	}
}

// waitsForPlugin matches a stack in which the agent ends a plugin, or calls one for a task.
// Its own drivers are no plugins, and its streams from ours are always open.
var waitsForPlugin = regexp.MustCompile(`(?s)go-plugin\.\(\*Client\)\.Kill.*drivermanager|driverPluginClient\)\.[A-Z].*\(\*TaskRunner\)\.Run\(`)

// revive starts a daemon that has ended. The watcher and the plugin are left to Nomad.
func (c *cluster) revive(h *lab.Host, program lab.Program) {
	if !h.On() || len(h.PIDs(program)) > 0 {
		return
	}
	switch program {
	case lab.Keepalived:
		h.StartKeepalived()
		c.history.set(h.Name, judge.KeepalivedKilled, false)
	case lab.NomadAgent:
		h.StartNomad()
	case lab.ConsulAgent:
		h.StartConsul()
	default:
		return
	}
	c.Await(fmt.Sprintf("%s on %s", program, h), func() error { return lab.Equal(len(h.PIDs(program)) > 0, true) })
	c.history.set(h.Name, down[program], false)
}

// restartFailedAgents starts an agent again, as a service manager would, if it has exited
// because a fault killed the plugin while it was loading that.
func (c *cluster) restartFailedAgents() {
	for _, h := range c.hosts(func(h *lab.Host) bool { return h.On() && !h.Listens(4646) }) {
		log := h.Log("nomad")
		if lab.Contains(log[max(0, len(log)-2000):], `error="signal: killed"`, "error starting agent") == nil && len(h.PIDs(lab.NomadAgent)) == 0 {
			c.history.repair(h.Name, judge.FailedAgent, "it was started again")
			c.history.set(h.Name, judge.NomadDown, true)
			c.revive(h, lab.NomadAgent)
		}
	}
}

// maintain puts the hosts in keepalived's FAULT state, or takes them out.
func (c *cluster) maintain(on bool, hosts ...*lab.Host) {
	for _, h := range hosts {
		if h.On() {
			h.SetFault("web", on)
			c.history.set(h.Name, judge.InFault, on)
		}
	}
}

func (c *cluster) powerOff(h *lab.Host) {
	if h.On() {
		c.beforeLoading(h)
		c.history.set(h.Name, judge.PoweredOff, true)
		h.PowerOff()
		c.unrecord[h]()
		c.history.reset(h.Name)
	}
}

func (c *cluster) powerOn(h *lab.Host) {
	if !h.On() {
		h.PowerOn()
		c.history.set(h.Name, judge.PoweredOff, false)
		c.record(h)
		for _, program := range []lab.Program{lab.NomadAgent, lab.ConsulAgent} {
			h.PID(program)
		}
	}
}
