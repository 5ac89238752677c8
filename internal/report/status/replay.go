package status

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// This file gives each live allocation its verdict. The watchers serve theirs only on
// their own hosts, and a missing watcher has none, so status asks decide the same question.

// replay returns a row for each live allocation on a ready node.
func (c cluster) replay() []jobRow {
	live := map[string][]model.Allocation{}
	for _, a := range c.Allocations {
		if a.Live {
			live[a.NodeID] = append(live[a.NodeID], withNamesOn(c.Node(a.NodeID), a))
		}
	}
	destinations := &follow.Cluster{Halted: c.Halted}
	for _, n := range c.Nodes {
		destinations.Nodes = append(destinations.Nodes, n.Node)
	}
	var rows []jobRow
	for _, n := range c.Nodes {
		if !n.Ready || len(live[n.ID]) == 0 {
			continue
		}
		kernel := c.kernelOf(n)
		// With Lost set, the follower gives its verdicts and begins no action.
		servers := follow.Snapshot{Node: n.Node, Allocations: live[n.ID], Lost: true}
		for _, v := range new(follow.Follower).Step(c.Now, kernel, servers, destinations).Verdicts {
			rows = append(rows, c.rowFor(v, n, kernel))
		}
	}
	return rows
}

// kernelOf makes up what a node's watcher would read from its kernel, from what the node has told Nomad and Consul.
func (c cluster) kernelOf(n nomad.Node) *vip.Reading {
	kernel := &vip.Reading{}
	for _, name := range slices.Sorted(maps.Keys(c.byVIP)) {
		for _, s := range c.byVIP[name] {
			if s.node.ID == n.ID {
				kernel.States = append(kernel.States, s.State)
			}
		}
	}
	for text := range strings.SplitSeq(n.Attributes[attribute.HostAddresses], ",") {
		if addr, err := netip.ParseAddr(text); err == nil {
			kernel.HostAddresses = append(kernel.HostAddresses, addr)
		}
	}
	return kernel
}

// rowFor turns a verdict into a row. A watcher asks whether it must act, and status
// whether the job serves, so some verdicts are corrected. The order of the corrections matters.
func (c cluster) rowFor(v decision.Decision, n nomad.Node, kernel *vip.Reading) jobRow {
	a, reason := v.Allocation, v.Reason
	switch {
	case reason == verdict.NoDestination && c.moving():
		reason = verdict.AwaitingDestination // decide knows only of moves on this node
	case reason == verdict.AwaitingServers && len(kernel.States) == 0:
		reason = verdict.InPlace // a node without VIPs has nothing to tell the servers
	}
	d := newRow(a.Group, reason, reason.Progress()).on(n, a)
	if d.State == verdict.Stuck && v.Detail != "" {
		d.Detail += ": " + v.Detail
	}
	judgeRun(&d, n, kernel)
	switch {
	case (d.Reason == verdict.InPlace || d.Reason == verdict.Active) && !runs(a):
		d.State, d.Reason = verdict.Moving, verdict.Starting
	case d.State == verdict.Settled && slices.ContainsFunc(snapshot.AwaitedVIPs(a.Group, n), snapshot.HasVariable):
		d.Reason = verdict.VIPAmbiguous // without the name, its candidates cannot be found
		d.markStuck(details[d.Reason])
	}
	c.markIfStuck(&d, v.Action, n)
	return d
}

// judgeRun corrects the verdict on a copy with `run` by two things that decide does
// not look at: its node's steering state, and whether its task has ended.
func judgeRun(d *jobRow, n nomad.Node, kernel *vip.Reading) {
	for _, t := range d.group.Tasks {
		if t.Run == nil || d.State == verdict.Stuck {
			continue
		}
		state, _ := kernel.Find(snapshot.NameOn(n, t.Run.VIP))
		var steering vip.SteeringState
		if standing, _ := attribute.Standing(n.Attributes, state.Name); t.Run.Steer && attribute.MaySteer(n.Attributes, d.Namespace) {
			steering = standing.Steering
		}
		switch task := d.allocation.Tasks[t.Name]; {
		case steering == vip.SteeringBroken:
			d.Reason = verdict.CrashLoop
			d.markStuck("a `run -steer` for " + state.Name + " keeps crashing on " + n.Name + ": see `nomad alloc logs`, then restart or update it")
		case task.Failed || awaitsRestart(task):
			d.Reason = verdict.NotRunning
			d.markStuck("task " + t.Name + " has ended on " + n.Name + ", and does not run again yet: see `nomad alloc status`")
		case d.allocation.Migrating:
			d.Reason, d.State = verdict.Stopping, verdict.Moving
		case steering == vip.SteeringFailing && d.State == verdict.Settled:
			d.Reason, d.State = verdict.Starting, verdict.Moving
		case d.Reason == verdict.Running && !snapshot.HasVariable(t.Run.VIP):
			d.Reason = verdict.VIPAmbiguous
			d.markStuck("who holds " + t.Run.VIP + " is unknown, since only its own flags declare that VIP")
		}
	}
}

// runs reports whether a main task runs, and no other has yet to.
func runs(a model.Allocation) bool {
	var running bool
	for _, t := range a.Group.Tasks {
		switch state := a.Tasks[t.Name]; {
		case t.Hook != "" || t.Share || t.WaitFor+t.ExitWithout != "":
		case state.State == "running":
			running = true
		case state.State != "dead" || state.Failed:
			return false
		}
	}
	return running
}
