package inspect

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// The time of every snapshot, two times before it, and the address of the VIP web.
var (
	now     = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	justNow = now.Add(-2 * time.Second)
	longAgo = now.Add(-time.Hour)
	webAddr = netip.MustParseAddr("192.0.2.100")
)

// webSpec declares the VIP web.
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
func bareNode(name string) nomad.Node {
	return nomad.Node{
		Node:    model.Node{ID: "id-" + name, Name: name, Ready: true, Eligible: true, Attributes: map[string]string{}},
		Updated: longAgo.Unix(),
	}
}

// node has a healthy plugin with these VIPs, written as for reading, and a watcher that keeps its report current.
func node(name string, specs ...string) nomad.Node {
	n := bareNode(name)
	n.Driver, n.Report = &api.DriverInfo{Healthy: true, UpdateTime: longAgo}, &hostreport.Report{Watched: true, Advised: true}
	declare(&n, specs...)
	n.Attributes["nomad.version"], n.Attributes[attribute.SteerNamespaces] = "1.11.3", "default"
	return n
}

// declare makes a node hold these VIPs, or not, in its attributes and its report.
func declare(n *nomad.Node, specs ...string) {
	r := reading(specs...)
	maps.Copy(n.Attributes, attribute.Of(r))
	vips := map[string]hostreport.VIP{}
	for _, s := range r.States {
		vips[s.Name] = hostreport.VIP{Held: s.Held(), Since: longAgo, Standing: n.Report.VIPs[s.Name].Standing}
	}
	n.Declared, n.Report.VIPs = r.VIPs(), vips
}

// reportOf changes what a node reports of the VIP web.
func reportOf(c *Snapshot, i int, change func(*hostreport.VIP)) {
	v := c.Nodes[i].Report.VIPs["web"]
	change(&v)
	c.Nodes[i].Report.VIPs["web"] = v
}

// says makes a host report a reason for the allocation that was added there last.
func says(c *Snapshot, i int, reason verdict.Reason, since time.Time) *hostreport.Allocation {
	var a model.Allocation
	for _, other := range c.Allocations {
		if other.NodeID == c.Nodes[i].ID {
			a = other
		}
	}
	r := c.Nodes[i].Report
	r.Allocations = append(r.Allocations, hostreport.Allocation{
		ID: a.ID, Namespace: a.Group.Job.Namespace, Job: a.Group.Job.Name, Group: a.Group.Name, Reason: reason, Since: since,
	})
	return &r.Allocations[len(r.Allocations)-1]
}

func ago(seconds time.Duration) time.Time { return now.Add(-seconds * time.Second) }

// healthy has the VIP on n1, and a watcher on n1 and n2.
func healthy() Snapshot {
	return Snapshot{
		Now:   now,
		Nodes: []nomad.Node{node("n1", webSpec+"*"), node("n2", webSpec)},
		Jobs: []nomad.Job{{
			ID:      model.JobID{Namespace: "default", Name: "nomad-vip"},
			Watcher: &model.Task{Name: "watch"}, Nodes: map[string]bool{"id-n1": true, "id-n2": true},
		}},
		ConsulErr: errors.New("it is turned off"),
	}
}

// tell makes a node report only whether it holds the VIP.
func tell(c *Snapshot, i int, held bool, at time.Time) {
	c.Nodes[i] = node(c.Nodes[i].Name, webSpec+map[bool]string{true: "*"}[held])
	reportOf(c, i, func(v *hostreport.VIP) { v.Since, v.Recorded = at, at })
}

// claim gives a node a claim on the VIP web in Consul, and the holder key.
func claim(c *Snapshot, name string, since time.Time) {
	if c.Records == nil {
		c.Records, c.ConsulErr = map[string]holderkey.Record{"web": {Claims: map[string]holderkey.Key{}}}, nil
	}
	record := c.Records["web"]
	claim := holderkey.Claim{Node: name, NodeID: "id-" + name, Addresses: []netip.Addr{webAddr}, Since: since}
	record.Claims[name], record.Holder = holderkey.Key{Session: "s", Value: claim.Encode()}, holderkey.Key{Value: name}
	c.Records["web"] = record
}

// register adds a job with this one group.
func register(c *Snapshot, g model.Group) {
	c.Jobs = append(c.Jobs, nomad.Job{ID: g.Job, Groups: []model.Group{g}, Due: true})
}

// allocate takes the state of each of the group's tasks, in order.
func allocate(c *Snapshot, g model.Group, name string, at time.Time, states ...string) {
	a := model.Allocation{ID: g.Job.Name + "-" + name, NodeID: "id-" + name, Group: g, Live: true, Tasks: map[string]model.TaskState{}}
	for i, state := range states {
		a.Tasks[g.Tasks[i].Name] = model.TaskState{State: state, At: at}
	}
	c.Allocations = append(c.Allocations, a)
}

// constrained is a service group with one task, and this constraint unless it is empty.
func constrained(left, operator, right string) model.Group {
	g := model.Group{
		Job: model.JobID{Namespace: "default", Name: "app"}, Name: "app", Type: "service", Count: 1, Submitted: longAgo, Tasks: []model.Task{{Name: "main"}},
	}
	if c := (model.Constraint{Left: left, Operator: operator, Right: right}); len(c.Keys()) > 0 {
		g.Constraints = []model.Constraint{c}
	} else if left != "" {
		g.Needs.Constraints = []model.Constraint{c}
	}
	return g
}

// follower is a group that follows the VIP web.
func follower() model.Group { return constrained("${attr.vip.web.held}", "=", "true") }

// standby is a group with a gate for the VIP web.
func standby() model.Group {
	g := constrained("", "", "")
	g.Tasks = slices.Insert(g.Tasks, 0, model.Task{Name: "gate", Driver: "vip", Hook: "prestart", WaitFor: "web"})
	return g
}

// candidates is Healthy with this many nodes, whose keepalived runs and prefers them in order.
func candidates(count int) Snapshot {
	c := healthy()
	for i := range count {
		if name := fmt.Sprint("n", i+1); i >= len(c.Nodes) {
			c.Nodes, c.Jobs[0].Nodes["id-"+name] = append(c.Nodes, node(name, webSpec)), true
		}
		stand(&c, i, func(s *vip.Standing) {
			*s = vip.Standing{Keepalived: vip.KeepalivedRunning, Priority: 150 - 10*i, Steering: vip.SteeringOff}
		})
	}
	return c
}

// stand changes the standing that a node reports for the VIP web.
func stand(c *Snapshot, i int, change func(*vip.Standing)) {
	reportOf(c, i, func(v *hostreport.VIP) { change(&v.Standing) })
}

// moved makes two nodes tell of a move from the one to the other.
func moved(c *Snapshot, from, to int, at time.Time, cause vip.Cause) {
	stand(c, from, func(s *vip.Standing) {
		s.Left, s.Cause, s.Departures = at, cause, append(s.Departures, vip.Departure{At: at, Cause: cause})
	})
	arrived(c, to, at)
	if from != to {
		declare(&c.Nodes[from], webSpec)
		reportOf(c, from, func(v *hostreport.VIP) { v.Since = at })
	}
}

// arrived makes a node tell that the VIP has come to it.
func arrived(c *Snapshot, i int, at time.Time) {
	stand(c, i, func(s *vip.Standing) { s.Arrivals = append(s.Arrivals, at) })
	declare(&c.Nodes[i], webSpec+"*")
	reportOf(c, i, func(v *hostreport.VIP) { v.Since = at })
}

// runGroup is a group whose one task is this `run`.
func runGroup(run model.Run) model.Group {
	g := constrained("", "", "")
	run.Program = "nomad-vip"
	g.Tasks[0].Run = &run
	return g
}

// everywhere registers a group, with a copy on each of these nodes whose tasks have long been in these states.
func everywhere(c *Snapshot, g model.Group, nodes string, states ...string) {
	register(c, g)
	for name := range strings.FieldsSeq(nodes) {
		allocate(c, g, name, longAgo, states...)
	}
}

// drain makes a node drain.
func drain(c *Snapshot, i int, since time.Time) {
	c.Nodes[i].Eligible, c.Nodes[i].DrainBegan = false, since
}

// unprintableName has characters that would disturb a terminal.
const unprintableName = "a\x1b[2J\t\n\r\x7f\u009b\u202e\U000e0001z"

// requirePrintable fails the test if a text has a control character, or a line break from unprintableName.
func requirePrintable(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Contains(text, "\n\\r") {
			t.Errorf("not printable: %q", text)
		}
	}
}
