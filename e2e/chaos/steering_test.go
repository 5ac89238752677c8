//go:build e2e || chaos

package chaos

import (
	"slices"
	"syscall"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const supervisor lab.Program = `^\S*nomad-vip run `

// signalling lays one of the faults of the run job.
func signalling(fault judge.State) strike {
	return func(t target) func() {
		t.signalRun(t.host, fault)
		return nil
	}
}

func (c *cluster) signalRun(h *lab.Host, fault judge.State) {
	program, signal := supervisor, syscall.SIGKILL
	switch fault {
	case judge.ProgramKilled:
		program = lab.SteeredProgram
	case judge.RunStopped:
		signal = syscall.SIGTERM
	}
	if len(h.PIDs(program)) > 0 { // a signal to no process must excuse nothing
		c.history.mark(h.Name, fault)
		h.Signal(program, signal)
	}
}

// requestMove does not wait for the command, which another fault may make refuse or time out.
func requestMove(t target) func() {
	if t.heir.On() {
		t.history.mark(t.heir.Name, judge.MoveRequested)
		t.heir.Spawn("move", slices.Concat([]string{"env"}, t.heir.OperatorEnv(), []string{"nomad-vip", "move", "web", t.heir.Name})...)
	}
	return func() {}
}

func makeIneligible(t target) func() {
	if node, err := t.host.Node(); err == nil {
		t.history.set(node.Name, judge.Ineligible, true)
		_, err = t.Nomad.Nodes().ToggleEligibility(node.ID, false, nil)
		t.byHand(err)
		t.ineligible = append(t.ineligible, node) // a call that fails may yet have counted
	}
	return func() { t.byHand(t.makeEligible()) }
}

// makeEligible is tried again when the round settles, since another fault may have Nomad down.
func (c *cluster) makeEligible() error {
	for ; len(c.ineligible) > 0; c.ineligible = c.ineligible[1:] {
		node := c.ineligible[0]
		if _, err := askNomad(c, func(n *nomad.Client) (*nomad.NodeEligibilityUpdateResponse, *nomad.QueryMeta, error) {
			response, err := n.Nodes().ToggleEligibility(node.ID, true, nil)
			return response, nil, err
		}); err != nil {
			return err
		}
		c.history.set(node.Name, judge.Ineligible, false)
	}
	return nil
}

func breakEverywhere(t target) func() {
	for _, h := range t.hosts((*lab.Host).On) {
		t.history.set(h.Name, judge.ProgramBroken, true)
		h.Write(lab.Broken, "")
	}
	for _, h := range t.Clients {
		t.signalRun(h, judge.ProgramKilled)
	}
	return func() {
		for _, h := range t.hosts((*lab.Host).On) {
			h.Sh("rm -f " + lab.Broken)
			t.history.set(h.Name, judge.ProgramBroken, false)
			t.signalRun(h, judge.RunStopped) // a clean stop has its crashes forgotten
		}
	}
}

// steeredAway is for a fault on account of which steering moves the VIP. It strikes alone, so the other hosts could serve.
func steeredAway(t target) disagreements {
	if !t.steering {
		return nil
	}
	return t.servesElsewhere(judge.RunJob, judge.StandbyJob)
}

// restartUnready restarts `run` on each host that stays unready, as docs/steering.md asks of an
// operator. The round has failed by then, and this only lets the run go on.
func (c *cluster) restartUnready(found disagreements) {
	for _, h := range c.Clients {
		if c.steering && slices.ContainsFunc(found, func(d judge.Disagreement) bool { return d.Kind == judge.Unready && d.Host == h.Name }) {
			c.signalRun(h, judge.RunStopped)
		}
	}
}
