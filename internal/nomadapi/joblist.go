package nomadapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

const ruleListJobs = `namespace "*" { capabilities = ["list-jobs", "read-job"] }`

// Job is a registered job that names a VIP or runs the watcher.
type Job struct {
	ID decide.JobID
	// Groups are those that name a VIP.
	Groups []Group
	// Watcher is nil unless the job runs `nomad-vip watch`.
	Watcher *WatcherTask
	// Due is false for a job that is not meant to have an allocation now: a
	// batch job that has been placed, or the parent of periodic or dispatched ones.
	Due bool
	// Nodes has the ID of each node with a live allocation, and whether the
	// watcher's task runs in it.
	Nodes map[string]bool
}

// WatcherTask is a task that runs `nomad-vip watch`.
type WatcherTask struct {
	Name  string
	Flags []string
}

// Group is a task group with what only the reports look at.
type Group struct {
	decide.Group
	Count, MaxParallel int
	// Targets are the ${attr.vip.*} of its constraints, misspelt ones too.
	Targets []string
	// Bridged means that it has a network namespace of its own.
	Bridged                   bool
	StaticPorts, DynamicPorts []api.Port
	// PortMappers are its Docker and Podman tasks that publish `ports`.
	PortMappers []string
	// DriverTasks are its tasks for the vip driver, whatever their config.
	DriverTasks []string
}

// wireJobExtras is what wireJob leaves out to keep the watcher small.
type wireJobExtras struct {
	TaskGroups []struct {
		Count    int
		Update   struct{ MaxParallel int }
		Networks []api.NetworkResource
		Tasks    []struct {
			Name, Driver string
			Config       struct {
				Command, Image, Args, Ports configText
				NetworkMode                 configText `json:"network_mode"`
			}
		}
	}
}

func decodeJob(data []byte) (Job, error) {
	var w wireJob
	var extras wireJobExtras
	if err := errors.Join(json.Unmarshal(data, &w), json.Unmarshal(data, &extras)); err != nil {
		return Job{}, err
	}
	job := Job{ID: decide.JobID{Namespace: w.Namespace, Name: w.ID}}
	for i, extra := range extras.TaskGroups {
		g := Group{
			Group: w.group(w.TaskGroups[i]), Targets: w.vipTargets(w.TaskGroups[i]),
			Count: extra.Count, MaxParallel: extra.Update.MaxParallel,
		}
		for _, n := range extra.Networks {
			g.Bridged = g.Bridged || n.Mode != "" && n.Mode != "host"
			g.StaticPorts, g.DynamicPorts = append(g.StaticPorts, n.ReservedPorts...), append(g.DynamicPorts, n.DynamicPorts...)
		}
		for _, t := range extra.Tasks {
			if (t.Driver == "docker" || t.Driver == "podman") && t.Config.Ports != "" && t.Config.NetworkMode != "host" {
				g.PortMappers = append(g.PortMappers, t.Name)
			}
			if t.Driver == attribute.Driver {
				g.DriverTasks = append(g.DriverTasks, t.Name)
			}
			var args []string
			ours := w.ID == "nomad-vip" || strings.Contains(path.Base(string(t.Config.Command))+string(t.Config.Image), "nomad-vip")
			if ours && json.Unmarshal([]byte(t.Config.Args), &args) == nil && len(args) > 0 && args[0] == "watch" {
				job.Watcher = &WatcherTask{Name: t.Name, Flags: args[1:]}
			}
		}
		if g.namesVIP() {
			job.Groups = append(job.Groups, g)
		}
	}
	return job, nil
}

// namesVIP is false for a group with only a share task, such as the watcher's.
func (g Group) namesVIP() bool {
	return g.Follows() || len(g.Targets) > 0 || slices.ContainsFunc(g.Tasks, func(t decide.Task) bool {
		return t.Run != nil || t.WaitFor+t.ExitWithout != "" || slices.Contains(g.DriverTasks, t.Name) && !t.Share
	})
}

func (j wireJob) vipTargets(g wireGroup) []string {
	constraints := slices.Concat(j.Constraints, g.Constraints)
	for _, t := range g.Tasks {
		constraints = append(constraints, t.Constraints...)
	}
	var targets []string
	for _, c := range constraints {
		targets = append(targets, c.LTarget, c.RTarget)
	}
	return slices.DeleteFunc(targets, func(target string) bool { return !strings.HasPrefix(target, "${attr.vip.") })
}

// jobStub is an entry in the list of jobs.
type jobStub struct {
	Namespace, ID, Type, Status      string
	Stop, Periodic, ParameterizedJob bool
	JobModifyIndex                   uint64
}

func (s jobStub) batch() bool { return s.Type == api.JobTypeBatch || s.Type == api.JobTypeSysbatch }

func (s jobStub) path(rest string) string {
	return "/v1/job/" + url.PathEscape(s.ID) + rest + "?namespace=" + url.QueryEscape(s.Namespace)
}

// JobList finds the jobs that name a VIP or run the watcher. The list of jobs
// has no constraints, so it reads each job, and again when that has changed.
// It belongs to one goroutine.
type JobList struct {
	Client *Client

	known map[jobStub]Job
}

// Jobs leaves out stopped jobs, finished batch jobs and those that the token cannot read.
func (l *JobList) Jobs(ctx context.Context) ([]Job, error) {
	stubs, _, err := get[[]jobStub](ctx, l.Client, ruleListJobs, "/v1/jobs?namespace=*", remote.Block{})
	if err != nil {
		return nil, err
	}
	stubs = slices.DeleteFunc(stubs, func(s jobStub) bool { return s.Stop || s.batch() && s.Status == "dead" })
	jobs, err := each(ctx, stubs, l.job)
	if err != nil {
		return nil, err
	}
	l.known = make(map[jobStub]Job, len(jobs))
	for i, job := range jobs {
		l.known[stubs[i]] = job
	}
	return slices.DeleteFunc(jobs, Job.unrelated), nil
}

func (j Job) unrelated() bool { return len(j.Groups) == 0 && j.Watcher == nil }

func (l *JobList) job(ctx context.Context, stub jobStub) (Job, error) {
	job, known := l.known[stub]
	if !known {
		data, _, err := get[json.RawMessage](ctx, l.Client, ruleListJobs, stub.path(""), remote.Block{})
		if denied := (*remote.Denied)(nil); notFound(err) || errors.As(err, &denied) {
			return Job{}, nil // just purged, or listed but not readable
		} else if err != nil {
			return Job{}, err
		}
		if job, err = decodeJob(data); err != nil {
			return Job{}, fmt.Errorf("reading job %q: %w", stub.ID, err)
		}
	}
	if job.unrelated() {
		return job, nil
	}
	job.Due = !stub.Periodic && !stub.ParameterizedJob && (!stub.batch() || stub.Status == "pending")
	job.Nodes = map[string]bool{}
	allocations, _, err := get[[]wireAllocation](ctx, l.Client, ruleListJobs, stub.path("/allocations"), remote.Block{})
	for _, w := range allocations {
		if a, _ := w.allocation(); a.Live {
			job.Nodes[a.NodeID] = job.Nodes[a.NodeID] || job.Watcher != nil && a.Tasks[job.Watcher.Name].State == "running"
		}
	}
	return job, err
}

// AllocationsOn is Allocations for several nodes.
func (c *Client) AllocationsOn(ctx context.Context, nodeIDs []string) ([]decide.Allocation, error) {
	lists, err := each(ctx, nodeIDs, func(ctx context.Context, id string) ([]decide.Allocation, error) {
		list, _, err := c.Allocations(ctx, id, remote.Block{})
		return list, err
	})
	return slices.Concat(lists...), err
}

// each reads something for every key, a few at a time, and ends at the first error.
func each[K, V any](ctx context.Context, keys []K, read func(context.Context, K) (V, error)) ([]V, error) {
	values := make([]V, len(keys))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(parallelCalls)
	for i, key := range keys {
		calls.Go(func() (err error) {
			values[i], err = read(ctx, key)
			return err
		})
	}
	return values, calls.Wait()
}
