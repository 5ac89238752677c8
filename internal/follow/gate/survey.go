package gate

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// taskSurvey sums up the task states of an allocation.
type taskSurvey struct {
	// running names the gated tasks that run. A gated task is a main or poststart one.
	running  []string
	ending   bool // the servers show a gated task half way through a restart
	waiting  bool // a gate runs
	passed   bool // a gate whose VIP is not held has ended
	guarded  bool // a guard whose VIP is not held has started
	failed   bool // the allocation is about to end
	finished bool // every gated task has ended
	// jammed are the main tasks that have been pending since a restart, though no other prestart task is at work, and a restart could help.
	jammed []string
	// shouldWait names the gates whose VIP is not held.
	shouldWait []string
	// startDue is the time of the newest event, plus any delay that Nomad announced in it.
	startDue time.Time
}

func (p Planner) survey(a model.Allocation) taskSurvey {
	s := taskSurvey{finished: true}
	preparing, allPending := false, true
	for _, t := range a.Group.Tasks {
		ts := a.Tasks[t.Name]
		running, pending, dead := ts.State == "running", ts.State == "pending", ts.State == "dead"
		restarted := ts.Event == "Restarting" || ts.Event == "Restart Signaled"
		s.failed, allPending = s.failed || ts.Failed, allPending && pending
		s.startDue = decision.Later(s.startDue, ts.At.Add(ts.Delay))
		switch {
		case t.WaitFor != "":
			state, _ := decision.FindVIP(p.Kernel, t.WaitFor)
			s.waiting = s.waiting || running
			if !state.Held() {
				s.passed, s.shouldWait = s.passed || dead, append(s.shouldWait, t.Name)
			}
		case t.Hook == "prestart":
			preparing = preparing || running && !t.Sidecar || pending && !restarted
		case t.Hook != "poststop":
			if running {
				s.running = append(s.running, t.Name)
			} else if pending && restarted && t.Hook == "" {
				s.jammed = append(s.jammed, t.Name)
			}
			s.ending = s.ending || running && (ts.Event == "Restart Signaled" || ts.Event == "Terminated")
			s.finished = s.finished && dead
		}
		if t.ExitWithout != "" && !pending {
			state, unknown := decision.FindVIP(p.Kernel, t.ExitWithout)
			s.guarded = s.guarded || unknown == "" && !state.Held()
		}
	}
	// A restart touches no pending task. With none to touch, it only makes Nomad wait for a
	// change that has already happened. That is a jam, which shows only when the gate opens.
	if preparing || allPending {
		s.jammed = nil
	}
	return s
}
