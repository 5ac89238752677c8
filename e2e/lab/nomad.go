package lab

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// Node returns the servers' view of the host.
func (h *Host) Node() (*nomad.Node, error) {
	nodes, _, err := h.lab.Nomad.Nodes().List(nil)
	for _, n := range nodes {
		if n.Name == h.Name {
			node, _, err := h.lab.Nomad.Nodes().Info(n.ID, nil)
			return node, err
		}
	}
	return nil, cmp.Or(err, errors.New(h.Name+" has not registered"))
}

// AwaitNode waits until check accepts the servers' view of the host, and returns that.
func (h *Host) AwaitNode(what string, check func(*nomad.Node) error) *nomad.Node {
	h.lab.t.Helper()
	var node *nomad.Node
	h.lab.Await(h.Name+" "+what, func() (err error) {
		if node, err = h.Node(); err != nil {
			return err
		}
		return check(node)
	})
	return node
}

// AwaitStatus waits until the node is ready, or down.
func (h *Host) AwaitStatus(status string) *nomad.Node {
	h.lab.t.Helper()
	return h.AwaitNode(status, func(n *nomad.Node) error { return Equal(n.Status, status) })
}

// AwaitAttribute waits until the servers see the value. "" is no such attribute.
func (h *Host) AwaitAttribute(key, value string) *nomad.Node {
	h.lab.t.Helper()
	return h.AwaitNode(fmt.Sprintf("with %s=%s", key, value), func(n *nomad.Node) error {
		got, set := n.Attributes[key]
		return errors.Join(Equal(got, value), Equal(set, value != ""))
	})
}

// AwaitCaughtUp waits until the servers have heard all that these hosts had to
// tell. A client sends its whole node at once, so a meta key rides with the rest.
func AwaitCaughtUp(hosts ...*Host) {
	mark := time.Now().Format(time.RFC3339Nano)
	for _, h := range hosts {
		h.Sh("nomad node meta apply mark=" + mark)
	}
	for _, h := range hosts {
		h.AwaitNode("caught up", func(n *nomad.Node) error { return Equal(n.Meta["mark"], mark) })
	}
}

// SetEligible marks the host's node eligible or not.
func (h *Host) SetEligible(eligible bool) {
	h.lab.t.Helper()
	_, err := h.lab.Nomad.Nodes().ToggleEligibility(h.AwaitStatus("ready").ID, eligible, nil)
	h.lab.Must(err)
}

// ApplyPolicy binds a Nomad ACL policy to the watcher's job.
func (l *Lab) ApplyPolicy(name, rules string) {
	l.t.Helper()
	_, err := l.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{
		Name: name, Rules: rules, JobACL: &nomad.JobACL{Namespace: "default", JobID: "nomad-vip"},
	}, nil)
	l.Must(err)
}

// AllowLease applies the shipped policy for a lease to a job.
func (l *Lab) AllowLease(job string) {
	l.t.Helper()
	policy := strings.ReplaceAll(l.File("jobs/lease.policy.hcl"), "redis", job)
	l.N1.Write("/tmp/jobs/lease.policy.hcl", policy)
	l.N1.Sh("cd /tmp && " + regexp.MustCompile(`nomad acl policy apply .*`).FindString(policy))
}

// Parse returns the job in an HCL text, given NAME=VALUE variables.
func (l *Lab) Parse(hcl string, vars ...string) *nomad.Job {
	l.t.Helper()
	var file strings.Builder
	for _, v := range vars {
		name, value, _ := strings.Cut(v, "=")
		if !strings.HasPrefix(value, "[") {
			value = `"` + value + `"`
		}
		file.WriteString(name + " = " + value + "\n")
	}
	job, err := l.Nomad.Jobs().ParseHCLOpts(&nomad.JobsParseRequest{JobHCL: hcl, Variables: file.String()})
	l.Must(err)
	return job
}

// Example returns a job in examples/jobs, for a scenario to change and Submit.
func (l *Lab) Example(name string, vars ...string) *nomad.Job {
	l.t.Helper()
	return l.Parse(l.File("examples/jobs/"+name+".nomad.hcl"), vars...)
}

// Submit registers a job.
func (l *Lab) Submit(job *nomad.Job) {
	l.t.Helper()
	l.Note("run " + *job.ID)
	_, _, err := l.Nomad.Jobs().Register(job, nil)
	l.Must(err)
}

// Run runs jobs in examples/jobs as shipped.
func (l *Lab) Run(names ...string) {
	l.t.Helper()
	for _, name := range names {
		l.Submit(l.Example(name))
	}
}

// RunWatcher runs or updates the watcher's job, and waits until it answers on every
// client and the servers know that.
func (l *Lab) RunWatcher(vars ...string) {
	l.t.Helper()
	l.Submit(l.Parse(l.File("jobs/watcher.nomad.hcl"), vars...))
	l.AwaitRunning("nomad-vip", l.Clients...)
	for _, h := range l.Clients {
		h.AwaitWatcher()
		h.AwaitTask("nomad-vip", "watch", "running") // the share task alone makes the allocation run
	}
}

// Allocations returns all of a job's allocations, in any namespace, oldest first.
func (l *Lab) Allocations(job string) ([]*nomad.AllocationListStub, error) {
	all, _, err := l.Nomad.Allocations().List(&nomad.QueryOptions{Namespace: "*", Filter: fmt.Sprintf("JobID == %q", job)})
	slices.SortFunc(all, func(a, b *nomad.AllocationListStub) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	return all, err
}

// Placed returns an error unless the job runs, in its latest version, on exactly these hosts.
func (l *Lab) Placed(job string, hosts ...*Host) error {
	allocations, err := l.Allocations(job)
	var got, want []string
	var newest uint64
	if len(allocations) > 0 {
		current, _, err := l.Nomad.Jobs().Info(job, &nomad.QueryOptions{Namespace: allocations[0].Namespace})
		if err != nil {
			return err
		}
		newest = *current.Version
	}
	for _, a := range allocations {
		switch {
		case a.ClientStatus != "running" && a.ClientStatus != "pending":
		case a.ClientStatus == "running" && a.DesiredStatus == "run" && a.JobVersion == newest:
			got = append(got, a.NodeName)
		default:
			got = append(got, fmt.Sprintf("%s (%s, %s, version %d)", a.NodeName, a.DesiredStatus, a.ClientStatus, a.JobVersion))
		}
	}
	for _, h := range hosts {
		want = append(want, h.Name)
	}
	slices.Sort(got)
	slices.Sort(want)
	return cmp.Or(err, Equal(strings.Join(got, ", "), strings.Join(want, ", ")))
}

// AwaitRunning waits until the job runs on exactly these hosts.
func (l *Lab) AwaitRunning(job string, hosts ...*Host) {
	l.t.Helper()
	l.Await(fmt.Sprintf("%s on %v", job, hosts), func() error { return l.Placed(job, hosts...) })
}

// MustCount fails unless the job has had exactly n allocations.
func (l *Lab) MustCount(job string, n int) {
	l.t.Helper()
	allocations, err := l.Allocations(job)
	l.Must(err)
	if len(allocations) != n {
		l.t.Fatal(fmt.Sprintf("%s has had %d allocations, want %d", job, len(allocations), n))
	}
}

// Task returns the state of a task in the job's newest allocation on the host.
func (h *Host) Task(job, task string) (*nomad.TaskState, error) {
	allocations, err := h.lab.Allocations(job)
	for _, a := range slices.Backward(allocations) {
		if a.NodeName == h.Name {
			if state := a.TaskStates[task]; state != nil {
				return state, nil
			}
			break
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("%s has no task %s of %s yet", h.Name, task, job))
}

// RunningAllocation returns the ID of the job's allocation that runs on the host, which must have one.
func (h *Host) RunningAllocation(job string) string {
	h.lab.t.Helper()
	allocations, err := h.lab.Allocations(job)
	i := slices.IndexFunc(allocations, func(a *nomad.AllocationListStub) bool { return a.NodeName == h.Name && a.ClientStatus == "running" })
	h.lab.Must(cmp.Or(err, Equal(i >= 0, true)))
	return allocations[i].ID
}

// AwaitTask waits until a task is pending, running or dead, and returns its state.
func (h *Host) AwaitTask(job, task, want string) *nomad.TaskState {
	h.lab.t.Helper()
	var state *nomad.TaskState
	h.lab.Await(fmt.Sprintf("%s of %s %s on %s", task, job, want, h.Name), func() (err error) {
		if state, err = h.Task(job, task); err != nil {
			return err
		}
		return Equal(state.State, want)
	})
	return state
}

// AwaitEvent waits until a task has an event with all these words.
func (h *Host) AwaitEvent(job, task string, words ...string) {
	h.lab.t.Helper()
	h.lab.Await(fmt.Sprintf("%s of %s on %s to say %q", task, job, h.Name, words), func() error {
		state, err := h.Task(job, task)
		if err != nil {
			return err
		}
		var text string
		for _, e := range state.Events {
			text += e.DisplayMessage + "\n"
		}
		return Contains(text, words...)
	})
}

// NomadLeader returns the host of Nomad's leader.
func (l *Lab) NomadLeader() *Host {
	l.t.Helper()
	return l.leader(l.Nomad.Status().Leader)
}

func (l *Lab) leader(ask func() (string, error)) *Host {
	l.t.Helper()
	var found int
	l.Await("a leader", func() error {
		address, err := ask()
		found = slices.IndexFunc(l.Servers, func(h *Host) bool { return h.On() && strings.HasPrefix(address, h.IP+":") })
		return cmp.Or(err, Equal(found >= 0, true))
	})
	return l.Servers[found]
}
