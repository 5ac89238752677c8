package inspect

import (
	"fmt"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func serversUnreachable(exam *examination) {
	if exam.NomadErr != nil {
		exam.broken("the agent answers, but its servers do not: "+exam.NomadErr.Error(),
			"restore Nomad's quorum, or the way to it; until then gates open, but no job moves")
	}
}

func duplicateNodeName(exam *examination) {
	for _, n := range exam.candidates() {
		var ids []string
		for _, other := range where(exam.Nodes, func(other nomad.Node) bool { return other.Ready && other.Name == n.Name }) {
			ids = append(ids, fmt.Sprintf("%.8s", other.ID))
		}
		if len(ids) > 1 {
			exam.broken(
				fmt.Sprintf("the nodes %s are all named %s, so Consul's keys and `move` cannot tell them apart", vip.Abridge(ids), n.Name),
				"give each agent a name of its own, and restart it")
		}
	}
}

// serversRunning lists the servers of one release, whatever its edition or build.
func (snap *Snapshot) serversRunning(release string) string {
	var servers []string
	for _, s := range snap.Servers {
		if v, err := version.NewVersion(s.Version); err == nil && v.Core().String() == release {
			servers = append(servers, s.Name)
		}
	}
	return vip.Abridge(servers)
}

func nomadReleaseBug(exam *examination) {
	refusesPoolAll, skipsSystemJobs := exam.serversRunning("2.0.1"), exam.serversRunning("1.11.2")
	for _, job := range exam.Jobs {
		if refusesPoolAll != "" && job.Pool == "all" {
			exam.broken(
				fmt.Sprintf(`job %s has node_pool "all", and Nomad 2.0.1 on %s refuses the allocation updates of clients that run such a job`, page.JobName(job.ID), refusesPoolAll),
				"upgrade the servers, or run the job in a named node pool")
		}
		// After a move the watcher has a system job placed again, but nothing does that for the watcher.
		if skipsSystemJobs != "" && job.Watcher != nil {
			exam.advice(
				fmt.Sprintf("after a drain, Nomad 1.11.2 on %s does not bring back %s or any other system job", skipsSystemJobs, page.JobName(job.ID)),
				"upgrade the servers to 1.11.3 or later; until then, run `nomad job eval` on each system job when a node returns")
		}
	}
}

// defaultFailoverTTL is Nomad's failover_heartbeat_ttl.
const defaultFailoverTTL = 5 * time.Minute

func slowLeaderFailover(exam *examination) {
	if exam.Agent == nil || !exam.Agent.Server || exam.Self == nil || len(exam.Self.VIPs()) == 0 {
		return
	}
	if ttl := exam.Agent.FailoverHeartbeatTTL; ttl == 0 || ttl >= defaultFailoverTTL {
		exam.advice(exam.Self.Name+" is both a server and a candidate, with failover_heartbeat_ttl at 5 minutes or more: "+
			"if it dies as leader and holder, a following service job waits that long",
			`set failover_heartbeat_ttl = "30s" on every server, or use a standby job`)
	}
}
