package report

import (
	"fmt"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

func duplicateNodeName(h Host) []Finding {
	ids := map[string][]string{}
	for _, n := range h.Nodes {
		if n.Ready {
			ids[n.Name] = append(ids[n.Name], n.ID)
		}
	}
	var findings []Finding
	for _, n := range h.candidates() {
		if len(ids[n.Name]) > 1 {
			findings = append(findings, broken(
				fmt.Sprintf("the nodes %s are all named %s, so Consul's keys and `move` cannot tell them apart", vip.Abridge(ids[n.Name]), n.Name),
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
				fmt.Sprintf(`%s has node_pool "all", and Nomad 2.0.1 on %s refuses the allocation updates of clients that run such a job`, jobSubject(job.ID), refusesPoolAll),
				"upgrade the servers, or run the job in a named node pool"))
		}
		for _, g := range job.Groups {
			if skipsSystemJobs != "" && g.Type == "system" && placedByVIP(g) {
				findings = append(findings, broken(
					fmt.Sprintf("%s is a system job that follows a VIP, and Nomad 1.11.2 on %s does not place it again on a node where it ran before", groupSubject(g), skipsSystemJobs),
					"upgrade the servers to 1.11.3 or later; until then, run `nomad job eval` on the job after each move"))
			}
		}
	}
	return findings
}

// defaultFailoverTTL is Nomad's failover_heartbeat_ttl.
const defaultFailoverTTL = 5 * time.Minute

func slowLeaderFailover(h Host) []Finding {
	if h.Agent == nil || !h.Agent.Server || h.Self == nil || len(published(*h.Self)) == 0 {
		return nil
	}
	if ttl := h.Agent.FailoverHeartbeatTTL; ttl != 0 && ttl < defaultFailoverTTL {
		return nil
	}
	return []Finding{advice(h.Self.Name+" is both a server and a candidate, with failover_heartbeat_ttl at 5 minutes or more: "+
		"if it dies as leader and holder, a following service job waits that long",
		`set failover_heartbeat_ttl = "30s" on every server, or use a standby job`)}
}
