package judge

import "testing"

const allTasks = "User requested all tasks to restart"

// standby has the standby job active on n1 and waiting on n2, and returns a function that adds events to each.
func (s *scene) standby() (n1, n2 func(second float64, task, kind, message string)) {
	n1, n2 = s.events("n1", "a1"), s.events("n2", "a2")
	n1(-60, "haproxy", "Received", "")
	n1(-60, gateTask, started, "")
	n1(-59, gateTask, terminated, "Exit Code: 0")
	n1(-58, "haproxy", started, "")
	n2(-60, "haproxy", "Received", "")
	n2(-60, gateTask, started, "")
	return n1, n2
}

func TestOnlyAGatedAllocationInTheWrongStateMayBeRestarted(t *testing.T) {
	// The VIP is away from n1 from second 10 to 12, and n1's copy is restarted at a later time.
	away := func(restart float64, more func(*scene)) func(*scene) {
		return func(s *scene) {
			n1, _ := s.standby()
			s.failOver("n1", "n3", 10)
			s.failOver("n3", "n1", 12)
			more(s)
			n1(restart, gateTask, restartSignaled, allTasks)
		}
	}
	frozen := func(host string, state State) func(*scene) { return func(s *scene) { s.span(host, state, 11, 29) } }
	timedOut := func(s *scene) { s.Calls = []Call{{at(19), "a1", true, "context deadline exceeded"}} }
	timedOutInOutage := func(s *scene) { timedOut(s); s.span("n2", NomadDown, 5, 25) }
	opened := func(restart float64) func(*scene) {
		return func(s *scene) {
			_, n2 := s.standby()
			s.failOver("n1", "n2", 10)
			n2(10.1, gateTask, terminated, "Exit Code: 0")
			n2(restart, gateTask, restartSignaled, allTasks)
		}
	}
	cases{
		"running without the VIP":      {away(11, func(*scene) {}), passes},
		"running with it again":        {away(30, func(*scene) {}), fails(Harms)},
		"after a freeze of its host":   {away(30, frozen("n1", WatcherFrozen)), passes},
		"after a freeze of another":    {away(30, frozen("n2", WatcherFrozen)), fails(Harms)},
		"after a freeze of its Consul": {away(30, frozen("n1", ConsulFrozen)), fails(Harms)},

		"asked for in an outage": {away(40, timedOutInOutage), excused(LateRestart)},
		"asked for in no outage": {away(40, timedOut), fails(Harms)},
		"asked for too long ago": {away(70, timedOutInOutage), fails(Harms)},

		"starting on the holder": {opened(11), fails(Harms)},
		"jammed on the holder":   {opened(14), passes},
		"just started on the holder": {func(s *scene) {
			_, n2 := s.standby()
			s.failOver("n1", "n2", 10)
			n2(10.1, gateTask, terminated, "Exit Code: 0")
			n2(10.3, "haproxy", started, "")
			n2(11, "haproxy", restartSignaled, allTasks)
		}, fails(Harms)},
		"waiting, with a recent event": {func(s *scene) {
			_, n2 := s.standby()
			n2(19, gateTask, "Received", "")
			n2(20, gateTask, restartSignaled, allTasks)
		}, fails(Harms)},
		"with no gate": {func(s *scene) {
			event := s.events("n2", "b")
			event(19, "sleep", started, "")
			event(20, "sleep", restartSignaled, allTasks)
		}, fails(Harms)},
	}.run(t)
}

func TestGatesAndGuardsFollowTheVIP(t *testing.T) {
	// n2 has the VIP from second 10 to 12.
	prepare := func(s *scene) {
		s.failOver("n1", "n2", 10)
		s.failOver("n2", "n1", 12)
	}
	opens := func(second float64, host string, state State) func(*scene) {
		return func(s *scene) {
			s.span(host, state, 11, 29)
			s.events("n2", "a")(second, gateTask, terminated, "Exit Code: 0")
		}
	}
	trips := func(second float64) func(*scene) {
		return func(s *scene) {
			s.events("n1", "a")(second, guardTask, terminated, `Exit Code: 1, Exit Message: "this node does not hold VIP web"`)
		}
	}
	cases{
		"a gate behind its frozen agent":    {opens(30, "n2", NomadFrozen), passes},
		"a gate after another agent's thaw": {opens(30, "n1", NomadFrozen), fails(Harms)},
		"a gate after its watcher's thaw":   {opens(30, "n2", WatcherFrozen), fails(Harms)},
		"a gate after a reboot":             {opens(35, "n2", PoweredOff), fails(Harms)},
		"a guard without the VIP":           {trips(10.1), passes},
		"a guard with it":                   {trips(20), fails(Harms)},
	}.run(t, prepare)
}
