//go:build e2e || chaos

package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// ports has the port of each job that serves.
var ports = map[string]int{
	judge.StandbyJob: ingressPort, judge.GuardedJob: writerPort, judge.RunJob: lab.SteeredPort, judge.SecondJob: secondPort,
	judge.ServiceJob: webPort, judge.SystemJob: systemPort, judge.BackupJob: backupPort,
}

type disagreements []judge.Disagreement

// add takes nil for no host, and "" for no job.
func (d *disagreements) add(kind judge.Kind, h *lab.Host, job, format string, args ...any) {
	found := judge.Disagreement{Kind: kind, Job: job, Detail: fmt.Sprintf(format, args...)}
	if h != nil {
		found.Host = h.Name
	}
	*d = append(*d, found)
}

func (d disagreements) err() error {
	if len(d) == 0 {
		return nil
	}
	return fmt.Errorf("%v", d)
}

// unmet turns an error, if there is one, into a disagreement that nothing excuses.
func unmet(err error) (d disagreements) {
	if err != nil {
		d.add(judge.Unmet, nil, "", "%v", err)
	}
	return d
}

// disagreements returns where the kernels, the processes, the keys, the attributes and the placement
// do not tell of one holder and three hosts that could serve. Unless all is set, it stops at the first check that fails.
func (c *cluster) disagreements(all bool) (d disagreements) {
	c.restartFailedAgents()
	d = unmet(cmp.Or(c.makeEligible(), c.restoreJobs()))
	holders := c.hosts(func(h *lab.Host) bool { return h.Has(lab.VIP) })
	if len(holders) != 1 || !slices.Equal(holders, c.holders()) {
		d.add(judge.WrongAddress, nil, "", "the address is on %v, and by the history on %v", holders, c.holders())
		return d
	}
	// The cheapest come first, as this is asked often.
	for _, check := range []func(*lab.Host) disagreements{c.checkPorts, c.checkTrackFiles, c.checkKeys, c.checkNodes, c.checkPlacement, c.checkDeployments, c.checkProcesses} {
		if d = append(d, check(holders[0])...); len(d) > 0 && !all {
			break
		}
	}
	return d
}

// checkPorts asks the hosts, not Nomad, what runs.
func (c *cluster) checkPorts(holder *lab.Host) (d disagreements) {
	for _, job := range c.running(slices.Sorted(maps.Keys(ports))...) {
		open := c.hosts(func(h *lab.Host) bool { return h.Listens(ports[job]) })
		missing, surplus := c.compare(job, open, holder)
		for _, h := range missing {
			d.add(judge.PortShut, h, job, "")
		}
		for _, h := range surplus {
			d.add(judge.PortOpen, h, job, "")
		}
	}
	return d
}

// compare returns how the hosts differ from the one that should have a job: the holder, or for
// the backup job any one other. That one is missing as nil.
func (c *cluster) compare(job string, hosts []*lab.Host, holder *lab.Host) (missing, surplus []*lab.Host) {
	backup := job == judge.BackupJob
	i := slices.IndexFunc(hosts, func(h *lab.Host) bool { return (h == holder) != backup })
	switch {
	case i >= 0:
		return nil, slices.Delete(slices.Clone(hosts), i, i+1)
	case backup:
		return []*lab.Host{nil}, hosts
	}
	return []*lab.Host{holder}, hosts
}

// checkTrackFiles expects every host to be fit, since no fault is left that keeps one from serving.
func (c *cluster) checkTrackFiles(holder *lab.Host) (d disagreements) {
	for _, h := range c.Clients {
		switch value := h.TrackValue("web"); {
		case !c.steering && value == "", c.steering && value == "1":
		case c.steering && value == "2" && h == holder && c.history.snapshot().MayBeChosen(h.Name, time.Now()):
		case c.steering && value == "0":
			d.add(judge.Unready, h, "", "its track file holds 0")
		default:
			d.add(judge.WrongTrackFile, h, "", "%q", value)
		}
	}
	return d
}

func (c *cluster) checkKeys(holder *lab.Host) disagreements {
	pairs, _, err := c.consuls[holder].KV().List("nomad-vip/", nil)
	sessions, err2 := c.sessions()
	if err := cmp.Or(err, err2); err != nil {
		return unmet(fmt.Errorf("reading Consul: %w", err))
	}
	var d disagreements
	own, got := sessions[holder.Name], describe(pairs)
	switch {
	case slices.ContainsFunc(strings.Fields(got.Holder+" "+got.Claims), func(name string) bool { return name != holder.Name }):
		d.add(judge.KeyWrong, holder, "", "Consul has %v", got)
	case got.Holder == "" || got.Claims == "":
		d.add(judge.KeyMissing, holder, "", "Consul has %v", got)
	case slices.ContainsFunc(pairs, func(p *consul.KVPair) bool { return len(own) == 0 || p.Session != own[len(own)-1] }):
		d.add(judge.KeyWrong, holder, "", "one is not bound to the newest of its sessions %v", own)
	}
	return d
}

func (c *cluster) checkNodes(holder *lab.Host) (d disagreements) {
	nodes, err := askNomad(c, func(n *nomad.Client) ([]*nomad.NodeListStub, *nomad.QueryMeta, error) { return n.Nodes().List(nil) })
	if err := cmp.Or(err, lab.Equal(len(nodes), len(c.Clients))); err != nil {
		return unmet(fmt.Errorf("listing nodes: %w", err))
	}
	for _, stub := range nodes {
		h := c.host(stub.Name)
		node, err := askNomad(c, func(n *nomad.Client) (*nomad.Node, *nomad.QueryMeta, error) { return n.Nodes().Info(stub.ID, nil) })
		if err != nil {
			return unmet(fmt.Errorf("reading %s: %w", h, err))
		}
		driver := node.Drivers["vip"]
		got := fmt.Sprintf("%s, held %s and %s, healthy %t", node.Status, node.Attributes["vip.held"], node.Attributes["vip.web.held"], driver != nil && driver.Healthy)
		if got != fmt.Sprintf("ready, held %t and %[1]t, healthy true", h == holder) {
			d.add(judge.WrongNode, h, "", "%s", got)
		}
	}
	return d
}

func (c *cluster) checkPlacement(holder *lab.Host) (d disagreements) {
	live, err := c.allocations(`ClientStatus == "running" or ClientStatus == "pending"`)
	if err != nil {
		return unmet(fmt.Errorf("listing allocations: %w", err))
	}
	placed := map[string][]*lab.Host{}
	for _, a := range live {
		h := c.host(a.NodeName)
		switch {
		case a.DesiredStatus != nomad.AllocDesiredStatusRun:
			d.add(judge.Misplaced, h, a.JobID, "%.8s is %s, and should %s", a.ID, a.ClientStatus, a.DesiredStatus)
			continue
		case a.ClientStatus != nomad.AllocClientStatusRunning:
			d.add(judge.Unplaced, h, a.JobID, "%.8s is %s", a.ID, a.ClientStatus)
			continue
		}
		for name, task := range a.TaskStates {
			gated := a.TaskStates["gate"] != nil && h != holder
			if (task.State == "running") != (gated == (name == "gate")) {
				d.add(judge.WrongTask, h, a.JobID, "%s of %.8s is %s", name, a.ID, task.State)
			}
		}
		placed[a.JobID] = append(placed[a.JobID], h)
	}
	differ := func(job string, missing, surplus []*lab.Host) {
		for _, h := range missing {
			d.add(judge.Unplaced, h, job, "")
		}
		for _, h := range surplus {
			d.add(judge.Misplaced, h, job, "")
		}
	}
	for _, job := range c.running(judge.ServiceJob, judge.SystemJob, judge.BackupJob) {
		missing, surplus := c.compare(job, placed[job], holder)
		differ(job, missing, surplus)
	}
	for _, job := range c.running(judge.StandbyJob, judge.GuardedJob, judge.BystanderJob, judge.WatcherJob, judge.RunJob, judge.SecondJob) {
		on := placed[job]
		differ(job, c.hosts(func(h *lab.Host) bool { return !slices.Contains(on, h) }), c.hosts(func(h *lab.Host) bool {
			return slices.Contains(on[slices.Index(on, h)+1:], h)
		}))
	}
	return d
}

func (c *cluster) checkProcesses(holder *lab.Host) (d disagreements) {
	claims := len(strings.Fields(c.keys.now().Claims)) // checkKeys says whether they are right
	for _, h := range c.Clients {
		if len(h.PIDs(lab.Plugin)) == 0 {
			d.add(judge.NoPlugin, h, "", "")
		}
		_, metrics, err := h.Get(lab.WatcherURL + "/v1/metrics")
		if err != nil {
			d.add(judge.NoWatcher, h, "", "%v", err)
			continue
		}
		for line, kind := range map[string]judge.Kind{
			`nomad_vip_held{vip="web"} ` + map[bool]string{true: "1", false: "0"}[h == holder]: judge.WrongMetric,
			fmt.Sprint(`nomad_vip_claims{vip="web"} `, claims):                                 judge.WrongMetric,
			`nomad_vip_reading_unknown 0`:                                                      judge.WrongMetric,
			`nomad_vip_target_up{target="consul"} 1`:                                           judge.WrongMetric,
			`nomad_vip_target_up{target="nomad"} 1`:                                            judge.WatcherCutOff,
			`nomad_vip_ready{vip="web"} 1`:                                                     judge.Unready,
		} {
			if !strings.Contains(metrics, line+"\n") {
				d.add(kind, h, "", "its watcher does not say %s", line)
			}
		}
	}
	return d
}
