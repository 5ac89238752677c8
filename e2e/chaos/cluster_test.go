//go:build e2e || chaos

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// The ports of the example jobs.
const (
	webPort     = 8080
	systemPort  = 8081
	backupPort  = 8082
	ingressPort = 80
	writerPort  = 8085
	secondPort  = 8088
)

// bystander prefers the holder, which must move nothing.
const bystander = `job "bystander" {
  affinity {
    attribute = "${attr.vip.held}"
    value     = "true"
  }
  group "bystander" {
    count = 3
    constraint { distinct_hosts = true }
    restart {
      delay = "1s"
      mode  = "delay"
      attempts = 100
    }
    task "sleep" {
      driver = "exec"
      config {
        command = "/bin/busybox"
        args    = ["sleep", "1000000"]
      }
      kill_signal = "SIGKILL"
      logs { disabled = true }
      resources {
        cpu    = 10
        memory = 64
      }
    }
  }
}`

// cluster is three hosts, each a client and a server, running the examples.
// Its verbs do nothing to a host that is off, and whatever they find done
// already, so that faults can overlap in any order.
type cluster struct {
	*lab.Lab
	t       *testing.T
	history history
	consuls map[*lab.Host]*consul.Client
	nomads  map[*lab.Host]*nomad.Client
	// asked is the index of the host whose Nomad agent is asked first.
	asked int
	// unrecord ends the recording of a host's addresses.
	unrecord    map[*lab.Host]func()
	keys        keyLog
	usage       usage
	statusAsked atomic.Pointer[time.Time]

	// round is the one under way, and tally has those before it.
	round judge.Round
	tally judge.Tally
	// What the record has so far: the allocations that have ended, each host's plugin, and how much of each log.
	ended         map[string]bool
	plugins       map[*lab.Host][]int
	failedPlugins []string
	read          map[string]int
	calls         map[judge.Call]bool

	layout
	// ineligible has the nodes that have yet to be made eligible again.
	ineligible []*nomad.Node
	// deployed has the steered jobs that have had a new version in this round, and
	// spoilt those that need a good one when it settles.
	deployed, spoilt map[string]bool
	// steeredJob is the JSON from which their versions are made.
	steeredJob []byte
	// keepalivedConf is the example, and loadable what each host's keepalived is to
	// load next. reloaded has the hosts whose keepalived has read its file in this round.
	keepalivedConf string
	loadable       map[*lab.Host]string
	reloaded       map[*lab.Host]bool
}

// layout is what a cluster runs. Steering moves the VIP less readily beside jobs that follow it or have a gate.
type layout struct{ steering, followers bool }

// running returns those of the jobs that the cluster has.
func (l layout) running(jobs ...string) []string {
	return slices.DeleteFunc(slices.Clone(jobs), func(job string) bool {
		return !l.followers && slices.Contains([]string{judge.ServiceJob, judge.SystemJob, judge.BackupJob, judge.StandbyJob, judge.GuardedJob}, job)
	})
}

func startCluster(t *testing.T, l layout) *cluster {
	t.Helper()
	c := &cluster{
		Lab: lab.Start(t, lab.Config{Clients: 3, Combined: true, Steering: l.steering}), t: t, layout: l,
		deployed: map[string]bool{}, spoilt: map[string]bool{},
		loadable: map[*lab.Host]string{}, reloaded: map[*lab.Host]bool{},
		consuls: map[*lab.Host]*consul.Client{}, nomads: map[*lab.Host]*nomad.Client{}, unrecord: map[*lab.Host]func(){},
		ended: map[string]bool{}, plugins: map[*lab.Host][]int{}, read: map[string]int{}, calls: map[judge.Call]bool{},
		usage: usage{most: map[string]int{}, superseded: map[string]time.Time{}},
	}
	if *keepLogs != "" {
		t.Cleanup(c.saveLogs)
	}
	c.keepalivedConf = c.N1.Sh("cat " + lab.KeepalivedConf)
	for _, h := range c.Clients {
		c.loadable[h] = c.keepalivedConf
		client, err := consul.NewClient(&consul.Config{
			Address:    "127.0.0.1:8500",
			HttpClient: &http.Client{Timeout: time.Second, Transport: &http.Transport{DialContext: h.Dial}},
		})
		c.Must(err)
		c.consuls[h], c.nomads[h] = client, h.NomadClient(3*time.Second)
		c.history.add(func(r *judge.Record) { r.Hosts, r.Steering = append(r.Hosts, h.Name), l.steering })
		c.record(h)
	}
	t.Cleanup(func() {
		for _, h := range c.hosts((*lab.Host).On) {
			c.unrecord[h]()
		}
	})
	t.Cleanup(background(c.watchKeys))
	c.keepDeadServers()
	c.N1.AwaitAttribute("vip.held", "true")
	for _, job := range []*nomad.Job{
		c.Example("follow"), c.Example("follow-system"), c.Example("backup-only"),
		c.Example("standby", "candidates=3"), c.Example("standby-guard", "candidates=3"), c.Parse(bystander),
	} {
		tasks := job.TaskGroups[0].Tasks
		if suitBusyMachine(tasks[len(tasks)-1]); len(c.running(*job.ID)) > 0 {
			c.Submit(job)
		}
	}
	var err error
	c.steeredJob, err = json.Marshal(c.SteeredJob("count = 3"))
	c.Must(err)
	for _, job := range judge.SteeredJobs {
		c.Must(c.deploy(job, ""))
	}
	c.Await("every deployment to succeed", func() error {
		deployments, _, err := c.Nomad.Deployments().List(nil)
		for _, d := range deployments {
			err = errors.Join(err, lab.Equal(d.Status, nomad.DeploymentStatusSuccessful))
		}
		return cmp.Or(err, c.disagreements(false).err())
	})
	clear(c.deployed)
	client, err := c.Switch.Netlink()
	c.Must(err)
	t.Cleanup(client.Close)
	for _, job := range judge.SteeredJobs {
		t.Cleanup(background(func(ctx context.Context) { c.watchRun(ctx, client, job) }))
	}
	t.Cleanup(background(c.watchStatus))
	t.Cleanup(background(c.keepWaiting))
	c.round.From = time.Now()
	for _, h := range c.Clients {
		c.plugins[h] = h.MainPIDs(lab.Plugin)
	}
	return c
}

// suitBusyMachine changes a job's main task for a small machine that many hosts share.
// Chroots and log collectors for all their tasks would stall it. With the examples' small
// share of the CPU, a server that is up would answer so late that it seemed to be down.
func suitBusyMachine(task *nomad.Task) {
	task.Driver = "raw_exec"
	task.LogConfig = &nomad.LogConfig{Disabled: new(true)}
	task.Resources.CPU = new(500)
}

// keepDeadServers stops the autopilots from removing a server that has failed.
// It would come back without a vote for 10 s or more, and the next round's loss
// of one server would then be a loss of the quorum.
func (c *cluster) keepDeadServers() {
	nomads, _, err := c.Nomad.Operator().AutopilotGetConfiguration(nil)
	c.Must(err)
	nomads.CleanupDeadServers = false
	_, err = c.Nomad.Operator().AutopilotSetConfiguration(nomads, nil)
	c.Must(err)
	consuls, err := c.Consul.Operator().AutopilotGetConfiguration(nil)
	c.Must(err)
	consuls.CleanupDeadServers = false
	c.Must(c.Consul.Operator().AutopilotSetConfiguration(consuls, nil))
}

// background runs a loop until the function that it returns is called.
func background(loop func(context.Context)) func() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		loop(ctx)
	}()
	return func() { cancel(); <-done }
}

func (c *cluster) saveLogs() {
	dir := filepath.Join(*keepLogs, c.t.Name())
	c.Must(os.MkdirAll(dir, 0o755))
	record, err := json.Marshal(c.history.snapshot())
	c.Must(err)
	c.Must(os.WriteFile(filepath.Join(dir, "record.json"), record, 0o644))
	for _, h := range c.Clients {
		for name, text := range map[string]string{
			"nomad": h.Log("nomad"), "consul": h.Log("consul"), "keepalived": h.Log("keepalived"), "watcher": h.WatcherLog(),
		} {
			c.Must(os.WriteFile(filepath.Join(dir, h.Name+"-"+name+".log"), []byte(text), 0o644))
		}
	}
}

func (c *cluster) record(h *lab.Host) {
	stop, err := c.history.follow(h)
	c.Must(err)
	c.unrecord[h] = stop
}

// hosts returns the hosts for which keep is true.
func (c *cluster) hosts(keep func(*lab.Host) bool) []*lab.Host {
	return slices.DeleteFunc(slices.Clone(c.Clients), func(h *lab.Host) bool { return !keep(h) })
}

func (c *cluster) host(name string) *lab.Host {
	return c.hosts(func(h *lab.Host) bool { return h.Name == name })[0]
}

// askNomad goes on to the next agent while one fails, since a single server can lack its leader.
func askNomad[T any](c *cluster, ask func(*nomad.Client) (T, *nomad.QueryMeta, error)) (answer T, err error) {
	for range c.Clients {
		if answer, _, err = ask(c.nomads[c.Clients[c.asked]]); err == nil {
			break
		}
		c.asked = (c.asked + 1) % len(c.Clients)
	}
	return answer, err
}

func (c *cluster) tellNomad(tell func(*nomad.Client) error) error {
	_, err := askNomad(c, func(n *nomad.Client) (struct{}, *nomad.QueryMeta, error) { return struct{}{}, nil, tell(n) })
	return err
}

func (c *cluster) allocations(filter string) ([]*nomad.AllocationListStub, error) {
	return askNomad(c, func(n *nomad.Client) ([]*nomad.AllocationListStub, *nomad.QueryMeta, error) {
		return n.Allocations().List(&nomad.QueryOptions{Filter: filter})
	})
}

func (c *cluster) holders() []*lab.Host {
	return c.hosts(func(h *lab.Host) bool { return c.history.holds(h.Name) })
}

func (c *cluster) others(than *lab.Host) []*lab.Host {
	return c.hosts(func(h *lab.Host) bool { return h != than })
}

// leader returns the host that an agent on the port calls the leader, or nil.
func (c *cluster) leader(port int) *lab.Host {
	for _, asked := range c.Clients {
		_, body, _ := asked.Get(fmt.Sprintf("http://127.0.0.1:%d/v1/status/leader", port)) // no answer names nobody
		if named := c.hosts(func(h *lab.Host) bool { return strings.HasPrefix(body, `"`+h.IP+":") }); len(named) > 0 {
			return named[0]
		}
	}
	return nil
}

func (c *cluster) nomadLeader() *lab.Host  { return c.leader(4646) }
func (c *cluster) consulLeader() *lab.Host { return c.leader(8500) }

// poll waits until check has returned nil without a break for steady, and
// returns when that began. It gives up if that has not begun within limit.
func poll(limit, steady time.Duration, check func() error) (time.Time, error) {
	var good time.Time
	for giveUp := time.Now().Add(limit); ; time.Sleep(200 * time.Millisecond) {
		asked := time.Now()
		switch err := check(); {
		case err != nil && asked.After(giveUp):
			return asked, err
		case err != nil:
			good = time.Time{}
			continue
		case good.IsZero():
			good = time.Now()
		}
		if time.Since(good) >= steady {
			return good, nil
		}
	}
}
