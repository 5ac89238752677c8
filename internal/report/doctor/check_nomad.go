package doctor

import (
	"fmt"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/nomadvip/nomad-vip/internal/report/page"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func serversUnreachable(h Host) []Finding {
	if h.ServersErr == nil {
		return nil
	}
	return []Finding{broken("the agent answers, but its servers do not: "+h.ServersErr.Error(),
		"restore Nomad's quorum, or the way to it; until then gates open, but no job moves")}
}

func duplicateNodeName(h Host) []Finding {
	var findings []Finding
	for _, n := range h.Candidates() {
		if ids := h.Namesakes(n); len(ids) > 0 {
			findings = append(findings, broken(
				fmt.Sprintf("the nodes %s are all named %s, so Consul's keys and `move` cannot tell them apart", vip.Abridge(ids), n.Name),
				"give each agent a name of its own, and restart it"))
		}
	}
	return findings
}

// serversRunning lists the servers of one release, whatever its edition or build.
func (h Host) serversRunning(release string) string {
	var servers []string
	for _, s := range h.Servers {
		if v, err := version.NewVersion(s.Version); err == nil && v.Core().String() == release {
			servers = append(servers, s.Name)
		}
	}
	return vip.Abridge(servers)
}

func nomadReleaseBug(h Host) []Finding {
	var findings []Finding
	refusesPoolAll, skipsSystemJobs := h.serversRunning("2.0.1"), h.serversRunning("1.11.2")
	for _, job := range h.Jobs {
		if refusesPoolAll != "" && job.Pool == "all" {
			findings = append(findings, broken(
				fmt.Sprintf(`job %s has node_pool "all", and Nomad 2.0.1 on %s refuses the allocation updates of clients that run such a job`, page.JobName(job.ID), refusesPoolAll),
				"upgrade the servers, or run the job in a named node pool"))
		}
		// After a move the watcher has a system job placed again, but nothing does that for the watcher.
		if skipsSystemJobs != "" && job.Watcher != nil {
			findings = append(findings, advice(
				fmt.Sprintf("after a drain, Nomad 1.11.2 on %s does not bring back %s or any other system job", skipsSystemJobs, page.JobName(job.ID)),
				"upgrade the servers to 1.11.3 or later; until then, run `nomad job eval` on each system job when a node returns"))
		}
	}
	return findings
}

// defaultFailoverTTL is Nomad's failover_heartbeat_ttl.
const defaultFailoverTTL = 5 * time.Minute

func slowLeaderFailover(h Host) []Finding {
	if h.Agent == nil || !h.Agent.Server || h.Self == nil || len(snapshot.VIPsOf(*h.Self)) == 0 {
		return nil
	}
	if ttl := h.Agent.FailoverHeartbeatTTL; ttl != 0 && ttl < defaultFailoverTTL {
		return nil
	}
	return []Finding{advice(h.Self.Name+" is both a server and a candidate, with failover_heartbeat_ttl at 5 minutes or more: "+
		"if it dies as leader and holder, a following service job waits that long",
		`set failover_heartbeat_ttl = "30s" on every server, or use a standby job`)}
}
