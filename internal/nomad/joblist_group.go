package nomad

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Group is a task group, with the details that only `status` and `doctor` need.
type Group struct {
	model.Group
	Count int
	// MaxParallel and HealthCheck are those of its update block.
	MaxParallel int
	HealthCheck string
	// Migrate is nil unless the job is a service job.
	Migrate    *Migrate
	Disconnect Disconnect
	// AllConstraints are those of job, group and tasks, whatever they name.
	AllConstraints []model.Constraint
	// Targets are the ${attr.vip.*} of its constraints, misspelt ones too.
	Targets []string
	// Bridged means that it has a network namespace of its own.
	Bridged                   bool
	Hostname                  string
	StaticPorts, DynamicPorts []api.Port
	// PortMappers are its Docker and Podman tasks that publish `ports`.
	PortMappers []string
	// DriverTasks are its tasks for the vip driver, whatever their config.
	DriverTasks []string
	// Details is by the name of the task.
	Details map[string]TaskDetail
	Checks  []Check
	// LiveOn has the ID of the node of each live allocation.
	LiveOn []string
}

// Migrate is a migrate block.
type Migrate struct {
	MaxParallel int
	HealthCheck string
}

// Disconnect is a disconnect block, or the older keys max_client_disconnect and prevent_reschedule_on_lost.
type Disconnect struct {
	LostAfter     time.Duration
	NoReplacement bool
}

// TaskDetail is what decide.Task leaves out.
type TaskDetail struct {
	KillTimeout time.Duration
	// OwnNetwork means that it does not see the host's addresses.
	OwnNetwork   bool
	ConnectProxy bool
	// DoesNothing means that its whole command line is `true`.
	DoesNothing bool
}

// Check is a check of a service.
type Check struct {
	// Task is empty for a group's check that names none.
	Service, Task string
	// Address is the service's, where the job gives one.
	Address                           string
	Script, Restarts, IgnoredOnUpdate bool
}

// wireJobExtras is what wireJob leaves out to keep the watcher small.
type wireJobExtras struct {
	Constraints []api.Constraint
	TaskGroups  []wireGroupExtras
}

type wireGroupExtras struct {
	Count  int
	Update struct {
		MaxParallel int
		HealthCheck string
	}
	Migrate    *Migrate
	Disconnect struct {
		LostAfter time.Duration
		Replace   *bool
	}
	MaxClientDisconnect     time.Duration
	PreventRescheduleOnLost bool
	Constraints             []api.Constraint
	Networks                []api.NetworkResource
	Services                []wireService
	Tasks                   []wireTaskExtras
}

type wireTaskExtras struct {
	Name, Driver, Kind string
	KillTimeout        time.Duration
	Constraints        []api.Constraint
	Services           []wireService
	Config             struct {
		wireCommand
		Image, Ports configText
		NetworkMode  configText `json:"network_mode"`
	}
}

type wireService struct {
	Name, TaskName, Address string
	Checks                  []struct {
		Type, TaskName, OnUpdate string
		CheckRestart             struct{ Limit int }
	}
}

func decodeJob(data []byte) (Job, error) {
	var w wireJob
	var extras wireJobExtras
	if err := errors.Join(json.Unmarshal(data, &w), json.Unmarshal(data, &extras)); err != nil {
		return Job{}, err
	}
	job := Job{ID: model.JobID{Namespace: w.Namespace, Name: w.ID}, Pool: w.NodePool}
	for i, extra := range extras.TaskGroups {
		g := extra.group(extras.Constraints)
		if g.Group = w.group(w.TaskGroups[i]); g.namesVIP() {
			job.Groups = append(job.Groups, g)
		}
		for _, t := range extra.Tasks {
			job.Watcher = cmp.Or(t.watcher(w.ID), job.Watcher)
		}
	}
	return job, nil
}

// namesVIP is false for a group with only a share task, such as the watcher's.
func (g Group) namesVIP() bool {
	return g.Follows() || len(g.Targets) > 0 || slices.ContainsFunc(g.Tasks, func(t model.Task) bool {
		return t.Run != nil || t.WaitFor+t.ExitWithout != "" || slices.Contains(g.DriverTasks, t.Name) && !t.Share
	})
}

// watcher returns nil unless the task runs `nomad-vip watch`.
func (t wireTaskExtras) watcher(jobID string) *WatcherTask {
	var args []string
	ours := jobID == "nomad-vip" || strings.Contains(path.Base(string(t.Config.Command))+string(t.Config.Image), "nomad-vip")
	if ours && json.Unmarshal([]byte(t.Config.Args), &args) == nil && len(args) > 0 && args[0] == "watch" {
		return &WatcherTask{Name: t.Name, Flags: args[1:]}
	}
	return nil
}

func (w wireGroupExtras) group(ofJob []api.Constraint) Group {
	g := Group{
		Count: w.Count, MaxParallel: w.Update.MaxParallel, HealthCheck: w.Update.HealthCheck, Migrate: w.Migrate,
		Disconnect: Disconnect{
			LostAfter:     cmp.Or(w.Disconnect.LostAfter, w.MaxClientDisconnect),
			NoReplacement: w.PreventRescheduleOnLost || w.Disconnect.Replace != nil && !*w.Disconnect.Replace,
		},
		Details: map[string]TaskDetail{},
	}
	for _, n := range w.Networks {
		g.Bridged, g.Hostname = g.Bridged || n.Mode != "" && n.Mode != "host", cmp.Or(g.Hostname, n.Hostname)
		g.StaticPorts, g.DynamicPorts = append(g.StaticPorts, n.ReservedPorts...), append(g.DynamicPorts, n.DynamicPorts...)
	}
	g.addConstraints(slices.Concat(ofJob, w.Constraints))
	g.addChecks("", w.Services)
	for _, t := range w.Tasks {
		g.addTask(t)
	}
	return g
}

func (g *Group) addTask(t wireTaskExtras) {
	words := t.Config.words()
	detail := TaskDetail{
		KillTimeout: t.KillTimeout, OwnNetwork: g.Bridged, ConnectProxy: strings.HasPrefix(t.Kind, "connect-proxy:"),
		DoesNothing: len(words) == 1 && path.Base(words[0]) == "true",
	}
	switch t.Driver {
	case "docker", "podman":
		if detail.OwnNetwork = t.Config.NetworkMode != "host"; detail.OwnNetwork && t.Config.Ports != "" {
			g.PortMappers = append(g.PortMappers, t.Name)
		}
	case attribute.Driver:
		g.DriverTasks = append(g.DriverTasks, t.Name)
	}
	g.Details[t.Name] = detail
	g.addConstraints(t.Constraints)
	g.addChecks(t.Name, t.Services)
}

func (g *Group) addConstraints(constraints []api.Constraint) {
	for _, c := range constraints {
		g.AllConstraints = append(g.AllConstraints, model.Constraint{Left: c.LTarget, Operator: c.Operand, Right: c.RTarget})
		for _, target := range []string{c.LTarget, c.RTarget} {
			if strings.HasPrefix(target, "${attr.vip.") {
				g.Targets = append(g.Targets, target)
			}
		}
	}
}

func (g *Group) addChecks(task string, services []wireService) {
	for _, s := range services {
		for _, c := range s.Checks {
			g.Checks = append(g.Checks, Check{
				Service: s.Name, Task: cmp.Or(task, c.TaskName, s.TaskName), Address: s.Address,
				Script: c.Type == "script", Restarts: c.CheckRestart.Limit > 0, IgnoredOnUpdate: c.OnUpdate == "ignore",
			})
		}
	}
}
