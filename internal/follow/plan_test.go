package follow

import (
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

func TestGateAndConstraintTogether(t *testing.T) {
	both := func() *scene {
		s := leftBehind()
		s.Group.Tasks = []model.Task{gateTask, mainTask}
		s.Tasks = serving().Tasks
		return s
	}
	judge(t, both, []row{
		{"in place", (*scene).vipBack, active},
		{"a stop beats a restart", func(*scene) {}, stopped},
		{"stopping", func(s *scene) { s.calling("a", decision.Stop) }, ruling{reason: verdict.Stopping}},
		{"the gate does not wait for the servers", func(s *scene) { s.Node = nodeOf("n1", true) },
			ruling{reason: verdict.GateOpen, action: decision.Restart, cluster: true}},
		{"a standby with nowhere to go", func(s *scene) { s.noHolder(); s.behindGate(longAgo) }, ruling{reason: verdict.NoDestination, cluster: true}},
		{"a back-off ends while the gate starts", func(s *scene) { s.called("before", decision.Stop, decision.Done, -second); s.Tasks = nil },
			ruling{reason: verdict.Starting, again: second, cluster: true}},
		{"a back-off ends before the gate's wait", func(s *scene) {
			s.called("before", decision.Stop, decision.Done, -second)
			s.task("main", "pending", "Task Setup", 0)
		}, ruling{reason: verdict.Starting, again: second, cluster: true}},
		{"the gate's wait ends first", func(s *scene) {
			s.called("before", decision.Stop, decision.Done, 0)
			s.task("main", "pending", "Task Setup", 0)
		}, ruling{reason: verdict.Starting, again: 1500 * ms, cluster: true}},
		{"having been active ends the back-off", func(s *scene) {
			s.called("before", decision.Stop, decision.Done, -second)
			s.vipBack()
			s.plan(-ms)
			s.kernel(false, 0)
			s.Node = nodeOf("n1", false)
		}, stopped},
	})
}

func TestNoteReturnsWhatIsNew(t *testing.T) {
	var m Memory
	decide := func(id string, r verdict.Reason) decision.Decision {
		return decision.Decision{Allocation: model.Allocation{ID: id}, Reason: r}
	}
	for i, step := range []struct {
		plan []decision.Decision
		want []string
	}{
		{[]decision.Decision{decide("a", verdict.InPlace), decide("b", verdict.Standby)}, []string{"a", "b"}},
		{[]decision.Decision{decide("a", verdict.InPlace), decide("b", verdict.Starting)}, []string{"b"}},
		{[]decision.Decision{decide("b", verdict.Starting)}, nil},
		{[]decision.Decision{decide("a", verdict.InPlace), decide("b", verdict.Starting)}, []string{"a"}},
	} {
		var got []string
		for _, d := range m.Note(step.plan, epoch) {
			got = append(got, d.Allocation.ID)
		}
		if !slices.Equal(got, step.want) {
			t.Errorf("plan %d: new verdicts on %q, want %q", i, got, step.want)
		}
	}
}

func TestMemoryKeepsOnlyCallsInFlightForLong(t *testing.T) {
	s := leftBehind()
	s.called("gone", decision.Stop, decision.Done, 0)
	s.calling("slow", decision.Restart)
	s.memory.Ended("never begun", decision.Done, epoch)
	s.plan(0)
	s.Allocations = nil
	s.plan(time.Hour)
	if m := s.memory; len(m.verdicts) != 0 || len(m.attempts) != 1 || !m.attempts["slow"].InFlight() {
		t.Errorf("memory holds %+v", m)
	}
}

// The words are in users' alert rules and scripts, so they are spelt out here.
func TestProgress(t *testing.T) {
	for want, reasons := range map[verdict.Progress]map[verdict.Reason]string{
		verdict.Settled: {verdict.InPlace: "in_place", verdict.FollowOff: "follow_off", verdict.Active: "active", verdict.Standby: "standby", verdict.Ready: "ready", verdict.Running: "running"},
		verdict.Stuck: {
			verdict.NoDestination: "no_destination", verdict.DeploymentHalted: "deployment_halted", verdict.FollowInvalid: "follow_invalid",
			verdict.GateNotPrestart: "gate_not_prestart", verdict.VIPUnwatched: "vip_unwatched", verdict.BackingOff: "backing_off",
			verdict.VIPAmbiguous: "vip_ambiguous", verdict.CrashLoop: "crash_loop", verdict.NoRoom: "no_room", verdict.ConstraintUnmet: "constraint_unmet",
			verdict.NoHostNetwork: "no_host_network", verdict.ServersStale: "servers_stale", verdict.Unplaced: "unplaced",
		},
		verdict.Moving: {
			verdict.AwaitingServers: "awaiting_servers", verdict.ServersBehind: "servers_behind", verdict.AwaitingCluster: "awaiting_cluster",
			verdict.AwaitingDestination: "awaiting_destination", verdict.Misplaced: "misplaced", verdict.Stopping: "stopping",
			verdict.AwaitingPlacement: "awaiting_placement", verdict.Starting: "starting", verdict.GateOpen: "gate_open", verdict.GateJammed: "gate_jammed",
			verdict.Restarting: "restarting", verdict.GuardEnding: "guard_ending", verdict.ReadingUnknown: "reading_unknown", verdict.NotRunning: "not_running",
			verdict.ReportLost: "report_lost", verdict.EndUnreported: "end_unreported",
		},
	} {
		for reason, word := range reasons {
			if string(reason) != word || reason.Progress() != want {
				t.Errorf("%s is %q, want %s and %q", reason, reason.Progress(), word, want)
			}
		}
	}
}
