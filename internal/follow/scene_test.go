package follow

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	second  = time.Second
	longAgo = -time.Hour
)

var onHolder = model.Constraint{Left: "${attr.vip.web.held}", Operator: "=", Right: "true"}

// scene is the node n1 with the allocation "a". It is judged at time 0, so what
// has happened has a negative time.
type scene struct {
	World
	*model.Allocation
	memory Memory
}

func newScene(g model.Group, held bool) *scene {
	g.Job, g.Name, g.Type = model.JobID{Namespace: "default", Name: "job"}, "group", "service"
	s := &scene{World: World{
		Now: epoch, Node: nodeOf("n1", held),
		Allocations: []model.Allocation{{ID: "a", Previous: "before", Created: 2, Group: g, Live: true, Tasks: map[string]model.TaskState{}}},
	}}
	s.Allocation = &s.Allocations[0]
	s.kernel(held, longAgo)
	return s
}

func (s *scene) kernel(held bool, since time.Duration) {
	s.Kernel = &vip.Reading{States: []vip.State{stateOf("web", held, at(since))}}
}

func (s *scene) task(name, state, event string, when time.Duration) {
	s.Tasks[name] = model.TaskState{State: state, Event: event, At: at(when)}
}

func (s *scene) calling(id string, action decision.Action) {
	s.memory.Began(decision.Decision{Allocation: model.Allocation{ID: id}, Action: action}, at(-10*ms))
}

// called records a call that took 10 ms.
func (s *scene) called(id string, action decision.Action, outcome decision.Outcome, ended time.Duration) {
	s.memory.Began(decision.Decision{Allocation: model.Allocation{ID: id}, Action: action}, at(ended-10*ms))
	s.memory.Ended(id, outcome, at(ended))
}

// plan is one pass of the watcher at a time. It returns the decision on the
// first allocation, if there is one.
func (s *scene) plan(when time.Duration) decision.Decision {
	s.Now = at(when)
	plan := Plan(s.World, &s.memory)
	s.memory.Note(plan, s.Now)
	if len(plan) == 0 || plan[0].Allocation.ID != s.ID {
		return decision.Decision{}
	}
	return plan[0]
}

// act waits for the next action, carries it out, and returns when that was.
func (s *scene) act(t *testing.T, from time.Duration) time.Duration {
	t.Helper()
	for range 5 {
		d := s.plan(from)
		if d.Action != decision.Leave {
			s.memory.Began(d, s.Now)
			s.memory.Ended(s.ID, decision.Done, s.Now)
			return from
		}
		if d.Again.IsZero() {
			break
		}
		from = d.Again.Sub(epoch)
	}
	t.Fatalf("no action comes: the verdict is %s", s.plan(from).Reason)
	return 0
}

// ruling is what a table wants of a Decision.
type ruling struct {
	reason  verdict.Reason
	action  decision.Action
	again   time.Duration
	cluster bool
}

func rulingOf(d decision.Decision) ruling {
	r := ruling{reason: d.Reason, action: d.Action, cluster: d.NeedsCluster}
	if !d.Again.IsZero() {
		r.again = d.Again.Sub(epoch)
	}
	return r
}

type row struct {
	name string
	edit func(*scene)
	want ruling
}

// judge checks each row's ruling, and that Again is honest: until then, time
// alone changes nothing.
func judge(t *testing.T, start func() *scene, rows []row) {
	t.Helper()
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			s := start()
			r.edit(s)
			if got := rulingOf(s.plan(0)); got != r.want {
				t.Fatalf("got %+v, want %+v", got, r.want)
			}
			until := heartbeat
			if r.want.again > 0 {
				until = r.want.again - 1
			}
			if got := rulingOf(s.plan(until)); got != r.want {
				t.Errorf("after %s: got %+v, want still %+v", until, got, r.want)
			}
		})
	}
}
