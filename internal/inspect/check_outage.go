package inspect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// This file has the checks for a job that would stop serving only because Nomad's or Consul's servers are away.

const (
	// recommendedRPCTimeout is what the recommended rpc block adds up to.
	recommendedRPCTimeout = 8 * time.Second
	// leaseOutlastsRPC is the shortest lease that bears the 40 s which a client waits on a dead server by default.
	leaseOutlastsRPC = time.Minute
)

func needsItsServers(exam *examination, g model.Group) {
	if !waitsEverywhere(g) {
		return
	}
	if after := g.Disconnect.StopAfter; after > 0 {
		exam.broken(fmt.Sprintf("Nomad stops every copy after %s without its servers", after), "take stop_on_client_after out of the group; for one active copy, give `run` a -lease")
	}
	for _, s := range g.Services {
		if s.InTask && s.InNomad && slices.ContainsFunc(runTasks(g), func(t model.Task) bool { return t.Name == s.Task }) {
			exam.advice("without the servers, task "+s.Task+" takes 40 s to restart, since it has the Nomad service "+s.Name, "move that service block to the group")
		}
	}
	agent := exam.Agent
	if agent == nil || exam.Self == nil || len(exam.Self.VIPs()) == 0 {
		return
	}
	const fix = "copy the %s of examples/nomad/client.hcl into every candidate's config, and restart the agent"
	for _, t := range g.Tasks {
		if limited := where(t.TemplatesRead, func(system string) bool { return !slices.Contains(agent.RetriesForever, system) }); len(limited) > 0 {
			exam.broken(fmt.Sprintf("a template of task %s reads from %s, so Nomad kills the task on every host after five minutes without those servers",
				t.Name, strings.Join(limited, " and ")), fmt.Sprintf(fix, "template block"))
		}
	}
	waitsLong := len(exam.Servers) > 1 && (agent.RPCTimeout == 0 || agent.RPCTimeout > recommendedRPCTimeout)
	if waitsLong && slices.ContainsFunc(runTasks(g), func(t model.Task) bool { return t.Run.Lease != 0 && t.Run.Lease < leaseOutlastsRPC }) {
		exam.advice("when a server loses power this agent waits on it for up to 40 s, in which the job loses its lease",
			fmt.Sprintf(fix, "rpc block")+"; or, on Nomad 1.9 and earlier, give -lease=60s")
	}
}
