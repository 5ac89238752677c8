package judge

import (
	"fmt"
	"slices"
	"time"
)

// TaskEvent is a line of a Nomad client's log.
type TaskEvent struct {
	At                                    time.Time
	Host, Allocation, Task, Kind, Message string
}

func (e TaskEvent) String() string {
	return fmt.Sprintf("at %s task %s of %.8s on %s (%s: %s)", Clock(e.At), e.Task, e.Allocation, e.Host, e.Kind, e.Message)
}

// The kinds of event that matter here.
const (
	started         = "Started"
	terminated      = "Terminated"
	notRestored     = "Failed Restoring Task"
	killing         = "Killing"
	restartSignaled = "Restart Signaled"
	restarting      = "Restarting"
	driverFailure   = "Driver Failure"
	hookFailed      = "Task hook failed"
)

// exitCode returns that of a Terminated event, and -1 if Nomad does not know it.
func (e TaskEvent) exitCode() int {
	var code int
	if _, err := fmt.Sscanf(e.Message, "Exit Code: %d", &code); err != nil {
		return -1
	}
	return code
}

// allocation is the events of one, in order.
type allocation []TaskEvent

func (r *Record) allocation(id string) (a allocation) {
	for _, e := range r.TaskEvents {
		if e.Allocation == id {
			a = append(a, e)
		}
	}
	return a
}

func (a allocation) has(task string) bool {
	return slices.ContainsFunc(a, func(e TaskEvent) bool { return e.Task == task })
}

// gateOpen returns when the gate had let the other tasks through.
func (a allocation) gateOpen() (open periods) {
	for _, e := range a {
		switch last := len(open) - 1; {
		case e.Task != gateTask:
		case e.Kind == terminated && e.exitCode() == 0:
			open = append(open, Period{e.At, forever})
		case last >= 0 && (e.Kind == restarting || e.Kind == started):
			open[last].To = earliest(open[last].To, e.At)
		}
	}
	return union(open...)
}

// running returns when a task ran. A power cut ends it with no event.
func (r *Record) running(a allocation, task string) periods {
	var lives []Period
	for _, e := range a {
		if e.Task != task {
			continue
		}
		if last := len(lives) - 1; last >= 0 && (e.Kind == started || e.Kind == terminated || e.Kind == notRestored) {
			lives[last].To = earliest(lives[last].To, e.At)
		}
		if e.Kind == started {
			life := Period{e.At, forever}
			if off := r.when(e.Host, PoweredOff).within(life); len(off) > 0 {
				life.To = off[0].From
			}
			lives = append(lives, life)
		}
	}
	return union(lives...)
}

// tasks judges the round's task events.
func (t *trial) tasks() {
	allocations := map[string]allocation{}
	for _, e := range t.TaskEvents {
		if t.inRound(e.At) && allocations[e.Allocation] == nil {
			allocations[e.Allocation] = t.allocation(e.Allocation)
		}
	}
	seen := map[string]int{}
	for _, e := range t.TaskEvents {
		earlier := seen[e.Allocation]
		if seen[e.Allocation]++; !t.inRound(e.At) {
			continue
		}
		a := allocations[e.Allocation]
		switch e.Kind {
		case restartSignaled:
			t.restart(e, a)
		case terminated:
			t.end(e, a[:earlier])
		case started, notRestored:
			t.unloggedEnd(e, a[:earlier])
		case driverFailure:
			if e.Task == gateTask || e.Task == guardTask || !t.when(e.Host, agentEnded...).prolonged(agentStart).touches(moment(e.At)) {
				t.fail(Crashes, "%s could not start", e)
			}
		}
	}
}
