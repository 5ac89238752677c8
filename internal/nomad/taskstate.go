package nomad

import (
	"cmp"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// wireTaskState has a task's last ten events, oldest first.
type wireTaskState struct {
	State     string
	Failed    bool
	StartedAt time.Time
	Events    []struct {
		Type, DriverMessage string
		Time, StartDelay    int64
	}
}

func (w wireTaskState) state() model.TaskState {
	s := model.TaskState{State: w.State, Failed: w.Failed, Started: w.StartedAt}
	for i, e := range w.Events {
		s.Event, s.At, s.Delay = e.Type, time.Unix(0, e.Time), time.Duration(e.StartDelay)
		switch {
		case e.Type == api.TaskReceived && i > 0:
			s.ReceivedAgain = s.At
		case e.Type == api.TaskStarted:
			s.ReceivedAgain = time.Time{}
		case e.Type != api.TaskRestarting:
		case s.Delay == 0: // Only a restart by the task's restart block has a delay. Any other was asked for.
			s.Crashes, s.RetryAt = 0, time.Time{}
		case s.At.Sub(s.RetryAt) < model.StableAfter:
			s.Crashes, s.RetryAt = s.Crashes+1, s.At.Add(s.Delay)
		default:
			s.Crashes, s.RetryAt = 1, s.At.Add(s.Delay)
		}
	}
	return s
}

// vip returns the VIP that the plugin named when it last started the task, or "".
func (w wireTaskState) vip() (name string) {
	for _, e := range w.Events {
		name = cmp.Or(attribute.NamedIn(e.DriverMessage), name)
	}
	return name
}
