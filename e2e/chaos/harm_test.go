//go:build e2e || chaos

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// Harm is judged from Nomad's own records, which also have what a watcher did
// and was killed too soon to log. The watcher's log only dates its calls.

// restartDeadline is how long the watcher waits for a restart of the examples: the deadline
// of one call, and Nomad's default kill_timeout.
const restartDeadline = reaction + 5*time.Second

// wantsVIP says for each following job whether it belongs on the holder.
var wantsVIP = map[string]bool{"web": true, "web-system": true, "backup": false}

// What a run counts.
const (
	byStop    = "stops by a watcher"
	byRestart = "restarts by a watcher"
	byGuard   = "allocations ended by a guard"
	byNomad   = "allocations that Nomad replaced"
	lateCalls = "restarts that Nomad carried out after their calls had timed out"
	strays    = "tasks that Nomad lost track of"
	revived   = "ended allocations that Nomad revived"

	heldWrites  = "writes that Consul held until it had a leader"
	blindStatus = "silences that status missed with Consul down and Nomad's leader just elected"

	withheldEvaluation = "rounds late because Nomad withheld an evaluation"
	delayedRead        = "rounds late because Nomad waited to read a replaced allocation again"
	unknownLeader      = "rounds late because a Nomad server had lost sight of its leader"
)

// evidence is what has been judged so far.
type evidence struct {
	judged map[string]bool
	// tripped are the allocations that their guards have ended.
	tripped map[string]bool
	causes  map[string]int
}

// isNew reports whether a record has yet to be judged, and marks it.
func (e *evidence) isNew(record string) bool {
	seen := e.judged[record]
	e.judged[record] = true
	return !seen
}

// harm returns what was stopped, restarted or released since the round began,
// though it was where and as it should be.
func (c *cluster) harm(began time.Time) []error {
	var found []error
	for _, h := range c.Clients {
		found = append(found, c.wrongTaskEvents(h)...)
	}
	return append(found, c.wrongStops(began)...)
}

func (c *cluster) wrongStops(began time.Time) []error {
	var allocations []struct {
		ID, JobID, NodeName                             string
		DesiredStatus, DesiredDescription, ClientStatus string
		DesiredTransition                               struct{ Migrate bool }
	}
	c.Await("the allocations", func() error {
		_, err := c.Nomad.Raw().Query("/v1/allocations?task_states=false", &allocations, nil)
		return err
	})
	stopped := map[string]time.Time{}
	for _, h := range c.Clients {
		for _, stop := range c.loggedCalls(h, stopLine) {
			if stopped[stop.allocation].IsZero() {
				stopped[stop.allocation] = stop.at
			}
		}
	}

	var found []error
	for _, a := range allocations {
		ended := a.DesiredStatus != "run" || a.ClientStatus != "running" && a.ClientStatus != "pending"
		if !ended || !c.evidence.isNew(a.ID) {
			continue
		}
		from, to := began, time.Now()
		if at, logged := stopped[a.ID]; logged {
			from, to = c.history.earliest(at), at
		}
		wants, follows := wantsVIP[a.JobID]
		switch {
		case c.evidence.tripped[a.ID]: // judged by its task events, and rightly stopped if its end went unreported
		case a.DesiredTransition.Migrate: // nothing drains here, so only a stop marks it
			c.evidence.causes[byStop]++
			if !follows && c.outlivedRestart(a.NodeName, a.ID) {
				wants, follows = true, true
			}
			if !follows || !c.history.was(a.NodeName, !wants, from, to) {
				found = append(found, fmt.Errorf("%s %.8s was stopped on %s by %s, where it belonged", a.JobID, a.ID, a.NodeName, clock(to)))
			}
		default:
			c.evidence.causes[byNomad]++
			c.history.note("Nomad has replaced %s %.8s on %s, which is %s: %s", a.JobID, a.ID, a.NodeName, a.ClientStatus, a.DesiredDescription)
		}
	}
	return found
}

// outlivedRestart reports whether, by Nomad's own account, a task of an allocation had been told
// to restart and still ran when it was stopped. Only a stop then gets a gated allocation off a backup.
func (c *cluster) outlivedRestart(host, allocation string) bool {
	told := map[string]bool{}
	for _, e := range c.taskEvents(c.hosts(func(h *lab.Host) bool { return h.Name == host })[0]) {
		switch {
		case e.allocation != allocation || e.task == "gate":
		case e.kind == "Killing":
			return len(told) > 0
		case e.kind == "Restart Signaled":
			told[e.task] = true
		case e.kind == "Started" || e.kind == "Terminated":
			delete(told, e.task)
		}
	}
	return len(told) > 0
}

// gateState is an allocation as its task events have left it.
type gateState struct {
	gated, open, active bool
	changed             time.Time
}

func (c *cluster) wrongTaskEvents(h *lab.Host) []error {
	var found []error
	states := map[string]gateState{}
	for _, e := range c.taskEvents(h) {
		s := states[e.allocation]
		if c.evidence.isNew(fmt.Sprint(e)) {
			if wrong := c.judge(h, e, s); wrong != "" {
				found = append(found, fmt.Errorf("at %s task %s of %.8s on %s %s (%s: %s)", clock(e.at), e.task, e.allocation, h, wrong, e.kind, e.message))
			}
		}
		switch {
		case e.task == "gate" && e.kind == "Received": // an agent logs this again whenever it starts
			s.gated = true
		case e.task == "gate":
			s.gated, s.open = true, e.kind == "Terminated" && e.message == "Exit Code: 0"
		case e.task != "guard" && (e.kind == "Started" || e.kind == "Terminated"):
			s.active = e.kind == "Started"
		}
		if e.kind != "Signaling" { // that is the watcher asking whether the task runs
			s.changed = e.at
		}
		states[e.allocation] = s
	}
	return found
}

// judge says what is wrong with an event, given the state before it.
func (c *cluster) judge(h *lab.Host, e taskEvent, before gateState) string {
	from := c.history.earliest(e.at)
	was := func(held bool) bool { return c.history.was(h.Name, held, from, e.at) }
	switch {
	case e.kind == "Restart Signaled" && !strings.HasPrefix(e.message, "healthcheck:"): // only the watcher has one that restarts
		cause := byRestart
		if !c.needsRestart(h, before, from, e.at) {
			asked, late := c.timedOutRestart(h, e)
			if !late || !c.needsRestart(h, before, c.history.earliest(asked), asked) {
				return "was restarted in the right state"
			}
			cause = lateCalls
		}
		if e.task == "gate" {
			c.evidence.causes[cause]++
		}
	case e.task != "gate" && e.task != "guard":
	case e.kind == "Terminated" && e.task == "gate" && e.message == "Exit Code: 0":
		if !was(true) {
			return "opened without the VIP"
		}
	case e.kind == "Terminated" && strings.Contains(e.message, "does not hold VIP"):
		c.evidence.causes[byGuard]++
		c.evidence.tripped[e.allocation] = true
		if !was(false) {
			return "tripped on the holder"
		}
	case e.kind == "Terminated" && e.message != "Exit Code: 143", e.kind == "Driver Failure":
		return "failed"
	}
	return ""
}

// needsRestart reports whether an allocation called for a restart at any moment of a time.
// It does while its tasks are changing, since a restart can miss them.
func (c *cluster) needsRestart(h *lab.Host, s gateState, from, to time.Time) bool {
	was := func(held bool) bool { return c.history.was(h.Name, held, from, to) }
	return s.gated && (!s.changed.Before(from) || was(!s.active) || s.open && was(false))
}

// timedOutRestart returns when the watcher asked for a restart, if it gave the call up and
// Nomad has not restarted that allocation since. Nomad first deregisters the services, which
// can take half a minute after an outage of its servers, and no caller can take a call back.
func (c *cluster) timedOutRestart(h *lab.Host, restart taskEvent) (asked time.Time, found bool) {
	for _, call := range c.loggedCalls(h, timedOutRestartLine) {
		if call.allocation == restart.allocation && call.at.Before(restart.at) && restart.at.Sub(call.at) < convergence {
			asked, found = call.at.Add(-restartDeadline), true
		}
	}
	return asked, found && !slices.ContainsFunc(c.taskEvents(h), func(e taskEvent) bool {
		return e.allocation == restart.allocation && e.task == restart.task && e.kind == restart.kind && e.at.After(asked) && e.at.Before(restart.at)
	})
}
