package judge

import (
	"slices"
	"testing"
	"time"
)

// lasting is the end of a span that has none.
const lasting = -1000

var zero = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func at(seconds float64) time.Time {
	if seconds == lasting {
		return time.Time{}
	}
	return zero.Add(time.Duration(seconds * float64(time.Second)))
}

// scene is a round from second 0 to 300. Unless a test says otherwise, every host has `run`, and n1 the VIP.
type scene struct {
	Record
	round Round
}

func newScene() *scene {
	s := &scene{Record: Record{Hosts: []string{"n1", "n2", "n3"}}, round: Round{Period: Period{at(0), at(300)}, Faults: 1}}
	for _, host := range s.Hosts {
		s.span(host, HasRun, -100, lasting)
	}
	s.span("n1", HasAddress, -100, lasting)
	return s
}

func (s *scene) span(host string, state State, from, to float64) {
	s.Spans = append(s.Spans, Span{host, state, at(from), at(to)})
}

func (s *scene) mark(host string, state State, second float64) { s.span(host, state, second, second) }

func (s *scene) end(host string, state State, second float64) {
	s.Spans[slices.IndexFunc(s.Spans, func(p Span) bool { return p.Host == host && p.State == state && p.To.IsZero() })].To = at(second)
}

// move sends the VIP from one host to another for no reason.
func (s *scene) move(from, to string, second float64) {
	s.end(from, HasAddress, second)
	s.span(to, HasAddress, second+0.05, lasting)
}

// failOver is move with a reason.
func (s *scene) failOver(from, to string, second float64) {
	s.span(from, InFault, second, second+1)
	s.move(from, to, second)
}

// events returns a function that adds events of one allocation.
func (s *scene) events(host, id string) func(second float64, task, kind, message string) {
	return func(second float64, task, kind, message string) {
		s.TaskEvents = append(s.TaskEvents, TaskEvent{at(second), host, id, task, kind, message})
	}
}

// want is a verdict without its texts. The zero value is a clean pass.
type want struct {
	broken  Invariant
	excused Allowance
}

type cases map[string]struct {
	arrange func(*scene)
	want    want
}

func (all cases) run(t *testing.T, prepare ...func(*scene)) {
	for name, c := range all {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			for _, step := range append(slices.Clone(prepare), c.arrange) {
				step(s)
			}
			v := Judge(s.Record, s.round)
			var got want
			for _, f := range v.Findings {
				if got.broken = f.Invariant; f.Invariant != c.want.broken {
					break
				}
			}
			for _, e := range v.Excuses {
				if got.excused = e.Allowance; e.Allowance != c.want.excused {
					break
				}
			}
			if got != c.want {
				t.Errorf("got %q and the excuses %q, want %+v", v.Findings, v.Excuses, c.want)
			}
		})
	}
}

var passes want

func fails(i Invariant) want   { return want{broken: i} }
func excused(a Allowance) want { return want{excused: a} }
