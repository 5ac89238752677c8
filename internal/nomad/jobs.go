package nomad

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// wireJob is the part of a job that decisions rest on. Every allocation embeds
// its job, so decoding no more than this keeps the watcher small.
type wireJob struct {
	Namespace, ID, Type, NodePool string
	CreateIndex, Version          uint64
	Datacenters                   []string
	Meta                          map[string]string
	Constraints                   []api.Constraint
	TaskGroups                    []wireGroup
}

type wireGroup struct {
	Name             string
	Meta             map[string]string
	Constraints      []api.Constraint
	ShutdownDelay    time.Duration
	ReschedulePolicy struct{ Delay time.Duration }
	Tasks            []wireTask
	wireGroupNeeds
}

type wireTask struct {
	Name, Driver               string
	Constraints                []api.Constraint
	KillTimeout, ShutdownDelay time.Duration
	Lifecycle                  api.TaskLifecycle
	Config                     struct {
		WaitFor     configText `json:"wait_for"`
		ExitWithout configText `json:"exit_without"`
		Share       configText
		wireCommand
	}
	Resources struct {
		CPU, Cores, MemoryMB int
		Devices              []struct {
			Name  string
			Count int
		}
	}
}

// configText is a key of a task's config. Nomad stores whatever the job's author
// wrote there, and one job's wrong type must not make the whole list unreadable.
type configText string

func (t *configText) UnmarshalJSON(data []byte) error {
	if text := string(data); text != "null" {
		if err := json.Unmarshal(data, (*string)(t)); err != nil {
			*t = configText(text)
		}
	}
	return nil
}

const followKey = "vip_follow"

func (j wireJob) group(g wireGroup) model.Group {
	out := model.Group{
		Job:      model.JobID{Namespace: j.Namespace, Name: j.ID},
		Revision: model.Revision{Created: j.CreateIndex, Version: j.Version},
		Name:     g.Name, Type: j.Type, Datacenters: j.Datacenters, Pool: j.NodePool,
		Follow: cmp.Or(g.Meta[followKey], j.Meta[followKey]), Needs: g.needs(),
	}
	constraints := slices.Concat(j.Constraints, g.Constraints)
	for _, t := range g.Tasks {
		constraints = append(constraints, t.Constraints...)
		out.StopTime = max(out.StopTime, g.ShutdownDelay+t.ShutdownDelay+t.KillTimeout)
		for _, d := range t.Resources.Devices {
			if name, ok := vipDevice(d.Name); ok {
				out.Devices = append(out.Devices, model.DeviceRequest{Name: name, Count: max(d.Count, 1)})
			}
		}
		task := model.Task{Name: t.Name, Hook: t.Lifecycle.Hook, Sidecar: t.Lifecycle.Sidecar, Run: t.Config.run()}
		if t.Driver == attribute.Driver {
			task.Share = t.Config.Share == "true"
			task.WaitFor = strings.TrimSpace(string(t.Config.WaitFor))
			task.ExitWithout = strings.TrimSpace(string(t.Config.ExitWithout))
		}
		out.Tasks = append(out.Tasks, task)
	}
	for _, c := range constraints {
		if c := (model.Constraint{Left: c.LTarget, Operator: c.Operand, Right: c.RTarget}); len(c.Keys()) > 0 {
			out.Constraints = append(out.Constraints, c)
		} else {
			out.Needs.Constraints = append(out.Needs.Constraints, c)
		}
	}
	return out
}

// vipDevice reads TYPE, VENDOR/TYPE or VENDOR/TYPE/NAME.
func vipDevice(request string) (name string, ok bool) {
	const kind = attribute.DeviceVendor + "/" + attribute.DeviceType
	if request == attribute.DeviceType || request == kind {
		return "", true
	}
	return strings.CutPrefix(request, kind+"/")
}

// Halted returns the jobs whose latest deployment is failed or paused.
func (c *Client) Halted(ctx context.Context, block remote.Block) (map[model.JobID]model.Revision, uint64, error) {
	type deployment struct {
		Namespace, JobID, Status                string
		CreateIndex, JobCreateIndex, JobVersion uint64
	}
	list, index, err := get[[]deployment](ctx, c, ruleReadJob, "/v1/deployments?namespace=*", block)
	slices.SortFunc(list, func(a, b deployment) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	halted := map[model.JobID]model.Revision{}
	for _, d := range list {
		job := model.JobID{Namespace: d.Namespace, Name: d.JobID}
		delete(halted, job)
		if d.Status == api.DeploymentStatusFailed || d.Status == api.DeploymentStatusPaused {
			halted[job] = model.Revision{Created: d.JobCreateIndex, Version: d.JobVersion}
		}
	}
	return halted, index, err
}

// CheckReadJob fails if the token cannot read jobs in every namespace. Nomad's lists
// silently leave out what it cannot read, so this asks for a job in a namespace
// that only a "*" rule covers.
func (c *Client) CheckReadJob(ctx context.Context) error {
	_, _, err := get[struct{}](ctx, c, ruleReadJob, "/v1/job/probe?namespace=nomad-vip-permission-probe", remote.Block{})
	if notFound(err) {
		return nil
	}
	return err
}
