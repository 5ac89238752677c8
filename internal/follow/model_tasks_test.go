package follow

import (
	"errors"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// simAllocation is an allocation on its client, with Nomad's ordering of tasks.
type simAllocation struct {
	// Allocation is the servers' copy.
	model.Allocation
	node *simNode
	// run ends when the tasks do, for good or with the power.
	run *lifetime

	tasks             []*simTask
	gate, main, guard *simTask // only main is never nil
	phase             phase
	syncing, failed   bool

	placedAt, restartedAt time.Duration
	// stopAskedAt is when a watcher first decided to stop it; 0 if none has.
	stopAskedAt time.Duration
	// healing lasts from a watcher's restart for a jam until it sees all well.
	// rejammed is a jam in that time.
	healing, rejammed bool
	// openAt and jammedAt are when it was last seen past its gate, and jammed.
	openAt, jammedAt time.Duration
}

type simTask struct {
	model.TaskState
	name              string
	toStart, toEnd    time.Duration
	starting, exiting bool
}

// phase is which tasks may start. A restart goes back to the first phase, which
// lasts until every task is pending at once.
type phase int

const (
	resetting phase = iota
	prestart
	released
)

func (a *simAllocation) begin() {
	job := a.node.nomad.job
	for _, spec := range a.Group.Tasks {
		t := &simTask{TaskState: model.TaskState{State: "pending", Event: "Received", At: a.node.now()}, name: spec.Name, toStart: 4 * ms, toEnd: 2 * ms}
		a.tasks = append(a.tasks, t)
		switch {
		case spec.WaitFor != "":
			a.gate = t
		case spec.ExitWithout != "":
			a.guard = t
		default:
			a.main, t.toStart, t.toEnd = t, job.ToStart, job.ToEnd
		}
	}
	a.run = &lifetime{a.node.timeline, a.node.off}
	a.run.after(20*ms, a.advance)
}

// reboot restores a gate that once passed as passed.
func (a *simAllocation) reboot() {
	a.interrupt(prestart)
	a.openAt, a.jammedAt = a.node.elapsed, a.node.elapsed // the servers' copy is of any age
	for _, t := range a.tasks {
		if t.State == "running" {
			t.State = "pending"
		}
	}
	if a.failed {
		a.fail()
	}
	a.sync()
	a.advance()
}

func (a *simAllocation) set(t *simTask, state, event string) {
	a.noteState()
	t.State, t.Event, t.At = state, event, a.node.now()
	a.node.log(a.ID, t.name, state, event)
	a.sync()
	a.advance()
}

// sync sends the task states to the servers within 200 ms.
func (a *simAllocation) sync() {
	if a.syncing {
		return
	}
	a.syncing = true
	a.run.after(a.node.between(0, 200*ms), func() {
		a.syncing, a.Tasks = false, make(map[string]model.TaskState, len(a.tasks))
		for _, t := range a.tasks {
			a.Tasks[t.name] = t.TaskState
		}
		if a.Live && a.failed && a.main.State == "dead" {
			a.Live, a.run.ended = false, true
			a.node.nomad.reschedule(a.node)
		}
		a.node.allocationsChanged()
	})
}

// advance starts what may start, and lets the gate and the guard see the kernel.
func (a *simAllocation) advance() {
	if a.run.ended || a.failed {
		return
	}
	if a.phase == resetting && !slices.ContainsFunc(a.tasks, func(t *simTask) bool { return t.State != "pending" }) {
		a.phase = prestart
	}
	if a.phase == prestart && (a.gate == nil || a.gate.State == "dead") {
		a.phase = released
	}
	for _, t := range a.tasks {
		if a.phase == prestart && t == a.gate || a.phase == released && t != a.gate {
			a.start(t)
		}
	}
	switch {
	case a.gate.watching() && a.node.held:
		a.set(a.gate, "dead", "Terminated")
	case a.guard.watching() && !a.node.held:
		a.fail()
	}
}

func (t *simTask) watching() bool { return t != nil && t.State == "running" && !t.exiting }

// start cannot be called back: a restart misses a task that is starting.
func (a *simAllocation) start(t *simTask) {
	if t.State != "pending" || t.starting {
		return
	}
	t.starting = true
	a.run.after(t.toStart, func() {
		if t.starting = false; !a.failed {
			a.set(t, "running", "Started")
		}
	})
}

func (a *simAllocation) fail() {
	a.failed, a.guard.Failed = true, true
	a.set(a.guard, "dead", "Not Restarting")
	a.run.after(a.main.toEnd, func() { a.set(a.main, "dead", "Killed") })
}

var errEnded = errors.New("the allocation should not run")

// restart is a restart of all tasks. It replies when the running ones have ended.
func (a *simAllocation) restart(reply func(error)) {
	if a.run.ended || a.failed {
		reply(errEnded)
		return
	}
	if a.node.elapsed-a.restartedAt < 30*ms && a.node.held && a.node.toss() {
		a.jam()
		reply(nil)
		return
	}
	a.noteState()
	a.phase, a.restartedAt = resetting, a.node.elapsed
	var longest time.Duration
	for _, t := range a.tasks {
		if t.State == "pending" || t.exiting {
			continue
		}
		t.exiting, longest = true, max(longest, t.toEnd)
		t.Event, t.At = "Restart Signaled", a.node.now()
		a.run.after(t.toEnd, func() {
			if t.exiting = false; !a.failed {
				a.set(t, "pending", "Restarting")
			}
		})
	}
	a.sync()
	a.advance()
	a.node.after(longest, func() { reply(nil) })
}

// jam is what a restart on the heels of another can do: it leaves the gate open,
// and the other tasks pending until the next restart.
func (a *simAllocation) jam() {
	a.rejammed = a.healing
	a.interrupt(resetting)
	a.set(a.gate, "dead", "Terminated")
	for _, t := range a.tasks {
		if t != a.gate {
			a.set(t, "pending", "Restarting")
		}
	}
}

// interrupt drops all that was under way.
func (a *simAllocation) interrupt(next phase) {
	a.run.ended = true
	a.run, a.phase, a.syncing = &lifetime{timeline: a.node.timeline}, next, false
	for _, t := range a.tasks {
		t.starting, t.exiting = false, false
	}
}

// noteState keeps openAt and jammedAt. It is called before each change.
func (a *simAllocation) noteState() {
	if a.gate == nil {
		return
	}
	if a.gate.State == "dead" || a.main.State == "running" || a.guard != nil && a.guard.State == "running" {
		a.openAt = a.node.elapsed
	}
	if a.phase == resetting {
		a.jammedAt = a.node.elapsed
	}
}

func (a *simAllocation) serving() bool { return !a.run.ended && a.main.State == "running" }
