package follow

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func TestGateStopsWhatHasEndedUnreported(t *testing.T) {
	stopped := ruling{reason: verdict.EndUnreported, action: decision.Stop}
	refused := func(s *scene) { s.called("a", decision.Restart, decision.Refused, -5*second) }
	stop := func(s *scene) {
		s.memory.Began(decision.Decision{Allocation: *s.Allocation, Action: decision.Stop, Reason: verdict.EndUnreported}, at(-2*second))
	}
	judge(t, ousted, []row{
		{"just refused", func(s *scene) { s.called("a", decision.Restart, decision.Refused, -second) }, ruling{reason: verdict.Stopping, again: 4 * second}},
		{"reported", func(s *scene) { refused(s); s.Live = false }, ruling{}},
		{"not reported", refused, stopped},
		{"the VIP is back", func(s *scene) { refused(s); s.kernel(true, -second) }, stopped},
		{"only the question has made an event", func(s *scene) { refused(s); s.task("main", "running", "Signaling", -5*second-ms) }, stopped},
		{"the clock has stepped back", func(s *scene) { refused(s); s.task("main", "running", "Started", time.Hour) }, stopped},
		{"the client has noticed as it answered", func(s *scene) { refused(s); s.behindGate(-5*second - ms) }, ruling{reason: verdict.Standby}},
		{"it waits behind its gate again", func(s *scene) { refused(s); s.behindGate(-second) }, ruling{reason: verdict.Standby}},
		{"it serves again", func(s *scene) { refused(s); s.kernel(true, -2*second); s.task("main", "running", "Started", -second) }, active},
		{"the stop is in flight", stop, ruling{reason: verdict.Stopping}},
		{"the stop was done", func(s *scene) { stop(s); s.memory.Ended("a", decision.Done, at(-second)) }, ruling{reason: verdict.Stopping, again: 14 * second}},
		{"the stop failed", func(s *scene) { stop(s); s.memory.Ended("a", decision.Failed, at(-second)) }, stopped},
	})
}

func TestGateStopsWhatItsClientHasForgotten(t *testing.T) {
	receive := func(s *scene, when time.Duration, tasks ...string) {
		for _, name := range tasks {
			s.Tasks[name] = model.TaskState{State: s.Tasks[name].State, Event: "Received", At: at(when), ReceivedAgain: at(when)}
		}
	}
	stopped := ruling{reason: verdict.EndUnreported, action: decision.Stop}
	judge(t, serving, []row{
		{"just received", func(s *scene) { receive(s, -second, "gate", "main") }, ruling{reason: verdict.Stopping, again: 4 * second}},
		{"on the holder", func(s *scene) { receive(s, -5*second, "gate", "main") }, stopped},
		{"on a backup", func(s *scene) { receive(s, -5*second, "gate", "main"); s.kernel(false, -second) }, stopped},
		{"a task has started since", func(s *scene) { receive(s, -5*second, "gate") }, active},
		{"the gate had not opened", func(s *scene) { s.behindGate(longAgo); receive(s, -5*second, "gate", "main") }, starting},
	})
}

func TestGateAsksTheClientWhenTheServersHaveMissedAMove(t *testing.T) {
	stands := func(s *scene, standing vip.Standing) {
		maps.Copy(s.Node.Attributes, attribute.OfStandings(map[string]vip.Standing{"web": standing}))
	}
	guardOutlasts := func(left time.Duration) func(*scene) {
		return func(s *scene) {
			s.add(guardTask, "running", "Started")
			stands(s, vip.Standing{Left: at(left), Arrivals: []time.Time{at(-second)}})
		}
	}
	gateOutlasts := func(s *scene) {
		s.behindGate(longAgo)
		stands(s, vip.Standing{Arrivals: []time.Time{at(2 * longAgo), at(-15 * second)}})
	}
	asked := ruling{reason: verdict.ReportLost, action: decision.Restart}
	judge(t, serving, []row{
		{"the report may yet come", guardOutlasts(-5 * second), ruling{reason: verdict.ReportLost, again: 10 * second}},
		{"a guard outlasts a loss", guardOutlasts(-15 * second), asked},
		{"a guard has answered since", func(s *scene) { guardOutlasts(-15 * second)(s); s.task("guard", "running", "Signaling", -second) }, active},
		{"a guard started after the loss", guardOutlasts(2 * longAgo), active},
		{"a gate outlasts an arrival", gateOutlasts, asked},
		{"and the VIP has gone again", func(s *scene) { gateOutlasts(s); s.kernel(false, -second) }, asked},
		{"a gate started after the arrival", func(s *scene) { gateOutlasts(s); s.behindGate(-second); s.kernel(false, -second) }, standby},
		{"there is no guard to outlast a loss", func(s *scene) { stands(s, vip.Standing{Left: at(-15 * second)}) }, active},
	})

	s := serving()
	guardOutlasts(-15 * second)(s)
	if d := s.plan(0); !slices.Equal(d.UnlessRunning, []string{"gate", "guard", "main"}) || d.TasksToVerify != nil {
		t.Errorf("it verifies %q, and is restarted unless one of %q runs", d.TasksToVerify, d.UnlessRunning)
	}
}
