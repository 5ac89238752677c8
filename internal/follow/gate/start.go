package gate

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// longestStart caps what is learnt from one start, which may have included a download.
const longestStart = time.Minute

// start is how long an allocation's main tasks took to start after its gates opened.
//
// Nomad gives no sign that a task is starting, so a slow start looks like a task
// that it will never release. Only the time that earlier starts took tells them apart.
type start struct {
	opened time.Time
	took   time.Duration
}

// update returns the allocation's newest start, if that can be timed, or else s.
func (s start) update(a model.Allocation) start {
	var opened, started time.Time
	for _, t := range a.Group.Tasks {
		switch state := a.Tasks[t.Name]; {
		case t.WaitFor != "" && state.State == "dead":
			opened = decision.Later(opened, state.At)
		case t.WaitFor != "", t.Hook == "" && (state.State != "running" || state.Event != "Started"):
			return s
		case t.Hook == "":
			started = decision.Later(started, state.At)
		}
	}
	// A task that starts again behind the same opening has crashed or been restarted alone.
	if took := started.Sub(opened); opened.After(s.opened) && took >= 0 {
		return start{opened, min(took, longestStart)}
	}
	return s
}
