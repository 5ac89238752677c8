//go:build e2e || chaos

package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// supervisor matches the `run` of a steered job.
func supervisor(job string) lab.Program {
	return lab.Program(fmt.Sprintf(`^\S*nomad-vip run .* -p %d`, ports[job]))
}

// anyJob picks one of the steered jobs: the first, two times in three.
func (t target) anyJob() string { return judge.SteeredJobs[t.dice.IntN(3)/2] }

// signalling lays one of the faults of a steered job.
func signalling(fault judge.State) strike {
	return func(t target) func() {
		t.signalRun(t.host, t.anyJob(), fault)
		return nil
	}
}

func (c *cluster) signalRun(h *lab.Host, job string, fault judge.State) {
	program, signal := supervisor(job), syscall.SIGKILL
	switch fault {
	case judge.ProgramKilled:
		program = lab.Program(fmt.Sprint("^/bin/busybox httpd -f -p ", ports[job]))
	case judge.RunStopped:
		signal = syscall.SIGTERM
	}
	if len(h.PIDs(program)) > 0 { // a signal to no process must excuse nothing
		c.history.mark(h.Name, fault.Of(job))
		h.Signal(program, signal)
		c.spoilTrial(job)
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
		if err := c.bringBack(c.ineligible[0]); err != nil {
			return err
		}
	}
	return nil
}

// bringBack ends a node's drain, if it has one, and makes it eligible.
func (c *cluster) bringBack(node *nomad.Node) error {
	err := c.tellNomad(func(n *nomad.Client) error {
		_, err := n.Nodes().UpdateDrain(node.ID, nil, true, nil)
		return err
	})
	if err == nil {
		c.history.set(node.Name, judge.Ineligible, false)
		c.history.set(node.Name, judge.Draining, false)
	}
	return err
}

// drainAll drains every node, watchers and all. One that does not hold the VIP comes back first.
func drainAll(t target) func() {
	nodes := map[*lab.Host]*nomad.Node{}
	for _, h := range t.Clients {
		if node, err := h.Node(); err == nil {
			nodes[h], t.ineligible = node, append(t.ineligible, node)
			t.history.set(h.Name, judge.Ineligible, true)
			t.history.set(h.Name, judge.Draining, true)
			t.byHand(t.tellNomad(func(n *nomad.Client) error {
				_, err := n.Nodes().UpdateDrain(node.ID, &nomad.DrainSpec{Deadline: 3 * time.Second}, false, nil)
				return err
			}))
		}
	}
	return func() {
		if backups := t.hosts(func(h *lab.Host) bool { return nodes[h] != nil && !t.history.holds(h.Name) }); t.steering && len(backups) > 0 {
			t.byHand(t.bringBack(nodes[backups[t.dice.IntN(len(backups))]]))
			_, _ = poll(20*time.Second, 0, func() error { return lab.Equal(t.answer(lab.SteeredPort) != "", true) }) // the judge times this
		}
		t.byHand(t.makeEligible())
	}
}

func drained(t target) disagreements {
	live, err := t.allocations(`ClientStatus == "running" or ClientStatus == "pending"`)
	return unmet(cmp.Or(err, lab.Equal(len(live), 0)))
}

func breakEverywhere(job string) strike {
	return func(t target) func() {
		for _, h := range t.hosts((*lab.Host).On) {
			t.history.set(h.Name, judge.ProgramBroken.Of(job), true)
			h.Write(lab.Broken+job, "")
		}
		for _, h := range t.Clients {
			t.signalRun(h, job, judge.ProgramKilled)
		}
		return func() {
			for _, h := range t.hosts((*lab.Host).On) {
				h.Sh("rm -f " + lab.Broken + job)
				t.history.set(h.Name, judge.ProgramBroken.Of(job), false)
			}
			t.spoilTrial(job)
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
