package follow

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// gateDeadline is how long after the last change a gated task must be right.
const gateDeadline = 5 * time.Second

const (
	schedulerBusy  faultKind = "waits for a busy scheduler"
	vipVisits      faultKind = "gets the VIP, and gives it back before the scheduler has caught up"
	nodeIneligible faultKind = "is ineligible"
	restartedTwice faultKind = "has its allocation restarted twice by hand"
)

type nomadHistory struct {
	Job    simJob
	Faults []fault
	// Seed gives the delays.
	Seed uint64
}

var (
	jobTypes       = rapid.SampledFrom([]string{"service", "system"})
	followerFaults = faults(vipVisits, schedulerBusy, nodeIneligible)
	standbyFaults  = faults(vipBlips, restartedTwice)

	followerHistories = rapid.Custom(func(t *rapid.T) nomadHistory {
		job := simJob{
			Type:    jobTypes.Draw(t, "type"),
			By:      rapid.SampledFrom([]string{"attr", "meta", "device"}).Draw(t, "by"),
			Follow:  rapid.SampledFrom([]string{"", "strict", "auto", "strict", "off"}).Draw(t, "vip_follow"),
			ToStart: 100 * ms,
		}
		job.OnBackup = job.By != "device" && rapid.Bool().Draw(t, "on backup")
		return nomadHistory{job, followerFaults.Draw(t, "faults"), rapid.Uint64().Draw(t, "seed")}
	})

	standbyHistories = rapid.Custom(func(t *rapid.T) nomadHistory {
		job := simJob{
			Type:    jobTypes.Draw(t, "type"),
			Guarded: rapid.Bool().Draw(t, "guarded"),
			ToStart: rapid.SampledFrom([]time.Duration{100 * ms, 10 * ms, 400 * ms, 1000 * ms}).Draw(t, "to start"),
			ToEnd:   rapid.SampledFrom([]time.Duration{5 * ms, 50 * ms, 400 * ms}).Draw(t, "to end"),
		}
		return nomadHistory{job, standbyFaults.Draw(t, "faults"), rapid.Uint64().Draw(t, "seed")}
	})
)

func TestSimulatedFollowers(t *testing.T) { simulate(t, followerHistories, defect{}.play) }
func TestSimulatedStandbys(t *testing.T)  { simulate(t, standbyHistories, defect{}.play) }

func TestNomadSimulationFindsDefects(t *testing.T) {
	t.Parallel()
	noAgain := defect{plan: func(plan []decision.Decision) {
		for i := range plan {
			plan[i].Again = time.Time{}
		}
	}}
	for _, tc := range []struct {
		name      string
		histories *rapid.Generator[nomadHistory]
		defect    defect
		want      error
	}{
		{"no wait for the servers' view", followerHistories, defect{world: func(w *World) {
			w.Node = nodeOf(w.Node.ID, w.Kernel.States[0].Held())
		}}, errLandedBack},
		{"an unknown reading trusted", followerHistories, defect{world: func(w *World) {
			w.Kernel = &vip.Reading{States: w.Kernel.States}
		}}, errHarm},
		{"a follower without Again", followerHistories, noAgain, errOverslept},
		{"a standby without Again", standbyHistories, noAgain, errLate},
		{"an empty node left empty", followerHistories, without(verdict.AwaitingPlacement), errDiverged},
		{"a jam left alone", standbyHistories, without(verdict.GateJammed), errDiverged},
	} {
		t.Run(tc.name, func(t *testing.T) {
			mustFind(t, tc.histories, tc.want, func(h nomadHistory) error { return tc.defect.play(h, nil) })
		})
	}
}

// without is a watcher that takes no action for one reason.
func without(reason verdict.Reason) defect {
	return defect{plan: func(plan []decision.Decision) {
		for i, d := range plan {
			if d.Reason == reason {
				plan[i].Action = decision.Leave
			}
		}
	}}
}

func (d defect) play(h nomadHistory, trace *strings.Builder) error {
	l := newTimeline(h.Seed, trace)
	s, hosts := newSimNomad(l, h.Job, d)
	inflict(l, hosts, h.Faults, s.suffer)
	quiet := l.elapsed
	if h.Job.By == "" {
		l.runUntil(quiet + gateDeadline)
		s.checkGates(quiet)
	}
	l.runUntil(quiet + convergence)
	s.checkPlacement()
	s.checkVerdicts()
	return l.err
}

func (s *simNomad) suffer(f *fault) {
	switch n := s.nodes[f.Host]; f.Kind {
	case schedulerBusy:
		s.busyUntil = max(s.busyUntil, s.elapsed+f.For)
	case vipVisits:
		for _, other := range s.nodes {
			held := other.held
			other.setHeld(other == n, true)
			s.after(11*time.Second, func() { other.setHeld(held, true) })
		}
		f.For = 21 * time.Second
		s.busyUntil = max(s.busyUntil, s.elapsed+f.For)
	case nodeIneligible:
		n.makeIneligible(f.For)
	case restartedTwice:
		a := s.newest(n)
		restart := func() { a.restart(func(error) {}) }
		restart()
		s.after(s.between(0, min(f.For, 30*ms)), restart)
	}
}

// checkGates excuses no task that runs without the VIP, and two holders whose
// task does not run; both must still converge. Where a guard has ended the
// allocation, the next comes by the job's reschedule block. Where another's
// restart has jammed it again as it was healed, it looks like a slow start.
func (s *simNomad) checkGates(quiet time.Duration) {
	for _, n := range s.nodes {
		a := s.newest(n)
		excused := a.failed || a.placedAt > quiet || a.rejammed
		if a.serving() != n.held && (a.serving() || !excused) {
			s.violate(errLate, a.ID, "is", a.main.State, "with held", strconv.FormatBool(n.held))
		}
	}
}

func (s *simNomad) checkPlacement() {
	var suited, wellPlaced, misplaced int
	for _, n := range s.nodes {
		a := s.newest(n)
		suits, serves := n.held != s.job.OnBackup, a != nil && a.serving()
		if suits {
			suited++
		}
		if serves && suits {
			wellPlaced++
		} else if serves {
			misplaced++
		}
		if s.job.By == "" && !a.Live {
			s.violate(errDiverged, n.name, "has no standby")
		}
	}
	want := suited
	if s.job.By != "" && s.job.Type == "service" {
		want = min(suited, 1)
	}
	mayStay := s.job.By != "" && s.job.Follow != "strict" && suited == 0
	if s.job.Follow != "off" && (wellPlaced != want || misplaced > 0 && !mayStay) {
		s.violate(errDiverged, strconv.Itoa(wellPlaced), "of", strconv.Itoa(want), "in place,", strconv.Itoa(misplaced), "misplaced")
	}
}

// checkVerdicts wants the watchers to tell the truth about a cluster at rest, and to leave it alone.
func (s *simNomad) checkVerdicts() {
	for _, n := range s.nodes {
		want := verdict.InPlace
		switch {
		case s.job.By == "" && n.held:
			want = verdict.Active
		case s.job.By == "":
			want = verdict.Standby
		case s.job.suits(n.held):
		case s.job.Follow == "off":
			want = verdict.FollowOff
		default:
			want = verdict.NoDestination
		}
		for _, d := range n.follower.plan {
			if d.Reason != want || d.NeedsCluster != (want == verdict.NoDestination) {
				s.violate(errLie, d.Allocation.ID, "is", string(d.Reason), "and should be", string(want))
			}
		}
	}
}
