package nomad

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

const ruleListJobs = `namespace "*" { capabilities = ["list-jobs", "read-job"] }`

// Job is a registered job that has to do with a VIP, or runs the watcher.
type Job struct {
	ID   model.JobID
	Pool string
	// Groups are those that have to do with a VIP.
	Groups []model.Group
	// Watcher is nil unless the job runs `nomad-vip watch`.
	Watcher *model.Task
	// Due is false for a job that is not meant to have an allocation now: a
	// batch job that has been placed, or the parent of periodic or dispatched ones.
	Due bool
	// Nodes has the ID of each node with a live allocation, and whether the
	// watcher's task runs in it.
	Nodes map[string]bool
	// Failures has the scheduler's reason for each of Groups that lacks an allocation, by name. It may be empty.
	Failures map[string]string
}

func (w wireJob) job() Job {
	job := Job{ID: model.JobID{Namespace: w.Namespace, Name: w.ID}, Pool: w.NodePool}
	for _, group := range w.TaskGroups {
		g := w.group(group)
		// A guard, a vip task with a wrong config and a misspelt attribute count too.
		ourTask := slices.ContainsFunc(g.Tasks, func(t model.Task) bool { return t.Driver == attribute.Driver && !t.Share })
		ourAttribute := slices.ContainsFunc(g.Needs.Constraints, func(c model.Constraint) bool { return strings.Contains(c.Left+c.Right, "${attr.vip.") })
		if job.Watcher = cmp.Or(g.Watcher(), job.Watcher); g.UsesVIP() || ourTask || ourAttribute {
			job.Groups = append(job.Groups, g)
		}
	}
	return job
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
		w, _, err := get[wireJob](ctx, l.Client, ruleListJobs, stub.path(""), remote.Block{})
		if notFound(err) || remote.IsDenied(err) {
			return Job{}, nil // just purged, or listed but not readable
		} else if err != nil {
			return Job{}, err
		}
		job = w.job()
	}
	if job.unrelated() {
		return job, nil
	}
	job.Due = !stub.Periodic && !stub.ParameterizedJob && (!stub.batch() || stub.Status == "pending")
	job.Nodes = map[string]bool{}
	allocations, _, err := l.Client.allocations(ctx, ruleListJobs, stub.path("/allocations"), remote.Block{}, anyAllocation)
	if err != nil {
		return job, err
	}
	for _, a := range allocations {
		if a.Live {
			job.Nodes[a.NodeID] = job.Nodes[a.NodeID] || job.Watcher != nil && a.Tasks[job.Watcher.Name].State == "running"
		}
	}
	job.Failures = map[string]string{}
	for _, g := range job.Groups {
		if job.Due && g.UsesVIP() && lacksAllocation(g, allocations) {
			job.Failures[g.Name] = placementFailure(l.Client.evaluations(ctx, stub), g.Name, allocations)
		}
	}
	return job, nil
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
