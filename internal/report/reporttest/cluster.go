// Package reporttest builds snapshots of a cluster for the tests of `status` and `doctor`.
package reporttest

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// The time of every snapshot, two times before it, and the address of the VIP web.
var (
	Now     = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	JustNow = Now.Add(-2 * time.Second)
	LongAgo = Now.Add(-time.Hour)
	WebAddr = netip.MustParseAddr("192.0.2.100")
)

// WebSpec declares the VIP web.
const WebSpec = "web=192.0.2.100"

// Reading takes VIPs as users write them, with a * after one that is held.
func Reading(specs ...string) *vip.Reading {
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

// BareNode has no plugin.
func BareNode(name string) nomad.Node {
	return nomad.Node{
		Node:    model.Node{ID: "id-" + name, Name: name, Ready: true, Eligible: true, Attributes: map[string]string{}},
		Updated: LongAgo.Unix(),
	}
}

// Node has a healthy plugin with these VIPs, written as for Reading.
func Node(name string, specs ...string) nomad.Node {
	n := BareNode(name)
	n.Attributes, n.Declared = attribute.Of(Reading(specs...)), Reading(specs...).VIPs()
	n.Attributes["nomad.version"] = "1.11.3"
	n.Driver = &api.DriverInfo{Healthy: true, UpdateTime: LongAgo}
	return n
}

// Healthy has the VIP on n1, and a watcher on n1 and n2.
func Healthy() snapshot.Cluster {
	return snapshot.Cluster{
		Now:   Now,
		Nodes: []nomad.Node{Node("n1", WebSpec+"*"), Node("n2", WebSpec)},
		Jobs: []nomad.Job{{
			ID:      model.JobID{Namespace: "default", Name: "nomad-vip"},
			Watcher: &nomad.WatcherTask{Name: "watch"}, Nodes: map[string]bool{"id-n1": true, "id-n2": true},
		}},
		ConsulErr: errors.New("it is turned off"),
	}
}

// Tell makes a node tell the servers whether it holds the VIP.
func Tell(c *snapshot.Cluster, i int, held bool, at time.Time) {
	c.Nodes[i] = Node(c.Nodes[i].Name, WebSpec+map[bool]string{true: "*"}[held])
	c.Nodes[i].Driver.UpdateTime = at
}

// Claim gives a node a claim on the VIP web in Consul, and the holder key.
func Claim(c *snapshot.Cluster, name string, since time.Time) {
	if c.Records == nil {
		c.Records, c.ConsulErr = map[string]holderkey.Record{"web": {Claims: map[string]holderkey.Key{}}}, nil
	}
	record := c.Records["web"]
	claim := holderkey.Claim{Node: name, NodeID: "id-" + name, Addresses: []netip.Addr{WebAddr}, Since: since}
	record.Claims[name], record.Holder = holderkey.Key{Session: "s", Value: claim.Encode()}, holderkey.Key{Value: name}
	c.Records["web"] = record
}

// Register adds a job with this one group.
func Register(c *snapshot.Cluster, g nomad.Group) {
	c.Jobs = append(c.Jobs, nomad.Job{ID: g.Job, Groups: []nomad.Group{g}, Due: true})
}

// Allocate takes the state of each of the group's tasks, in order.
func Allocate(c *snapshot.Cluster, g nomad.Group, name string, at time.Time, states ...string) {
	a := model.Allocation{ID: "on-" + name, NodeID: "id-" + name, Group: g.Group, Live: true, Tasks: map[string]model.TaskState{}}
	for i, state := range states {
		a.Tasks[g.Tasks[i].Name] = model.TaskState{State: state, At: at}
	}
	c.Allocations = append(c.Allocations, a)
}

// Constrained is a service group with one task, and this constraint if it names a VIP.
func Constrained(left, operator, right string) nomad.Group {
	g := nomad.Group{Count: 1, Group: model.Group{
		Job: model.JobID{Namespace: "default", Name: "app"}, Name: "app", Type: "service", Tasks: []model.Task{{Name: "main"}},
	}}
	if c := (model.Constraint{Left: left, Operator: operator, Right: right}); len(c.Keys()) > 0 {
		g.Constraints = []model.Constraint{c}
	}
	if strings.HasPrefix(left, "${attr.vip.") {
		g.Targets = []string{left}
	}
	return g
}

// Follower is a group that follows the VIP web.
func Follower() nomad.Group { return Constrained("${attr.vip.web.held}", "=", "true") }

// Standby is a group with a gate for the VIP web.
func Standby() nomad.Group {
	g := Constrained("", "", "")
	g.Tasks = slices.Insert(g.Tasks, 0, model.Task{Name: "gate", Hook: "prestart", WaitFor: "web"})
	g.DriverTasks = []string{"gate"}
	return g
}

// Candidates is Healthy with this many nodes, whose keepalived runs and prefers them in order.
func Candidates(count int) snapshot.Cluster {
	c := Healthy()
	for i := range count {
		if name := fmt.Sprint("n", i+1); i >= len(c.Nodes) {
			c.Nodes, c.Jobs[0].Nodes["id-"+name] = append(c.Nodes, Node(name, WebSpec)), true
		}
		Stand(&c, i, func(s *vip.Standing) {
			*s = vip.Standing{Keepalived: vip.KeepalivedRunning, Priority: 150 - 10*i, Steering: vip.SteeringOff}
		})
	}
	return c
}

// Stand changes the standing that a node has told the servers for the VIP web.
func Stand(c *snapshot.Cluster, i int, change func(*vip.Standing)) {
	standing, _ := attribute.Standing(c.Nodes[i].Attributes, "web")
	change(&standing)
	maps.Copy(c.Nodes[i].Attributes, attribute.OfStandings(map[string]vip.Standing{"web": standing}))
}

// Moved makes two nodes tell of a move from the one to the other.
func Moved(c *snapshot.Cluster, from, to int, at time.Time, cause vip.Cause) {
	Stand(c, from, func(s *vip.Standing) { s.Left, s.Cause = at, cause })
	Arrived(c, to, at)
	maps.Copy(c.Nodes[from].Attributes, attribute.Of(Reading(WebSpec)))
}

// Arrived makes a node tell that the VIP has come to it.
func Arrived(c *snapshot.Cluster, i int, at time.Time) {
	Stand(c, i, func(s *vip.Standing) { s.Arrivals = append(s.Arrivals, at) })
	maps.Copy(c.Nodes[i].Attributes, attribute.Of(Reading(WebSpec+"*")))
}

// RunGroup is a group whose one task is this `run`.
func RunGroup(run model.Run) nomad.Group {
	g := Constrained("", "", "")
	g.Tasks[0].Run = &run
	return g
}

// Everywhere registers a group, with a copy on each of these nodes whose tasks have long been in these states.
func Everywhere(c *snapshot.Cluster, g nomad.Group, nodes string, states ...string) {
	Register(c, g)
	for name := range strings.FieldsSeq(nodes) {
		Allocate(c, g, name, LongAgo, states...)
	}
}

// Drain makes a node drain.
func Drain(c *snapshot.Cluster, i int, since time.Time) {
	c.Nodes[i].Eligible, c.Drains = false, map[string]time.Time{c.Nodes[i].ID: since}
}
