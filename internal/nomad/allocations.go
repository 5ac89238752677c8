package nomad

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// wireAllocation decodes both an allocation and its entry in a list, which has no Job.
type wireAllocation struct {
	ID, Name, NodeID, TaskGroup        string
	PreviousAllocation, NextAllocation string
	DesiredStatus, ClientStatus        string
	DesiredTransition                  struct{ Migrate bool }
	RescheduleTracker                  struct {
		Events []struct{ Delay time.Duration }
	}
	DeploymentID     string
	DeploymentStatus struct{ Healthy *bool }
	CreateIndex      uint64
	ModifyTime       int64
	Job              wireJob
	TaskStates       map[string]wireTaskState
}

// allocation sets only the Name of the Group for an entry with no Job.
func (w wireAllocation) allocation() model.Allocation {
	unfinished := w.ClientStatus == api.AllocClientStatusPending || w.ClientStatus == api.AllocClientStatusRunning
	a := model.Allocation{
		ID: w.ID, Previous: w.PreviousAllocation, NodeID: w.NodeID, Created: w.CreateIndex, Group: model.Group{Name: w.TaskGroup},
		Live:      unfinished && w.DesiredStatus == api.AllocDesiredStatusRun,
		Migrating: w.DesiredTransition.Migrate,
		Lost:      w.ClientStatus == api.AllocClientStatusLost,
		Tasks:     map[string]model.TaskState{},
		JobIndex:  w.Job.JobModifyIndex,
		Deploying: w.DeploymentID != "" && w.DeploymentStatus.Healthy == nil && w.Job.Version > 0 && w.CreateIndex > w.Job.JobModifyIndex,
	}
	if unfinished && !a.Live {
		a.StoppingAt = time.Unix(0, w.ModifyTime)
	}
	for _, g := range w.Job.TaskGroups {
		if g.Name == w.TaskGroup {
			a.Group, a.ReplaceBy = w.Job.group(g), w.replaceBy(g)
		}
	}
	// Name ends in the allocation's index, as in web.proxy[0], which its replacement keeps.
	for i, v := range a.Group.Needs.HostVolumes {
		if at := strings.LastIndex(w.Name, "["); v.PerAlloc && at >= 0 {
			a.Group.Needs.HostVolumes[i] = model.HostVolume{Name: v.Name + w.Name[at:], ReadOnly: v.ReadOnly}
		}
	}
	for name, t := range w.TaskStates {
		a.Tasks[name] = t.state()
	}
	for i, t := range a.Group.Tasks {
		if t.WaitFor != "" {
			a.Group.Tasks[i].WaitFor = cmp.Or(w.TaskStates[t.Name].vip(), t.WaitFor)
		}
		if t.ExitWithout != "" {
			a.Group.Tasks[i].ExitWithout = cmp.Or(w.TaskStates[t.Name].vip(), t.ExitWithout)
		}
	}
	return a
}

// replaceBy returns the zero time unless the allocation has failed and has not been replaced.
// None of Nomad's delay functions makes a delay more than twice the one before.
func (w wireAllocation) replaceBy(g wireGroup) time.Time {
	if w.ClientStatus != api.AllocClientStatusFailed || w.DesiredStatus != api.AllocDesiredStatusRun || w.NextAllocation != "" {
		return time.Time{}
	}
	delay := g.ReschedulePolicy.Delay
	if earlier := w.RescheduleTracker.Events; len(earlier) > 0 {
		delay = max(delay, 2*earlier[len(earlier)-1].Delay)
	}
	return time.Unix(0, w.ModifyTime).Add(delay)
}

// allocations reads a list of allocations, and returns those that pass a test.
func (c *Client) allocations(ctx context.Context, rule, path string, block remote.Block, keep func(model.Allocation) bool) (list []model.Allocation, index uint64, err error) {
	index, err = c.query(ctx, rule, path, block, func(body io.Reader) error {
		return decodeEntries(body, func(w wireAllocation) {
			if a := w.allocation(); keep(a) {
				list = append(list, a)
			}
		})
	})
	return list, index, err
}

func isLive(a model.Allocation) bool { return a.Live }

func anyAllocation(model.Allocation) bool { return true }

func allocationsPath(nodeID string) string {
	return "/v1/node/" + url.PathEscape(nodeID) + "/allocations"
}

// Allocations returns a node's allocations that use a VIP,
// in every namespace that the token can read.
func (c *Client) Allocations(ctx context.Context, nodeID string, block remote.Block) ([]model.Allocation, uint64, error) {
	return c.allocations(ctx, ruleNodeRead, allocationsPath(nodeID), block, func(a model.Allocation) bool { return a.Group.UsesVIP() })
}

// Stop asks the scheduler to stop an allocation and place it anew. It uses no
// reschedule attempt and makes no deployment.
func (c *Client) Stop(ctx context.Context, a model.Allocation) error {
	return put(ctx, c, ruleLifecycle(a.Group.Job.Namespace), "/v1/allocation/"+a.ID+"/stop", struct{}{}, remote.Timeout)
}

// ErrEnded means that nothing was done, because the allocation has ended on its client.
var ErrEnded = errors.New("the allocation has ended")

// Restart restarts all tasks of an allocation, prestart ones too. It returns
// when the running ones have ended.
func (c *Client) Restart(ctx context.Context, a model.Allocation) error {
	err := put(ctx, c, ruleLifecycle(a.Group.Job.Namespace), "/v1/client/allocation/"+a.ID+"/restart",
		api.AllocationRestartRequest{AllTasks: true}, remote.Timeout+a.Group.StopTime)
	if err != nil && strings.Contains(err.Error(), "alloc that should not run") {
		return ErrEnded
	}
	return err
}

// goneByDriver matches what a driver says of a task whose container, process or executor has ended.
// Only the executor's errors have a gRPC code: Nomad words the loss of a server or a plugin otherwise.
var goneByDriver = regexp.MustCompile(`not running|process already finished|rpc error: code = (Canceled|Unavailable)`)

// Runs asks the client itself whether a task runs. No route gives the client's
// task states, so this sends SIGCONT, which does nothing to a running process.
// A task that runs gets a Signaling event.
func (c *Client) Runs(ctx context.Context, a model.Allocation, task string) (bool, error) {
	err := put(ctx, c, ruleLifecycle(a.Group.Job.Namespace), "/v1/client/allocation/"+a.ID+"/signal",
		api.AllocSignalRequest{Task: task, Signal: "SIGCONT"}, remote.Timeout)
	var response api.UnexpectedResponseError
	switch {
	case !errors.As(err, &response):
	case strings.Contains(response.Body(), "Task not running"):
		return false, nil
	case goneByDriver.MatchString(response.Body()):
		// An agent that restores a running task behind a pending gate never sees the
		// task end, and no restart gets it out of that.
		return false, ErrEnded
	case strings.Contains(strings.ToLower(response.Body()), "signal"):
		// The driver takes no signals. Nomad asks it only about a task that runs.
		return true, nil
	}
	return err == nil, err
}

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
