package follow

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// simJob is the one job of a history.
type simJob struct {
	Type string
	// By is how it follows: "attr", "meta" or "device". It is empty for a standby.
	By string
	// OnBackup turns the constraint round.
	OnBackup bool
	Follow   string
	Guarded  bool
	// ToStart and ToEnd are how long its main task takes over each.
	ToStart, ToEnd time.Duration
}

func (j simJob) group() model.Group {
	g := model.Group{Job: model.JobID{Namespace: "default", Name: "job"}, Name: "group", Type: j.Type, Follow: j.Follow, Tasks: []model.Task{mainTask}}
	switch j.By {
	case "":
		g.Tasks = append(g.Tasks, gateTask)
	case "device":
		g.Devices = []model.DeviceRequest{{Name: "web", Count: 1}}
	default:
		g.Constraints = []model.Constraint{{Left: "${" + j.By + ".vip.web.held}", Operator: "=", Right: strconv.FormatBool(!j.OnBackup)}}
	}
	if j.Guarded {
		g.Tasks = append(g.Tasks, guardTask)
	}
	return g
}

// suits is the model's own reading of the job's constraint.
func (j simJob) suits(held bool) bool { return j.By == "" || held != j.OnBackup }

// simNomad is the servers.
type simNomad struct {
	*timeline
	job   simJob
	nodes []*simNode
	// all is every allocation there has been, oldest first.
	all        []*simAllocation
	busyUntil  time.Duration
	evaluating bool
	defect     defect
}

// simNode is a Nomad client, and the servers' record of it.
type simNode struct {
	*host
	nomad    *simNomad
	record   model.Node
	follower *simFollower

	reporting                     bool
	heartbeat                     alarm
	ineligibleUntil, rescheduleAt time.Duration
	// suitedAt is when its kernel last suited the job.
	suitedAt time.Duration
}

func newSimNomad(l *timeline, job simJob, d defect) (*simNomad, []*host) {
	s := &simNomad{timeline: l, job: job, defect: d}
	var hosts []*host
	for i := range hostCount {
		h := newHost(l, i)
		n := &simNode{host: h, nomad: s, record: nodeOf(h.name, h.held)}
		h.software = n
		hosts, s.nodes = append(hosts, h), append(s.nodes, n)
	}
	s.evaluate()
	return s, hosts
}

// evaluate runs the scheduler soon, once for all that has piled up.
func (s *simNomad) evaluate() {
	if s.evaluating {
		return
	}
	s.evaluating = true
	s.after(max(s.busyUntil-s.elapsed, 0)+s.between(ms, 50*ms), func() {
		if s.evaluating = false; s.job.Type == "service" && s.job.By != "" {
			s.scheduleOne()
		} else {
			s.scheduleEverywhere()
		}
	})
}

// retire stops an allocation that is marked or lost. It never stops one for its constraints.
func (s *simNomad) retire(a *simAllocation) {
	if a != nil && a.Live && (a.Migrating || !a.node.record.Ready) {
		s.log(a.ID, "is stopped")
		a.Live, a.run.ended = false, true
		a.Tasks = map[string]model.TaskState{a.main.name: {State: "dead", Event: "Killed", At: s.now()}}
		a.node.allocationsChanged()
	}
}

func (s *simNomad) scheduleOne() {
	previous := s.newest(nil)
	if s.retire(previous); previous != nil && previous.Live {
		return
	}
	if nodes := slices.DeleteFunc(slices.Clone(s.nodes), func(n *simNode) bool { return !s.feasible(n.record) }); len(nodes) > 0 {
		s.place(nodes[s.random.IntN(len(nodes))], previous)
	}
}

// scheduleEverywhere does not fill a node in the evaluation that empties it.
func (s *simNomad) scheduleEverywhere() {
	for _, n := range s.nodes {
		if a := s.newest(n); a != nil && a.Live {
			s.retire(a)
		} else if s.feasible(n.record) && s.elapsed >= n.rescheduleAt {
			s.place(n, a)
		}
	}
}

func (s *simNomad) feasible(n model.Node) bool {
	return n.Ready && n.Eligible && s.job.suits(n.Devices["web"])
}

// newest returns the last allocation on a node, or on any if that is nil.
func (s *simNomad) newest(n *simNode) *simAllocation {
	for _, a := range slices.Backward(s.all) {
		if n == nil || a.node == n {
			return a
		}
	}
	return nil
}

func (s *simNomad) place(n *simNode, previous *simAllocation) {
	a := &simAllocation{node: n, placedAt: s.elapsed, Allocation: model.Allocation{
		ID: fmt.Sprint("a", len(s.all), "@", n.name), NodeID: n.name, Created: uint64(len(s.all) + 1), Group: s.job.group(), Live: true,
	}}
	s.all = append(s.all, a)
	s.log(a.ID, "is placed")
	if previous != nil {
		a.Previous = previous.ID
		if previous.node == n && !n.off && !s.job.suits(n.held) && n.suitedAt < previous.stopAskedAt && n.record.Devices["web"] != n.held {
			s.violate(errLandedBack, a.ID)
		}
	}
	a.begin()
	n.allocationsChanged()
}

func (s *simNomad) stop(a *simAllocation, reply func(error)) {
	a.Migrating = true
	a.node.allocationsChanged()
	s.evaluate()
	reply(nil)
}

// reschedule replaces a failed allocation after the delay of the example jobs.
func (s *simNomad) reschedule(n *simNode) {
	n.rescheduleAt = s.elapsed + 5*time.Second
	s.after(5*time.Second, s.evaluate)
}

// update changes the servers' record of the node.
func (n *simNode) update(held, ready bool) {
	eligible := n.elapsed >= n.ineligibleUntil
	if held == n.record.Devices["web"] && ready == n.record.Ready && eligible == n.record.Eligible {
		return
	}
	n.record = nodeOf(n.name, held)
	n.record.Ready, n.record.Eligible = ready, eligible
	n.log("servers see", n.name, "held:", strconv.FormatBool(held), "ready:", strconv.FormatBool(ready), "eligible:", strconv.FormatBool(eligible))
	n.nomad.evaluate()
	n.follower.node.changed()
	for _, other := range n.nomad.nodes {
		other.follower.cluster.changed()
	}
}

func (n *simNode) makeIneligible(d time.Duration) {
	n.ineligibleUntil = max(n.ineligibleUntil, n.elapsed+d)
	refresh := func() { n.update(n.record.Devices["web"], n.record.Ready) }
	refresh()
	n.after(d, refresh)
}

// addressChanged tells the servers, 5 to 10 s later, whatever is true by then.
func (n *simNode) addressChanged() {
	n.suitedAt = n.elapsed // before or after this change
	if a := n.nomad.newest(n); a != nil {
		a.advance()
	}
	if !n.reporting {
		n.reporting = true
		n.after(n.between(5*time.Second, 10*time.Second), func() {
			if n.reporting = false; !n.off {
				n.update(n.held, true)
			}
		})
	}
}

// powerChanged leaves a dead node its attributes, and calls it down after a while.
func (n *simNode) powerChanged() {
	n.suitedAt = n.elapsed
	a := n.nomad.newest(n)
	if n.off {
		if a != nil {
			a.run.ended = true
		}
		n.heartbeat.set(&lifetime{timeline: n.timeline}, n.between(10*time.Second, 30*time.Second), func() {
			n.update(n.record.Devices["web"], false)
		})
		return
	}
	n.heartbeat.generation++
	n.update(n.held, true)
	if a != nil && a.Live {
		a.reboot()
	}
}

func (n *simNode) allocations() []model.Allocation {
	var list []model.Allocation
	for _, a := range n.nomad.all {
		if a.node == n {
			list = append(list, a.Allocation)
		}
	}
	return list
}

func (n *simNode) allocationsChanged() { n.follower.allocations.changed() }
func (n *simNode) watcherStarted()     { n.follower = newSimFollower(n) }
func (n *simNode) readingChanged()     { n.follower.wake() }

func (n *simNode) linkChanged() {
	n.follower.node.changed()
	n.follower.allocations.changed()
	n.follower.cluster.changed()
}
