//go:build e2e || chaos

package chaos

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// What a bad version does in place of serving. Its command line shows which it is.
const (
	badMark    = ": bad version; "
	exits      = badMark + "exit 1; "
	exitsLater = badMark + "sleep 1; exit 1; "
	hangs      = badMark + "exec sleep 1000; "
)

// version returns a new version of a steered job, which is good if flaw is empty.
func (c *cluster) version(name, flaw string) *nomad.Job {
	var job nomad.Job
	c.Must(json.Unmarshal(c.steeredJob, &job))
	job.ID, job.Name = &name, &name
	group := job.TaskGroups[0]
	task := group.Tasks[1]
	suitBusyMachine(task)
	if name == judge.SecondJob {
		task.Name = judge.SecondTask
	}
	args := []string{"run", "-steer"}
	if flaw == hangs {
		args = append(args, "-check", fmt.Sprint("/bin/busybox wget -qO /dev/null http://127.0.0.1:", ports[name]))
	}
	script := fmt.Sprintf("%stest ! -e %s && exec /bin/busybox httpd -f -p %d -h local", flaw, lab.Broken+name, ports[name])
	task.Config["args"], task.Env["VERSION"] = append(args, "web", "--", "/bin/sh", "-c", script), fmt.Sprint(time.Now().UnixNano())
	if flaw != "" { // as in examples/jobs/run.nomad.hcl
		group.Update.AutoRevert, group.Update.MinHealthyTime, group.Update.ProgressDeadline = new(true), new(5*time.Second), new(time.Duration(0))
		group.RestartPolicy.Attempts, group.RestartPolicy.Mode = new(2), new("fail")
		task.RestartPolicy, job.Meta = group.RestartPolicy, map[string]string{"flaw": flaw}
	}
	return &job
}

func (c *cluster) deploy(job, flaw string) error {
	c.history.mark(judge.Everyone, map[bool]judge.State{true: judge.Deployed, false: judge.BadDeployed}[flaw == ""].Of(job))
	c.deployed[job] = true
	err := c.tellNomad(func(n *nomad.Client) error {
		_, _, err := n.Jobs().Register(c.version(job, flaw), nil)
		return err
	})
	if err == nil {
		c.history.set(judge.Everyone, judge.JobStopped.Of(job), false)
	}
	return err
}

func deploying(flaw string) strike {
	return func(t target) func() {
		job := t.anyJob()
		t.byHand(t.deploy(job, flaw))
		return func() {
			if flaw != "" && t.isGood(job) != nil { // another fault has got in the way of the revert, or steering is off
				t.spoilt[job] = true
			}
		}
	}
}

func (c *cluster) isGood(name string) error {
	job, err := askNomad(c, func(n *nomad.Client) (*nomad.Job, *nomad.QueryMeta, error) { return n.Jobs().Info(name, nil) })
	if err == nil && isBad(job) {
		return fmt.Errorf("the bad version of %s has not been reverted", name)
	}
	return err
}

// ranBadVersion is false for an allocation that Nomad cannot show, so that its end needs another cause.
func (c *cluster) ranBadVersion(id string) bool {
	a, err := askNomad(c, func(n *nomad.Client) (*nomad.Allocation, *nomad.QueryMeta, error) {
		return n.Allocations().Info(id, nil)
	})
	return err == nil && isBad(a.Job)
}

func isBad(job *nomad.Job) bool { return strings.HasPrefix(job.Meta["flaw"], badMark) }

// reverted must come true with steering. Without it Nomad can call a version healthy that has never run.
func reverted(t target) (d disagreements) {
	for job := range t.deployed {
		if t.steering {
			d = append(d, unmet(t.isGood(job))...)
		}
	}
	return d
}

// stopJob purges the job one time in two.
func stopJob(t target) func() {
	job, purge := t.anyJob(), t.dice.IntN(2) == 0
	t.history.set(judge.Everyone, judge.JobStopped.Of(job), true)
	t.byHand(t.tellNomad(func(n *nomad.Client) error {
		_, _, err := n.Jobs().Deregister(job, purge, nil)
		return err
	}))
	return func() { t.spoilt[job] = true }
}

// spoilTrial is for a fault that may have struck a good version on trial. Steering then rejects it, and an operator tries again.
func (c *cluster) spoilTrial(job string) {
	if c.deployed[job] {
		c.spoilt[job] = true
	}
}

// restoreJobs deploys a good version of each job that needs one, once the faults have stopped.
func (c *cluster) restoreJobs() error {
	for job := range c.spoilt {
		if err := c.deploy(job, ""); err != nil {
			return err
		}
		delete(c.spoilt, job)
	}
	return nil
}

// checkDeployments expects the newest version of each job to have been rolled out.
func (c *cluster) checkDeployments(*lab.Host) (d disagreements) {
	for job := range c.deployed {
		latest, err := askNomad(c, func(n *nomad.Client) (*nomad.Deployment, *nomad.QueryMeta, error) {
			return n.Jobs().LatestDeployment(job, nil)
		})
		if err != nil || latest == nil || latest.Status != nomad.DeploymentStatusSuccessful {
			d.add(judge.Unplaced, nil, job, "its deployment has not succeeded")
		}
	}
	return d
}
