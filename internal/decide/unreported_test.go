package decide

import (
	"testing"
	"time"
)

func TestGateStopsWhatHasEndedUnreported(t *testing.T) {
	stopped := ruling{reason: EndUnreported, action: Stop}
	stop := func(s *scene) {
		s.memory.Began(Decision{Allocation: *s.Allocation, Action: Stop, Reason: EndUnreported}, at(-2*second))
	}
	judge(t, ousted, []row{
		{"just refused", func(s *scene) { s.called("a", Restart, Refused, -second) }, ruling{reason: Stopping, again: 4 * second}},
		{"reported", func(s *scene) { s.called("a", Restart, Refused, -5*second); s.Live = false }, ruling{}},
		{"not reported", func(s *scene) { s.called("a", Restart, Refused, -5*second) }, stopped},
		{"the VIP is back", func(s *scene) { s.called("a", Restart, Refused, -5*second); s.kernel(true, -second) }, stopped},
		{"the stop is in flight", stop, ruling{reason: Stopping}},
		{"the stop was done", func(s *scene) { stop(s); s.memory.Ended("a", Done, at(-second)) }, ruling{reason: Stopping, again: 14 * second}},
		{"the stop failed", func(s *scene) { stop(s); s.memory.Ended("a", Failed, at(-second)) }, stopped},
	})
}

func TestGateStopsWhatItsClientHasForgotten(t *testing.T) {
	receive := func(s *scene, when time.Duration, tasks ...string) {
		for _, name := range tasks {
			s.Tasks[name] = TaskState{State: s.Tasks[name].State, Event: "Received", At: at(when), ReceivedAgain: at(when)}
		}
	}
	stopped := ruling{reason: EndUnreported, action: Stop}
	judge(t, serving, []row{
		{"just received", func(s *scene) { receive(s, -second, "gate", "main") }, ruling{reason: Stopping, again: 4 * second}},
		{"on the holder", func(s *scene) { receive(s, -5*second, "gate", "main") }, stopped},
		{"on a backup", func(s *scene) { receive(s, -5*second, "gate", "main"); s.kernel(false, -second) }, stopped},
		{"a task has started since", func(s *scene) { receive(s, -5*second, "gate") }, active},
		{"the gate had not opened", func(s *scene) { s.behindGate(longAgo); receive(s, -5*second, "gate", "main") }, starting},
	})
}
