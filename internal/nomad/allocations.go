package nomad

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// wireAllocation decodes both an allocation and its entry in a list, which has no Job.
type wireAllocation struct {
	ID, NodeID, TaskGroup              string
	PreviousAllocation, NextAllocation string
	DesiredStatus, ClientStatus        string
	DesiredTransition                  struct{ Migrate bool }
	RescheduleTracker                  struct {
		Events []struct{ Delay time.Duration }
	}
	CreateIndex uint64
	ModifyTime  int64
	Job         wireJob
	TaskStates  map[string]wireTaskState
}

// allocation returns false if the allocation uses no VIP.
func (w wireAllocation) allocation() (model.Allocation, bool) {
	unfinished := w.ClientStatus == api.AllocClientStatusPending || w.ClientStatus == api.AllocClientStatusRunning
	a := model.Allocation{
		ID: w.ID, Previous: w.PreviousAllocation, NodeID: w.NodeID, Created: w.CreateIndex,
		Live:      unfinished && w.DesiredStatus == api.AllocDesiredStatusRun,
		Migrating: w.DesiredTransition.Migrate,
		Lost:      w.ClientStatus == api.AllocClientStatusLost,
		Tasks:     map[string]model.TaskState{},
	}
	if unfinished && !a.Live {
		a.StoppingAt = time.Unix(0, w.ModifyTime)
	}
	for _, g := range w.Job.TaskGroups {
		if g.Name == w.TaskGroup {
			a.Group, a.ReplaceBy = w.Job.group(g), w.replaceBy(g)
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
	return a, a.Group.UsesVIP()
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

// allocationsOfNode reads all of a node's allocations, each with its job.
func (c *Client) allocationsOfNode(ctx context.Context, nodeID string, block remote.Block, visit func(wireAllocation) error) (index uint64, err error) {
	return stream(ctx, c, ruleNodeRead, "/v1/node/"+url.PathEscape(nodeID)+"/allocations", block, visit)
}

// liveAllocationsOfJob reads a job's live allocations. Nomad lists them without
// the job, so of each one's Group only the Name is set.
func (c *Client) liveAllocationsOfJob(ctx context.Context, rule string, job jobStub) (list []model.Allocation, err error) {
	_, err = stream(ctx, c, rule, job.path("/allocations"), remote.Block{}, appendLive(&list))
	return list, err
}

// appendLive collects the allocations that should run and have not ended, whether or not they use a VIP.
func appendLive(list *[]model.Allocation) func(wireAllocation) error {
	return func(w wireAllocation) error {
		if a, _ := w.allocation(); a.Live {
			a.Group.Name = w.TaskGroup
			*list = append(*list, a)
		}
		return nil
	}
}

// Allocations returns a node's allocations that use a VIP,
// in every namespace that the token can read.
func (c *Client) Allocations(ctx context.Context, nodeID string, block remote.Block) (list []model.Allocation, index uint64, err error) {
	index, err = c.allocationsOfNode(ctx, nodeID, block, func(w wireAllocation) error {
		if a, concerned := w.allocation(); concerned {
			list = append(list, a)
		}
		return nil
	})
	return list, index, err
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
