package follow

import (
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow/decision"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

var (
	active, standby, starting = ruling{reason: verdict.Active}, ruling{reason: verdict.Standby}, ruling{reason: verdict.Starting}
	regated, unjammed         = ruling{reason: verdict.GateOpen, action: decision.Restart}, ruling{reason: verdict.GateJammed, action: decision.Restart}
)

// serving is a standby that has passed its gate on the holder.
func serving() *scene {
	s := newScene(model.Group{Tasks: []model.Task{gateTask, mainTask}}, true)
	s.task("gate", "dead", "Terminated", longAgo)
	s.task("main", "running", "Started", longAgo)
	return s
}

// ousted is serving, with the VIP just gone.
func ousted() *scene {
	s := serving()
	s.kernel(false, -100*ms)
	return s
}

func (s *scene) behindGate(when time.Duration) {
	s.task("gate", "running", "Started", when)
	s.task("main", "pending", "Restarting", when)
}

func (s *scene) add(t model.Task, state, event string) {
	s.Group.Tasks = append(s.Group.Tasks, t)
	s.task(t.Name, state, event, longAgo)
}

func TestGateWithTheVIP(t *testing.T) {
	pending := func(event string, when time.Duration) func(*scene) {
		return func(s *scene) { s.task("main", "pending", event, when) }
	}
	jam := pending("Restarting", longAgo)
	setup := model.Task{Name: "setup", Hook: "prestart"}
	judge(t, serving, []row{
		{"running", func(*scene) {}, active},
		{"just placed", func(s *scene) { s.Tasks = nil }, starting},
		{"the gate has yet to open", func(s *scene) { s.behindGate(longAgo) }, starting},
		{"running beside its gate", func(s *scene) { s.task("gate", "running", "Started", 0) }, active},
		{"a long first start", pending("Task Setup", longAgo), starting},
		{"a long image pull", pending("Driver", longAgo), starting},
		{"starting after a restart", pending("Restarting", -second), ruling{reason: verdict.Starting, again: 2 * second}},
		{"the gate just opened", func(s *scene) { jam(s); s.task("gate", "dead", "Terminated", -second) }, ruling{reason: verdict.Starting, again: 2 * second}},
		{"the VIP just came", func(s *scene) { jam(s); s.kernel(true, -second) }, ruling{reason: verdict.Starting, again: 2 * second}},
		{"jammed", pending("Restarting", -3*second), unjammed},
		{"jammed on the signal", pending("Restart Signaled", -3*second), unjammed},
		{"its gate is slow to start", func(s *scene) { jam(s); s.task("gate", "pending", "Restarting", longAgo) }, starting},
		{"only the guard is jammed", func(s *scene) { s.add(guardTask, "pending", "Restarting") }, unjammed},
		{"waiting out a crash", func(s *scene) {
			s.Tasks["main"] = model.TaskState{State: "pending", Event: "Restarting", At: at(-5 * second), Delay: 15 * second}
		}, ruling{reason: verdict.Starting, again: 13 * second}},
		{"behind another prestart task", func(s *scene) { jam(s); s.add(setup, "running", "Started") }, starting},
		{"behind another that is starting", func(s *scene) { jam(s); s.add(setup, "pending", "Driver") }, starting},
		{"jammed with another", func(s *scene) { jam(s); s.add(setup, "pending", "Restarting") }, unjammed},
		{"jammed beside a sidecar", func(s *scene) {
			jam(s)
			s.add(model.Task{Name: "proxy", Hook: "prestart", Sidecar: true}, "running", "Started")
		}, unjammed},
		{"jammed, unknown", func(s *scene) { jam(s); s.Kernel.Unknown = true }, ruling{reason: verdict.ReadingUnknown}},
	})
}

func TestGateWithoutTheVIP(t *testing.T) {
	waits := func(s *scene) { s.behindGate(longAgo) }
	judge(t, ousted, []row{
		{"running", func(*scene) {}, regated},
		{"behind its gate", waits, standby},
		{"just placed", func(s *scene) { s.Tasks = nil }, starting},
		{"its gate is slow to start", func(s *scene) { waits(s); s.task("gate", "pending", "Restarting", longAgo) }, starting},
		{"missed by a restart", func(s *scene) { s.task("gate", "running", "Started", 0) }, regated},
		{"starting", func(s *scene) { s.task("main", "pending", "Task Setup", -500*ms) }, ruling{reason: verdict.Starting, again: second}},
		{"starting for long", func(s *scene) { s.task("main", "pending", "Driver", -1500*ms) }, regated},
		{"a sidecar runs ahead of the gate", func(s *scene) {
			waits(s)
			s.add(model.Task{Name: "proxy", Hook: "prestart", Sidecar: true}, "running", "Started")
		}, standby},
		{"a poststart task runs", func(s *scene) { waits(s); s.add(model.Task{Name: "after", Hook: "poststart"}, "running", "Started") }, regated},
		{"finished, and cleaning up", func(s *scene) {
			s.task("main", "dead", "Terminated", longAgo)
			s.add(model.Task{Name: "cleanup", Hook: "poststop"}, "running", "Started")
		}, ruling{reason: verdict.Stopping}},
		{"marked to migrate", func(s *scene) { s.Migrating = true }, ruling{reason: verdict.Stopping}},
		{"ended", func(s *scene) { s.Live = false }, ruling{}},
		{"unknown", func(s *scene) { s.Kernel.Unknown = true }, ruling{reason: verdict.ReadingUnknown}},
		{"vip_follow has no say", func(s *scene) { s.Group.Follow = "off" }, regated},
	})
}

func TestGuard(t *testing.T) {
	guarded := func() *scene {
		s := ousted()
		s.add(guardTask, "running", "Started")
		return s
	}
	judge(t, guarded, []row{
		{"gets its chance", func(*scene) {}, ruling{reason: verdict.GuardEnding, again: 1400 * ms}},
		{"is overruled", func(s *scene) { s.kernel(false, -1500*ms) }, regated},
		{"has tripped", func(s *scene) { s.Tasks["guard"] = model.TaskState{State: "dead", Failed: true} }, ruling{reason: verdict.GuardEnding}},
		{"has not started", func(s *scene) { s.task("guard", "pending", "Restarting", 0) }, regated},
		{"is for a VIP that stays", func(s *scene) {
			s.Group.Tasks[2].ExitWithout = "db"
			s.Kernel.States = append(s.Kernel.States, stateOf("db", true, at(longAgo)))
		}, regated},
		{"has no gate", func(s *scene) { s.Group.Tasks = s.Group.Tasks[1:] }, ruling{}},
	})
}

func TestGateNames(t *testing.T) {
	secondGate := func(s *scene, held bool, state string) {
		s.Kernel.States = append(s.Kernel.States, stateOf("db", held, at(longAgo)))
		s.add(model.Task{Name: "db", Hook: "prestart", WaitFor: "db"}, state, "Started")
	}
	variable := func(othersHeld ...bool) func(*scene) {
		return func(s *scene) {
			s.Group.Tasks[0].WaitFor = "${NOMAD_JOB_NAME}"
			for _, held := range othersHeld {
				s.Kernel.States = append(s.Kernel.States, stateOf("db", held, at(longAgo)))
			}
		}
	}
	notPrestart := ruling{reason: verdict.GateNotPrestart}
	judge(t, ousted, []row{
		{"a main task", func(s *scene) { s.Group.Tasks[0].Hook = "" }, notPrestart},
		{"a poststart task", func(s *scene) { s.Group.Tasks[0].Hook = "poststart" }, notPrestart},
		{"a sidecar", func(s *scene) { s.Group.Tasks[0].Sidecar = true }, notPrestart},
		{"an unwatched VIP", func(s *scene) { s.Group.Tasks[0].WaitFor = "db" }, ruling{reason: verdict.VIPUnwatched}},
		{"a name as keepalived has it", func(s *scene) { s.Group.Tasks[0].WaitFor, s.Kernel.States[0].Name = "1.web", "_1_web" }, regated},
		{"a former name", func(s *scene) { s.Kernel.States[0].Name, s.Kernel.States[0].FormerNames = "www", []string{"web"} }, regated},
		{"a variable, and one VIP", variable(), regated},
		{"a variable, and no VIP held", variable(false), regated},
		{"a variable, and all VIPs held", func(s *scene) { s.kernel(true, longAgo); variable(true)(s) }, active},
		{"a variable, and another VIP held", variable(true), ruling{reason: verdict.VIPAmbiguous}},
		{"a variable, before the gate starts", func(s *scene) { variable(true)(s); s.Tasks = nil }, starting},
		{"a variable, and a partial list", func(s *scene) { variable()(s); s.Kernel.Partial = true }, ruling{reason: verdict.VIPUnwatched}},
		{"one of two VIPs left", func(s *scene) { secondGate(s, true, "dead") }, regated},
		{"one of two VIPs came", func(s *scene) { s.behindGate(longAgo); secondGate(s, true, "dead") }, standby},
		{"one of two VIPs came and left", func(s *scene) { s.behindGate(longAgo); secondGate(s, false, "dead") }, regated},
	})
}

func TestGateRestartsOneAtATime(t *testing.T) {
	restarted := func(s *scene, outcome decision.Outcome, when time.Duration) {
		s.kernel(false, longAgo)
		s.called("a", decision.Restart, outcome, when)
	}
	judge(t, ousted, []row{
		{"in flight", func(s *scene) { s.calling("a", decision.Restart) }, ruling{reason: verdict.Restarting}},
		{"no newer event", func(s *scene) { restarted(s, decision.Done, -second) }, ruling{reason: verdict.Restarting, again: 14 * second}},
		{"never a newer event", func(s *scene) { restarted(s, decision.Done, -15*second) }, regated},
		{"only the signal", func(s *scene) {
			restarted(s, decision.Done, -second)
			s.task("main", "running", "Restart Signaled", -second)
		},
			ruling{reason: verdict.Restarting, again: 14 * second}},
		{"only the exit", func(s *scene) { restarted(s, decision.Done, -second); s.task("main", "running", "Terminated", -second) },
			ruling{reason: verdict.Restarting, again: 14 * second}},
		{"all of it, just now", func(s *scene) { restarted(s, decision.Done, -100*ms); s.behindGate(-105 * ms) }, ruling{reason: verdict.Restarting, again: 400 * ms}},
		{"it helped", func(s *scene) { restarted(s, decision.Done, -500*ms); s.behindGate(-500 * ms) }, standby},
		{"it missed", func(s *scene) { restarted(s, decision.Done, -500*ms); s.task("main", "running", "Started", -400*ms) }, regated},
		{"just failed", func(s *scene) { restarted(s, decision.Failed, -400*ms) }, ruling{reason: verdict.Restarting, again: 600 * ms}},
		{"failed", func(s *scene) { restarted(s, decision.Failed, -second) }, regated},
	})
}

func TestGateStopsWhatOutlastsARepeatedRestart(t *testing.T) {
	repeated := func(outcome decision.Outcome, ended time.Duration, event string, when time.Duration) func(*scene) {
		return func(s *scene) {
			s.kernel(false, longAgo)
			s.memory.Began(decision.Decision{Allocation: *s.Allocation, Action: decision.Restart, Repeats: 1}, at(ended-10*ms))
			s.memory.Ended("a", outcome, at(ended))
			s.task("main", "running", event, when)
		}
	}
	judge(t, ousted, []row{
		{"it may yet be seen to end", repeated(decision.Done, -14*second, "Restart Signaled", -14*second), ruling{reason: verdict.Restarting, again: second}},
		{"it is never seen to", repeated(decision.Done, -15*second, "Restart Signaled", -15*second), ruling{reason: verdict.EndUnreported, action: decision.Stop}},
		{"the servers have not heard of the restart", repeated(decision.Done, -15*second, "Restart Signaled", -30*second), regated},
		{"the call timed out", repeated(decision.Failed, -15*second, "Restart Signaled", -15*second), regated},
		{"the restart missed it", repeated(decision.Done, -15*second, "Started", -14*second), regated},
	})
}

func TestGateAsksTheClientWhereTheCopyMayBeStale(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*scene)
		want []string
	}{
		"a first restart":    {func(*scene) {}, nil},
		"after one failed":   {func(s *scene) { s.called("a", decision.Restart, decision.Failed, -second) }, []string{"main"}},
		"after one was done": {func(s *scene) { s.called("a", decision.Restart, decision.Done, -15*second) }, []string{"main"}},
		"a new watcher":      {func(s *scene) { s.memory = Memory{} }, []string{"main"}},
		"a new watcher, after it gave a guard its chance": {func(s *scene) {
			s.memory = Memory{}
			s.add(guardTask, "running", "Started")
			s.kernel(false, -2*second)
			s.plan(-2 * second)
		}, []string{"main", "guard"}},
		"a new watcher, and a task that seems to start": {func(s *scene) {
			s.memory = Memory{}
			s.task("main", "pending", "Driver", longAgo)
		}, []string{"gate"}},
		"a jam": {func(s *scene) { s.kernel(true, longAgo); s.task("main", "pending", "Restarting", longAgo) }, []string{"main"}},
		"a jam on a backup": {func(s *scene) {
			s.behindGate(longAgo)
			s.task("gate", "pending", "Restarting", longAgo)
			s.add(model.Task{Name: "setup", Hook: "prestart"}, "dead", "Terminated")
		}, []string{"gate"}},
	} {
		s := serving()
		s.plan(longAgo)
		s.kernel(false, longAgo)
		c.edit(s)
		if d := s.plan(0); d.Action != decision.Restart || !slices.Equal(d.TasksToVerify, c.want) {
			t.Errorf("%s: got %q that verifies %q, want a restart that verifies %q", name, d.Action, d.TasksToVerify, c.want)
		}
	}
}

// A slow start looks like a jam, and a restart may reach it just as it has started.
func TestGateRestartsASlowStartOnce(t *testing.T) {
	s := serving()
	s.task("main", "pending", "Restarting", longAgo)
	first := s.act(t, 0)
	s.task("gate", "dead", "Terminated", first+ms)
	if got := s.act(t, first) - first; got != 30*second+ms {
		t.Errorf("the second restart came after %s", got)
	}
}

// As when the plugin sees a VIP that the watcher does not.
func TestGateBacksOffWhileRestartsDoNotHelp(t *testing.T) {
	s := ousted()
	var last time.Duration
	runAgain := func() time.Duration {
		before := last
		s.task("gate", "dead", "Terminated", last+ms)
		s.task("main", "running", "Started", last+ms)
		last = s.act(t, last)
		return (last - before) / ms
	}
	var waits []time.Duration
	for range 10 {
		waits = append(waits, runAgain())
	}
	if want := []time.Duration{0, 500, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000}; !slices.Equal(waits, want) {
		t.Errorf("waited %d ms, want %d", waits, want)
	}
	s.task("main", "running", "Started", last+ms)
	if got := s.plan(last + second).Reason; got != verdict.BackingOff {
		t.Errorf("the verdict meanwhile is %s, want %s", got, verdict.BackingOff)
	}
	s.kernel(false, last+ms)
	if got := runAgain(); got != 500 {
		t.Errorf("after the VIP came and left, the restart waited %d ms, want 500", got)
	}
}

// The watcher can miss a blip that opens the gate, so each restart may be owed
// to a new one although its reading never changes.
func TestGateDoesNotBackOffFromRestartsThatHelp(t *testing.T) {
	s := ousted()
	for now := time.Duration(0); now < time.Minute; now += 2 * second {
		s.task("gate", "dead", "Terminated", now)
		s.task("main", "running", "Started", now)
		if got := s.act(t, now); got != now {
			t.Fatalf("the restart at %s waited %s", now, got-now)
		}
		s.behindGate(now + ms)
		s.plan(now + second)
	}
}

func TestGateGivesAStartAsLongAsTheLastOneTook(t *testing.T) {
	s := serving()
	s.task("main", "running", "Started", longAgo+5*second)
	s.plan(-time.Minute)
	s.task("main", "running", "Started", -time.Minute) // after a crash, which says nothing of a start
	s.plan(-time.Minute)
	s.kernel(false, -time.Minute)
	s.behindGate(-time.Minute)
	s.plan(-time.Minute)

	s.kernel(true, 0)
	s.task("gate", "dead", "Terminated", 0)
	if got := s.act(t, 0); got != 10*second {
		t.Errorf("a task that needs 5 s to start was restarted after %s", got)
	}
}

func TestCrashLoopStandsBetweenCrashes(t *testing.T) {
	crashed := func(state string, times int, retry time.Duration) func(*scene) {
		return func(s *scene) { s.Tasks["main"] = model.TaskState{State: state, Crashes: times, RetryAt: at(retry)} }
	}
	judge(t, serving, []row{
		{"one crash", crashed("running", 1, 0), active},
		{"waiting to start again", crashed("pending", 2, 15*second), ruling{reason: verdict.CrashLoop, again: 75 * second}},
		{"running for now", crashed("running", 2, -second), ruling{reason: verdict.CrashLoop, again: 59 * second}},
		{"running for a minute", crashed("running", 2, -time.Minute), active},
		{"without the VIP", func(s *scene) { crashed("running", 2, 0)(s); s.kernel(false, 0) }, regated},
		{"a sidecar", func(s *scene) { crashed("running", 2, 0)(s); s.Group.Tasks[1].Hook = "poststart" }, active},
		{"a follower", func(s *scene) {
			crashed("running", 2, 0)(s)
			s.Group.Tasks, s.Group.Constraints = []model.Task{mainTask}, []model.Constraint{onHolder}
		}, ruling{reason: verdict.CrashLoop, again: time.Minute}},
	})
}
