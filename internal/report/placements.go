package report

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Reasons that take a view of the whole group, which no watcher has.
const (
	Unplaced decide.Reason = "unplaced" // no allocation, though a node would take one
	NoCopy   decide.Reason = "no_copy"  // a standby group has no allocation on the holder
)

// overdue is how long a watcher may take to act, and a standby to start. It is
// above the longest back-off, which only the watcher knows of.
const overdue = 45 * time.Second

// details says what an operator can do about each reason that is stuck.
var details = map[decide.Reason]string{
	decide.NoDestination:    "no ready, eligible node meets its VIP constraints",
	decide.DeploymentHalted: "its deployment is failed or paused, so Nomad would not place it: resume that, or run the job again",
	decide.FollowInvalid:    "vip_follow must be auto, strict or off",
	decide.GateNotPrestart:  "its gate is not a prestart task, and so holds nothing back",
	decide.VIPUnwatched:     "it names a VIP that its node does not declare",
	Unplaced:                "it has no allocation, though a node meets its VIP constraints: see `nomad job status`",
	NoCopy:                  "it has no allocation on the holder: see its count, its constraints and `nomad job status`",
}

const notActive = "its tasks do not run on the holder: see `nomad alloc status`"

// decided is a live allocation with the verdict on it.
type decided struct {
	Placement
	allocation decide.Allocation
}

func placement(g decide.Group, reason decide.Reason, state decide.Progress) Placement {
	p := Placement{Namespace: g.Job.Namespace, Job: g.Job.Name, Group: g.Name, Way: "follow", State: state, Reason: reason}
	if g.StandsBy() {
		p.Way = "standby"
	}
	if state == decide.Stuck {
		p.Detail = details[reason]
	}
	return p
}

func (c Cluster) placements(stakes map[string][]stake) []Placement {
	type groupID struct {
		job  decide.JobID
		name string
	}
	byGroup := map[groupID][]decided{}
	for _, d := range c.decideAll(stakes) {
		id := groupID{d.allocation.Group.Job, d.Group}
		byGroup[id] = append(byGroup[id], d)
	}
	out := []Placement{}
	for _, job := range c.Jobs {
		for _, g := range job.Groups {
			switch copies := byGroup[groupID{g.Job, g.Name}]; {
			case !job.Due || g.Count == 0:
			case len(copies) == 0 && (g.Follows() || g.StandsBy()):
				out = append(out, c.pending(g.Group, stakes))
			case g.StandsBy():
				out = append(out, c.coverHolders(g.Group, copies, stakes)...)
			}
		}
	}
	for _, copies := range byGroup {
		for _, d := range copies {
			out = append(out, d.Placement)
		}
	}
	slices.SortFunc(out, func(a, b Placement) int {
		return slices.Compare([]string{a.Namespace, a.Job, a.Group, a.Node, a.Allocation}, []string{b.Namespace, b.Job, b.Group, b.Node, b.Allocation})
	})
	return out
}

// decideAll asks, for each node, the question that its watcher asks. The node's
// stakes stand in for its kernel.
func (c Cluster) decideAll(stakes map[string][]stake) []decided {
	states := map[string][]vip.State{}
	for _, name := range slices.Sorted(maps.Keys(stakes)) {
		for _, s := range stakes[name] {
			states[s.node.ID] = append(states[s.node.ID], s.State)
		}
	}
	live := map[string][]decide.Allocation{}
	for _, a := range c.Allocations {
		if a.Live {
			live[a.NodeID] = append(live[a.NodeID], a)
		}
	}
	cluster := &decide.Cluster{Halted: c.Halted}
	for _, n := range c.Nodes {
		cluster.Nodes = append(cluster.Nodes, n.Node)
	}
	var out []decided
	for _, n := range c.Nodes {
		if !n.Ready {
			continue
		}
		kernel := &vip.Reading{States: states[n.ID]}
		for text := range strings.SplitSeq(n.Attributes[attribute.HostAddresses], ",") {
			if addr, err := netip.ParseAddr(text); err == nil {
				kernel.HostAddresses = append(kernel.HostAddresses, addr)
			}
		}
		world := decide.World{Now: c.Now, Kernel: kernel, Node: n.Node, Allocations: live[n.ID], Cluster: cluster}
		for _, d := range decide.Plan(world, &decide.Memory{}) {
			if d.Reason == decide.NoDestination && c.moving(stakes) {
				d.Reason = decide.AwaitingDestination // it may have been placed since the nodes were read
			}
			out = append(out, decided{c.place(d, n, kernel), d.Allocation})
		}
	}
	return out
}

// place adds to a verdict whether anything will come of it.
func (c Cluster) place(d decide.Decision, n nomadapi.Node, kernel *vip.Reading) Placement {
	a := d.Allocation
	if len(kernel.States) == 0 && d.Reason == decide.AwaitingServers {
		d.Reason = decide.InPlace // a node without VIPs has nothing to tell them
	}
	p := placement(a.Group, d.Reason, d.Reason.Progress())
	p.Node, p.Allocation = n.Name, a.ID

	last := a.LastEvent()
	for _, s := range kernel.States {
		last = later(last, s.Since)
	}
	switch watcher, _ := c.watcher(n.ID); {
	case d.Reason == decide.InPlace && !runs(a):
		p.State, p.Reason = decide.Moving, decide.Starting
	case d.Action == decide.Leave:
	case watcher == WatcherMissing:
		p.State, p.Detail = decide.Stuck, "no watcher runs on "+n.Name+" to "+string(d.Action)+" it"
	case watcher == WatcherDryRun:
		p.State, p.Detail = decide.Stuck, "the watcher on "+n.Name+" is a dry run, and will not "+string(d.Action)+" it"
	case c.Now.Sub(last) > overdue:
		p.State, p.Detail = decide.Stuck, "the watcher on "+n.Name+" has not acted: run `nomad-vip doctor` there"
	}
	return p
}

func runs(a decide.Allocation) bool {
	return slices.ContainsFunc(a.Group.Tasks, func(t decide.Task) bool { return a.Tasks[t.Name].State == "running" })
}

// moving reports whether any VIP has just come or gone anywhere.
func (c Cluster) moving(stakes map[string][]stake) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(stakes)), func(s []stake) bool { return c.recent(changed(s)) })
}

// pending says why a group has no allocation.
func (c Cluster) pending(g decide.Group, stakes map[string][]stake) Placement {
	accepted := slices.ContainsFunc(c.Nodes, func(n nomadapi.Node) bool { return n.Accepts(g) })
	moving := c.moving(stakes)
	halted, isHalted := c.Halted[g.Job]
	switch {
	case !accepted && moving:
		return placement(g, decide.AwaitingDestination, decide.Moving)
	case !accepted:
		return placement(g, decide.NoDestination, decide.Stuck)
	case isHalted && halted == g.Revision && g.Type != "system":
		return placement(g, decide.DeploymentHalted, decide.Stuck)
	case moving:
		return placement(g, Unplaced, decide.Moving)
	}
	return placement(g, Unplaced, decide.Stuck)
}

// coverHolders checks that a standby group is active where its gates are open.
// It marks the copies there that are not, and returns those that are lacking.
func (c Cluster) coverHolders(g decide.Group, copies []decided, stakes map[string][]stake) []Placement {
	var holders []nomadapi.Node
	var last time.Time
	for i, name := range gateNames(g) {
		var these []nomadapi.Node
		for _, s := range stakes[name] {
			if s.Held() && (i == 0 || slices.ContainsFunc(holders, func(n nomadapi.Node) bool { return n.ID == s.node.ID })) {
				these = append(these, s.node)
			}
		}
		holders, last = these, later(last, changed(stakes[name]))
	}
	state := decide.Stuck
	if c.recent(last) || c.gatesJustMoved(g, holders) {
		state = decide.Moving
	}
	var lacking []Placement
	for _, holder := range holders {
		i := slices.IndexFunc(copies, func(d decided) bool { return d.allocation.NodeID == holder.ID })
		switch {
		case i < 0:
			p := placement(g, NoCopy, state)
			p.Node = holder.Name
			lacking = append(lacking, p)
		case state == decide.Stuck && copies[i].State == decide.Moving && c.Now.Sub(last) > overdue:
			copies[i].State, copies[i].Detail = state, notActive
		}
	}
	return lacking
}

// gatesJustMoved reports whether a gate or guard has just acted against what is
// known of the holders. Task states reach the servers at once, so that is the
// first news of a move.
func (c Cluster) gatesJustMoved(g decide.Group, holders []nomadapi.Node) bool {
	for _, a := range c.Allocations {
		if a.Group.Job != g.Job || a.Group.Name != g.Name {
			continue
		}
		onHolder := slices.ContainsFunc(holders, func(n nomadapi.Node) bool { return n.ID == a.NodeID })
		for _, t := range a.Group.Tasks {
			state := a.Tasks[t.Name]
			shut := t.WaitFor != "" && onHolder && state.State != "dead"
			opened := t.WaitFor != "" && !onHolder && state.State == "dead" && a.Live
			if tripped := t.ExitWithout != "" && state.Failed; (shut || opened || tripped) && c.recent(state.At) {
				return true
			}
		}
	}
	return false
}

// gateNames returns the VIPs that a group waits for.
func gateNames(g decide.Group) []string {
	var names []string
	for _, t := range g.Tasks {
		if t.WaitFor != "" {
			names = append(names, vip.CleanName(t.WaitFor))
		}
	}
	return names
}
