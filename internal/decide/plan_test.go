package decide

import (
	"slices"
	"testing"
	"time"
)

func TestGateAndConstraintTogether(t *testing.T) {
	both := func() *scene {
		s := leftBehind()
		s.Group.Tasks = []Task{gateTask, mainTask}
		s.Tasks = serving().Tasks
		return s
	}
	judge(t, both, []row{
		{"in place", (*scene).vipBack, active},
		{"a stop beats a restart", func(*scene) {}, stopped},
		{"stopping", func(s *scene) { s.calling("a", Stop) }, ruling{reason: Stopping}},
		{"the gate does not wait for the servers", func(s *scene) { s.Node = nodeOf("n1", true) },
			ruling{reason: GateOpen, action: Restart, cluster: true}},
		{"a standby with nowhere to go", func(s *scene) { s.noHolder(); s.behindGate(longAgo) }, ruling{reason: NoDestination, cluster: true}},
		{"a back-off ends while the gate starts", func(s *scene) { s.called("before", Stop, Done, -second); s.Tasks = nil },
			ruling{reason: Starting, again: second, cluster: true}},
		{"a back-off ends before the gate's wait", func(s *scene) {
			s.called("before", Stop, Done, -second)
			s.task("main", "pending", "Task Setup", 0)
		}, ruling{reason: Starting, again: second, cluster: true}},
		{"the gate's wait ends first", func(s *scene) {
			s.called("before", Stop, Done, 0)
			s.task("main", "pending", "Task Setup", 0)
		}, ruling{reason: Starting, again: 1500 * ms, cluster: true}},
		{"having been active ends the back-off", func(s *scene) {
			s.called("before", Stop, Done, -second)
			s.vipBack()
			s.plan(-ms)
			s.kernel(false, 0)
			s.Node = nodeOf("n1", false)
		}, stopped},
	})
}

func TestNoteReturnsWhatIsNew(t *testing.T) {
	var m Memory
	decision := func(id string, r Reason) Decision { return Decision{Allocation: Allocation{ID: id}, Reason: r} }
	for i, step := range []struct {
		plan []Decision
		want []string
	}{
		{[]Decision{decision("a", InPlace), decision("b", Standby)}, []string{"a", "b"}},
		{[]Decision{decision("a", InPlace), decision("b", Starting)}, []string{"b"}},
		{[]Decision{decision("b", Starting)}, nil},
		{[]Decision{decision("a", InPlace), decision("b", Starting)}, []string{"a"}},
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
	s.called("gone", Stop, Done, 0)
	s.calling("slow", Restart)
	s.memory.Ended("never begun", Done, epoch)
	s.plan(0)
	s.Allocations = nil
	s.plan(time.Hour)
	if m := s.memory; len(m.verdicts) != 0 || len(m.attempts) != 1 || !m.attempts["slow"].inFlight() {
		t.Errorf("memory holds %+v", m)
	}
}

// The words are in users' alert rules and scripts, so they are spelt out here.
func TestProgress(t *testing.T) {
	for want, reasons := range map[Progress]map[Reason]string{
		Settled: {InPlace: "in_place", FollowOff: "follow_off", Active: "active", Standby: "standby", Ready: "ready", Running: "running"},
		Stuck: {
			NoDestination: "no_destination", DeploymentHalted: "deployment_halted", FollowInvalid: "follow_invalid",
			GateNotPrestart: "gate_not_prestart", VIPUnwatched: "vip_unwatched", BackingOff: "backing_off",
			VIPAmbiguous: "vip_ambiguous", CrashLoop: "crash_loop", NoRoom: "no_room", ConstraintUnmet: "constraint_unmet",
			NoHostNetwork: "no_host_network", ServersStale: "servers_stale", Unplaced: "unplaced",
		},
		Moving: {
			AwaitingServers: "awaiting_servers", ServersBehind: "servers_behind", AwaitingCluster: "awaiting_cluster",
			AwaitingDestination: "awaiting_destination", Misplaced: "misplaced", Stopping: "stopping",
			AwaitingPlacement: "awaiting_placement", Starting: "starting", GateOpen: "gate_open", GateJammed: "gate_jammed",
			Restarting: "restarting", GuardEnding: "guard_ending", ReadingUnknown: "reading_unknown", NotRunning: "not_running",
			ReportLost: "report_lost", EndUnreported: "end_unreported",
		},
	} {
		for reason, word := range reasons {
			if string(reason) != word || reason.Progress() != want {
				t.Errorf("%s is %q, want %s and %q", reason, reason.Progress(), word, want)
			}
		}
	}
}
