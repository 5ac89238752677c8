package judge

import (
	"fmt"
	"slices"
	"testing"
)

// exits has a task on n2 end at second 20, after faults.
func exits(task string, code int, faults ...Span) func(*scene) {
	return func(s *scene) {
		s.Spans = append(s.Spans, faults...)
		event := s.events("n2", "a")
		event(-50, task, started, "")
		event(20, task, terminated, fmt.Sprint("Exit Code: ", code))
		event(21, task, started, "")
	}
}

func blow(host string, state State, second float64) Span {
	return Span{host, state, at(second), at(second)}
}

func TestATaskEndsOnlyForACause(t *testing.T) {
	told := func(kind string, start float64, code int) func(*scene) {
		return func(s *scene) {
			event := s.events("n2", "a")
			event(start, watcherTask, started, "")
			event(19.9, watcherTask, kind, "")
			event(20, watcherTask, terminated, fmt.Sprint("Exit Code: ", code))
		}
	}
	restarted := func(faults ...Span) func(*scene) {
		return func(s *scene) {
			s.Spans = append(s.Spans, faults...)
			s.events("n2", "a")(-50, runTask, started, "")
			s.events("n2", "a")(20, runTask, started, "")
		}
	}
	unhealthy := func(frozen string) func(*scene) {
		return func(s *scene) {
			s.span(frozen, WatcherFrozen, 5, 30)
			s.events("n2", "a")(20, watcherTask, restartSignaled, "healthcheck: check failed")
		}
	}
	succeeds := func(oldEnd float64) func(*scene) {
		return func(s *scene) {
			old, next := s.events("n2", "old"), s.events("n2", "new")
			old(-50, watcherTask, started, "")
			old(15, watcherTask, killing, "")
			old(oldEnd, watcherTask, terminated, "Exit Code: 0")
			next(19, watcherTask, started, "")
			next(19.5, watcherTask, terminated, "Exit Code: 1")
		}
	}
	restored := func(code int, back float64, description string) func(*scene) {
		return func(s *scene) {
			exits(guardTask, code, Span{"n2", NomadDown, at(1), at(back)})(s)
			s.round.Ended = []Allocation{{ID: "a", Job: GuardedJob, Host: "n2", Description: description}}
		}
	}
	sibling := func(second float64, kind string) func(*scene) {
		return func(s *scene) {
			exits("vip", 0)(s)
			s.events("n2", "a")(second, watcherTask, kind, "healthcheck: check failed")
			slices.SortFunc(s.TaskEvents, func(a, b TaskEvent) int { return a.At.Compare(b.At) })
		}
	}
	const lost = "alloc is lost since its node is down"
	broken := Span{"n2", ProgramBroken, at(10), at(30)}
	cases{
		"the watcher panics":             {exits(watcherTask, 2), fails(Crashes)},
		"the watcher exits 0":            {exits(watcherTask, 0), fails(Crashes)},
		"run exits 1":                    {exits(runTask, 1), fails(Crashes)},
		"the share task ends":            {exits("vip", 0), fails(Crashes)},
		"a guard ends":                   {exits(guardTask, 143), fails(Crashes)},
		"the watcher is killed":          {exits(watcherTask, 137, blow("n2", WatcherKilled, 19.9)), passes},
		"another host's is killed":       {exits(watcherTask, 137, blow("n1", WatcherKilled, 19.9)), fails(Crashes)},
		"another program is killed":      {exits(watcherTask, 137, blow("n2", RunKilled, 19.9)), fails(Crashes)},
		"it was killed long ago":         {exits(watcherTask, 137, blow("n2", WatcherKilled, 5)), fails(Crashes)},
		"it was, with its agent down":    {exits(watcherTask, 137, blow("n2", WatcherKilled, 5), Span{"n2", NomadDown, at(4), at(15)}), passes},
		"it panics with its agent down":  {exits(watcherTask, 2, Span{"n2", NomadDown, at(4), at(15)}), fails(Crashes)},
		"run is stopped":                 {exits(runTask, 0, blow("n2", RunStopped, 19.9)), passes},
		"run panics as it is stopped":    {exits(runTask, 2, blow("n2", RunStopped, 19.9)), fails(Crashes)},
		"a broken program on the holder": {func(s *scene) { s.failOver("n1", "n2", 19.9); exits(runTask, 1, broken)(s) }, passes},
		"a broken program on a backup":   {exits(runTask, 1, broken), fails(Crashes)},
		"one kill, and two ends": {func(s *scene) {
			exits(watcherTask, 137, blow("n2", WatcherKilled, 19.9))(s)
			s.events("n2", "a")(22, watcherTask, terminated, "Exit Code: 137")
		}, fails(Crashes)},

		"its agent returns to find it lost":     {restored(143, 19, lost), passes},
		"it panics as its agent returns":        {restored(2, 19, lost), fails(Crashes)},
		"its agent has long been back":          {restored(143, 2, lost), fails(Crashes)},
		"its agent returns, and it is not lost": {restored(143, 19, ""), fails(Crashes)},

		"Nomad kills its allocation":     {sibling(19.9, killing), passes},
		"its end has the others killed":  {sibling(20.1, killing), fails(Crashes)},
		"another task is restarted":      {func(s *scene) { s.span("n2", WatcherFrozen, 5, 30); sibling(19.9, restartSignaled)(s) }, fails(Crashes)},
		"Nomad stops it":                 {told(killing, -50, 0), passes},
		"it panics as Nomad stops it":    {told(killing, -50, 2), fails(Crashes)},
		"Nomad stops it as it starts":    {told(killing, 19.8, 2), excused(KilledAtStart)},
		"its predecessor has the port":   {succeeds(20), excused(PortInUse)},
		"its predecessor has gone":       {succeeds(16), fails(Crashes)},
		"it is found gone":               {restarted(Span{"n2", NomadDown, at(4), at(15)}), fails(Crashes)},
		"it is gone after a power cut":   {restarted(Span{"n2", PoweredOff, at(4), at(15)}), passes},
		"a frozen watcher is unhealthy":  {unhealthy("n2"), passes},
		"another watcher is unhealthy":   {unhealthy("n1"), fails(Crashes)},
		"a gate cannot start":            {func(s *scene) { s.events("n2", "a")(20, gateTask, driverFailure, "") }, fails(Crashes)},
		"the plugin is killed":           {func(s *scene) { s.mark("n2", PluginKilled, 5); s.round.NewPlugins = []string{"n2"} }, passes},
		"another plugin is replaced":     {func(s *scene) { s.mark("n1", PluginKilled, 5); s.round.NewPlugins = []string{"n2"} }, fails(Crashes)},
		"the plugin fails, after a kill": {func(s *scene) { s.mark("n2", PluginKilled, 5); s.round.FailedPlugins = []string{"n2"} }, fails(Crashes)},
	}.run(t)
}

func TestOnlyAFailedTrialRejectsACopy(t *testing.T) {
	rejected := func(second float64, faults ...Span) func(*scene) {
		return func(s *scene) {
			s.Spans = append(s.Spans, faults...)
			s.events("n2", "a")(10, runTask, started, "")
			s.events("n2", "a")(second, runTask, terminated, "Exit Code: 1")
		}
	}
	unseen := func(bad string) func(*scene) {
		return func(s *scene) {
			rejected(10.02, blow(Everyone, BadDeployed, 5))(s)
			for _, id := range []string{"a", "b"} {
				s.round.Ended = append(s.round.Ended, Allocation{ID: id, Job: SteeredJobs[0], Host: "n2", Bad: id == bad})
			}
		}
	}
	deployed, killed := blow(Everyone, Deployed, 5), blow("n1", ProgramKilled, 15)
	cases{
		"a bad one, too brief to see":  {unseen("a"), passes},
		"a good one as brief":          {unseen("b"), fails(Crashes)},
		"a brief one of a good update": {rejected(10.02, deployed), fails(Crashes)},
		"a bad version":                {rejected(20, blow(Everyone, BadDeployed, 5), during("n2", BadVersion)), passes},
		"a good copy beside it":        {rejected(20, blow(Everyone, BadDeployed, 5)), fails(Crashes)},
		"a good version":               {rejected(20, deployed), fails(Crashes)},
		"one that was struck":          {rejected(20, deployed, killed), passes},
		"struck long ago":              {rejected(90, deployed, killed), fails(Crashes)},
		"the other job struck":         {rejected(20, deployed, blow("n1", ProgramKilled.Of(SecondJob), 15)), fails(Crashes)},
		"a copy of the old one":        {rejected(20, blow(Everyone, Deployed, 12), killed), fails(Crashes)},
		"a copy that is serving":       {func(s *scene) { s.failOver("n1", "n2", 11); rejected(20, deployed, killed)(s) }, fails(Crashes)},
	}.run(t, steering)
}

func TestARepairNeedsAFaultOnItsHost(t *testing.T) {
	repaired := func(cause Allowance, fault Span) func(*scene) {
		return func(s *scene) {
			s.Spans, s.Repairs = append(s.Spans, fault), []Repair{{Cause: cause, Host: "n2", At: at(100)}}
		}
	}
	cases{
		"a stray":               {repaired(Stray, blow("n2", NomadDown, 99)), excused(Stray)},
		"a hung agent":          {repaired(HungAgent, blow("n2", ConsulDown, 90)), excused(HungAgent)},
		"a failed agent":        {repaired(FailedAgent, blow("n2", PluginKilled, 90)), excused(FailedAgent)},
		"a fault elsewhere":     {repaired(FailedAgent, blow("n1", PluginKilled, 90)), fails(Crashes)},
		"a fault of long since": {repaired(FailedAgent, blow("n2", PluginKilled, 30)), fails(Crashes)},
	}.run(t)
}
