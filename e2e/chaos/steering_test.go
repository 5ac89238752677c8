//go:build e2e || chaos

package chaos

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const (
	// longestVacancy is how long the VIP may have no holder while some host is free
	// to take it: keepalived's own three adverts and a bit, and time for a busy machine.
	longestVacancy = 6 * time.Second

	supervisor lab.Program = `^\S*nomad-vip run `
)

// signalling sends a signal to what the run job has on the host.
func signalling(program lab.Program, signal syscall.Signal) strike {
	return func(t target) func() {
		t.host.Signal(program, signal)
		return nil
	}
}

// requestMove does not wait for the command, which another fault may make refuse or time out.
func requestMove(t target) func() {
	if t.heir.On() {
		t.heir.Spawn("move", slices.Concat([]string{"env"}, t.heir.OperatorEnv(), []string{"nomad-vip", "move", "web", t.heir.Name})...)
	}
	return func() {}
}

func makeIneligible(t target) func() {
	if node, err := t.host.Node(); err == nil {
		_, err = t.Nomad.Nodes().ToggleEligibility(node.ID, false, nil)
		t.byHand(err)
		t.ineligible = append(t.ineligible, node.ID) // a call that fails may yet have counted
	}
	return func() { t.byHand(t.makeEligible()) }
}

// makeEligible is tried again when the round settles, since another fault may have Nomad down.
func (c *cluster) makeEligible() error {
	for ; len(c.ineligible) > 0; c.ineligible = c.ineligible[1:] {
		if _, err := c.Nomad.Nodes().ToggleEligibility(c.ineligible[0], true, nil); err != nil {
			return err
		}
	}
	return nil
}

func breakEverywhere(t target) func() {
	for _, h := range t.hosts((*lab.Host).On) {
		h.Write(lab.Broken, "")
		h.Signal(lab.SteeredProgram, syscall.SIGKILL)
	}
	return func() {
		for _, h := range t.hosts((*lab.Host).On) {
			h.Sh("rm -f " + lab.Broken)
			h.Signal(supervisor, syscall.SIGTERM) // a clean stop has its crashes forgotten
		}
	}
}

// steeredAway is for a fault on account of which steering moves the VIP, if another host is fit.
func steeredAway(t target) error {
	if slices.ContainsFunc(t.others(t.host), func(h *lab.Host) bool { return h.TrackValue("web") == "1" }) {
		return t.servesElsewhere(lab.SteeredPort, ingressPort)
	}
	return nil
}

// vacancies returns each time since the round began that the VIP had no holder for
// too long, though one host was free to take it throughout.
func (c *cluster) vacancies(began time.Time) []error {
	barring := append([]state{poweredOff, inFault, stopped, frozen(lab.Keepalived)}, voiding...)
	for from := began; time.Since(from) > longestVacancy; from = from.Add(sampleEvery) {
		to := from.Add(longestVacancy)
		free := c.hosts(func(h *lab.Host) bool { return len(c.history.during(h.Name, from, to, barring...)) == 0 })
		if len(free) > 0 && len(c.hosts(func(h *lab.Host) bool { return c.history.was(h.Name, true, from, to.Add(-recording)) })) == 0 {
			return []error{fmt.Errorf("from %s the VIP had no holder for %s, though %v could take it", clock(from), longestVacancy, free)}
		}
	}
	return nil
}

// trackFilesAgree fails on a host that stays in FAULT, or that is steered when it should not be.
func (c *cluster) trackFilesAgree(holder *lab.Host) error {
	for _, h := range c.Clients {
		right := []string{""}
		if c.steering && h == holder {
			right = []string{"1", "2"}
		} else if c.steering {
			right = []string{"0", "1"} // a copy that has crashed twice leaves its host at 0
		}
		if value := h.TrackValue("web"); !slices.Contains(right, value) {
			return fmt.Errorf("the track file on %s holds %q", h, value)
		}
	}
	return nil
}
