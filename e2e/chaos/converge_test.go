//go:build e2e || chaos

package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// convergence is how long after the last fault everything must agree.
const convergence = 45 * time.Second

// agrees returns an error unless the kernels, the processes, the keys, the
// attributes and the placement all tell of one holder.
func (c *cluster) agrees() error {
	c.restartFailedAgents()
	if err := c.makeEligible(); err != nil {
		return err
	}
	holders := c.hosts(func(h *lab.Host) bool { return h.Has(lab.VIP) })
	if len(holders) != 1 || !slices.Equal(holders, c.holders()) {
		return fmt.Errorf("the address is on %v, and by the history on %v", holders, c.holders())
	}
	// The cheapest come first, as this is asked often.
	for _, check := range []func(*lab.Host) error{c.tasksAgree, c.trackFilesAgree, c.keysAgree, c.nodesAgree, c.placementAgrees, c.processesAgree} {
		if err := check(holders[0]); err != nil {
			return fmt.Errorf("%s holds the VIP, but %w", holders[0], err)
		}
	}
	return nil
}

// tasksAgree asks the hosts, not Nomad, what runs.
func (c *cluster) tasksAgree(holder *lab.Host) error {
	for _, port := range []int{ingressPort, writerPort, webPort, systemPort, backupPort, lab.SteeredPort} {
		on := c.hosts(func(h *lab.Host) bool { return h.Listens(port) })
		if len(on) != 1 || (on[0] == holder) == (port == backupPort) {
			return fmt.Errorf("port %d is open on %v", port, on)
		}
	}
	return nil
}

func (c *cluster) keysAgree(holder *lab.Host) error {
	pairs, _, err := c.consuls[holder].KV().List("nomad-vip/", nil)
	sessions, err2 := c.sessions()
	if err := cmp.Or(err, err2); err != nil {
		return fmt.Errorf("reading Consul: %w", err)
	}
	if got, want := describe(pairs), (keys{holder.Name, holder.Name}); got != want {
		return fmt.Errorf("the keys say %v", got)
	}
	own := sessions[holder.Name]
	if slices.ContainsFunc(pairs, func(p *consul.KVPair) bool { return len(own) == 0 || p.Session != own[len(own)-1] }) {
		return fmt.Errorf("a key is not bound to the newest of its sessions %v", own)
	}
	return nil
}

func (c *cluster) nodesAgree(holder *lab.Host) error {
	for _, h := range c.Clients {
		node, err := h.Node()
		if err != nil {
			return fmt.Errorf("reading %s: %w", h, err)
		}
		driver := node.Drivers["vip"]
		got := fmt.Sprintf("%s, held %s and %s, healthy %t", node.Status, node.Attributes["vip.held"], node.Attributes["vip.web.held"], driver != nil && driver.Healthy)
		if got != fmt.Sprintf("ready, held %t and %[1]t, healthy true", h == holder) {
			return fmt.Errorf("the servers see %s as %s", h, got)
		}
	}
	return nil
}

func (c *cluster) placementAgrees(holder *lab.Host) error {
	live, _, err := c.Nomad.Allocations().List(&nomad.QueryOptions{Filter: `ClientStatus == "running" or ClientStatus == "pending"`})
	if err != nil {
		return fmt.Errorf("listing allocations: %w", err)
	}
	placed := map[string][]string{}
	for _, a := range live {
		if a.DesiredStatus != nomad.AllocDesiredStatusRun || a.ClientStatus != nomad.AllocClientStatusRunning {
			return fmt.Errorf("%s %.8s on %s is %s, and should %s", a.JobID, a.ID, a.NodeName, a.ClientStatus, a.DesiredStatus)
		}
		for name, task := range a.TaskStates {
			gated := a.TaskStates["gate"] != nil && a.NodeName != holder.Name
			if (task.State == "running") != (gated == (name == "gate")) {
				return fmt.Errorf("task %s of %s %.8s on %s is %s", name, a.JobID, a.ID, a.NodeName, task.State)
			}
		}
		placed[a.JobID] = append(placed[a.JobID], a.NodeName)
	}
	const everywhere = "n1 n2 n3"
	backups := c.others(holder)
	for job, right := range map[string][]string{
		"web": {holder.Name}, "web-system": {holder.Name}, "backup": {backups[0].Name, backups[1].Name},
		"ingress": {everywhere}, "writer": {everywhere}, "bystander": {everywhere}, "nomad-vip": {everywhere}, "steered": {everywhere},
	} {
		slices.Sort(placed[job])
		if !slices.Contains(right, strings.Join(placed[job], " ")) {
			return fmt.Errorf("%s is placed on %v", job, placed[job])
		}
	}
	return nil
}

func (c *cluster) processesAgree(holder *lab.Host) error {
	for _, h := range c.Clients {
		if n := len(h.PIDs(lab.Plugin)); n == 0 {
			return fmt.Errorf("%s has no plugin", h)
		}
		_, metrics, err := h.Get(lab.WatcherURL + "/v1/metrics")
		if err != nil {
			return fmt.Errorf("asking the watcher on %s: %w", h, err)
		}
		held := map[bool]string{true: "1", false: "0"}[h == holder]
		for _, line := range []string{
			`nomad_vip_held{vip="web"} ` + held, `nomad_vip_claims{vip="web"} 1`, "nomad_vip_reading_unknown 0",
			`nomad_vip_ready{vip="web"} ` + map[bool]string{true: "1", false: "0"}[!c.steering || h.TrackValue("web") != "0"],
			`nomad_vip_target_up{target="consul"} 1`, `nomad_vip_target_up{target="nomad"} 1`,
		} {
			if !strings.Contains(metrics, line+"\n") {
				return fmt.Errorf("the watcher on %s does not say %s", h, line)
			}
		}
	}
	return nil
}
