package report

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/consulkv"
	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

var (
	now     = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	justNow = now.Add(-2 * time.Second)
	longAgo = now.Add(-time.Hour)
	webAddr = netip.MustParseAddr("192.0.2.100")
)

const webSpec = "web=192.0.2.100"

// reading takes VIPs as users write them, with a * after one that is held.
func reading(specs ...string) *vip.Reading {
	r := &vip.Reading{}
	for _, spec := range specs {
		spec, held := strings.CutSuffix(spec, "*")
		vips, err := vip.Parse([]string{spec}, true)
		if err != nil {
			panic(err)
		}
		r.States = append(r.States, vip.State{VIP: vips[0], Reason: map[bool]vip.Reason{true: vip.Held, false: vip.Absent}[held]})
	}
	return r
}

// bareNode has no plugin.
func bareNode(name string) nomadapi.Node {
	return nomadapi.Node{
		Node:    decide.Node{ID: "id-" + name, Name: name, Ready: true, Eligible: true, Attributes: map[string]string{}},
		Updated: longAgo.Unix(),
	}
}

func node(name string, specs ...string) nomadapi.Node {
	n := bareNode(name)
	n.Attributes, n.Declared = attribute.Of(reading(specs...)), reading(specs...).VIPs()
	n.Attributes["nomad.version"] = "1.11.3"
	n.Driver = &api.DriverInfo{Healthy: true, UpdateTime: longAgo}
	return n
}

// healthy has the VIP on n1, and a watcher on n1 and n2.
func healthy() Cluster {
	return Cluster{
		Now:   now,
		Nodes: []nomadapi.Node{node("n1", webSpec+"*"), node("n2", webSpec)},
		Jobs: []nomadapi.Job{{
			ID:      decide.JobID{Namespace: "default", Name: "nomad-vip"},
			Watcher: &nomadapi.WatcherTask{Name: "watch"}, Nodes: map[string]bool{"id-n1": true, "id-n2": true},
		}},
		ConsulErr: errConsulOff,
	}
}

// tell makes a node tell the servers whether it holds the VIP.
func (c *Cluster) tell(i int, held bool, at time.Time) {
	c.Nodes[i] = node(c.Nodes[i].Name, webSpec+map[bool]string{true: "*"}[held])
	c.Nodes[i].Driver.UpdateTime = at
}

func (c *Cluster) claim(name string, since time.Time) {
	if c.Records == nil {
		c.Records, c.ConsulErr = map[string]consulkv.Record{"web": {Claims: map[string]decide.Key{}}}, nil
	}
	record := c.Records["web"]
	claim := consulkv.Claim{Node: name, NodeID: "id-" + name, Addresses: []netip.Addr{webAddr}, Since: since}
	record.Claims[name], record.Holder = decide.Key{Session: "s", Value: claim.Encode()}, decide.Key{Value: name}
	c.Records["web"] = record
}

func (c *Cluster) register(g nomadapi.Group) {
	c.Jobs = append(c.Jobs, nomadapi.Job{ID: g.Job, Groups: []nomadapi.Group{g}, Due: true})
}

// allocate takes the state of each of the group's tasks, in order.
func (c *Cluster) allocate(g nomadapi.Group, name string, at time.Time, states ...string) {
	a := decide.Allocation{ID: "on-" + name, NodeID: "id-" + name, Group: g.Group, Live: true, Tasks: map[string]decide.TaskState{}}
	for i, state := range states {
		a.Tasks[g.Tasks[i].Name] = decide.TaskState{State: state, At: at}
	}
	c.Allocations = append(c.Allocations, a)
}

func constrained(left, operator, right string) nomadapi.Group {
	g := nomadapi.Group{Count: 1, Group: decide.Group{
		Job: decide.JobID{Namespace: "default", Name: "app"}, Name: "app", Type: "service", Tasks: []decide.Task{{Name: "main"}},
	}}
	if c := (decide.Constraint{Left: left, Operator: operator, Right: right}); len(c.Keys()) > 0 {
		g.Constraints = []decide.Constraint{c}
	}
	if strings.HasPrefix(left, "${attr.vip.") {
		g.Targets = []string{left}
	}
	return g
}

func follower() nomadapi.Group { return constrained("${attr.vip.web.held}", "=", "true") }

func standby() nomadapi.Group {
	g := constrained("", "", "")
	g.Tasks = slices.Insert(g.Tasks, 0, decide.Task{Name: "gate", Hook: "prestart", WaitFor: "web"})
	g.DriverTasks = []string{"gate"}
	return g
}

// candidates is healthy with this many nodes, whose keepalived runs and prefers them in order.
func candidates(count int) Cluster {
	c := healthy()
	for i := range count {
		if name := fmt.Sprint("n", i+1); i >= len(c.Nodes) {
			c.Nodes, c.Jobs[0].Nodes["id-"+name] = append(c.Nodes, node(name, webSpec)), true
		}
		c.stand(i, func(s *vip.Standing) {
			*s = vip.Standing{Keepalived: vip.KeepalivedRunning, Priority: 150 - 10*i, Steering: vip.SteeringOff}
		})
	}
	return c
}

// stand changes the standing that a node has published for the VIP web.
func (c *Cluster) stand(i int, change func(*vip.Standing)) {
	standing, _ := attribute.Standing(c.Nodes[i].Attributes, "web")
	change(&standing)
	maps.Copy(c.Nodes[i].Attributes, attribute.OfStandings(map[string]vip.Standing{"web": standing}))
}

// moved makes two nodes tell of a move from the one to the other.
func (c *Cluster) moved(from, to int, at time.Time, cause vip.Cause) {
	c.stand(from, func(s *vip.Standing) { s.Left, s.Cause = at, cause })
	c.arrived(to, at)
	maps.Copy(c.Nodes[from].Attributes, attribute.Of(reading(webSpec)))
}

// arrived makes a node tell that the VIP has come to it.
func (c *Cluster) arrived(i int, at time.Time) {
	c.stand(i, func(s *vip.Standing) { s.Arrivals = append(s.Arrivals, at) })
	maps.Copy(c.Nodes[i].Attributes, attribute.Of(reading(webSpec+"*")))
}

// runGroup is a group whose one task is this `run`.
func runGroup(run decide.Run) nomadapi.Group {
	g := constrained("", "", "")
	g.Tasks[0].Run = &run
	return g
}

// everywhere registers a group, with a copy on each of these nodes whose tasks have long been in these states.
func (c *Cluster) everywhere(g nomadapi.Group, nodes string, states ...string) {
	c.register(g)
	for name := range strings.FieldsSeq(nodes) {
		c.allocate(g, name, longAgo, states...)
	}
}

func (c *Cluster) drain(i int, since time.Time) {
	c.Nodes[i].Eligible, c.Drains = false, map[string]time.Time{c.Nodes[i].ID: since}
}
