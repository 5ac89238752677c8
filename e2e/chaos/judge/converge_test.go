package judge

import "testing"

// late has the faults stop at second 10, and adds a look for each second from 25 until the last.
// The pause shows until its own last second.
func late(last int, pause Pause, pausedUntil int, found ...Disagreement) func(*scene) {
	return func(s *scene) {
		w := Wait{From: at(10)}
		for second := 25; second <= last; second++ {
			look := Look{At: at(float64(10 + second)), Disagreements: found}
			if second <= pausedUntil {
				look.Pauses = []Pause{pause}
			}
			w.Looks = append(w.Looks, look)
		}
		s.round.Waits = append(s.round.Waits, w)
	}
}

func on(host, job string, kind Kind) Disagreement {
	return Disagreement{Kind: kind, Host: host, Job: job}
}

func TestAPauseExcusesOnlyWhatItExplains(t *testing.T) {
	evaluation := func(job string) Pause { return Pause{Cause: WithheldEvaluation, Job: job, Due: at(5)} }
	web, watcher := evaluation(ServiceJob), evaluation(WatcherJob)
	read := Pause{Cause: DelayedRead, Host: "n1", Job: ServiceJob}
	leaderless := Pause{Cause: UnknownLeader, Host: "n2"}
	revived := Pause{Cause: Revived, Host: "n1", Job: GuardedJob}
	unplaced, shut := on("n1", ServiceJob, Unplaced), on("n1", ServiceJob, PortShut)
	noWatcher := on("n1", WatcherJob, Unplaced)

	cases{
		"in time":                        {late(45, Pause{}, 0, unplaced), passes},
		"late with no pause":             {late(46, Pause{}, 0, unplaced), fails(Diverges)},
		"the evaluation's own job":       {late(60, web, 60, unplaced, shut, on("n2", ServiceJob, Misplaced), on("n2", ServiceJob, PortOpen)), excused(WithheldEvaluation)},
		"a wrong key":                    {late(60, web, 60, on("n1", "", KeyWrong)), fails(Diverges)},
		"a wrong key beside its own job": {late(60, web, 60, unplaced, on("n1", "", KeyWrong)), fails(Diverges)},
		"a missing key":                  {late(60, web, 60, unplaced, on("n1", "", KeyMissing)), fails(Diverges)},
		"a wrong attribute":              {late(60, web, 60, on("n1", "", WrongNode)), fails(Diverges)},
		"another job":                    {late(60, web, 60, on("n1", SystemJob, Unplaced)), fails(Diverges)},
		"a placed job that is silent":    {late(60, web, 60, shut), fails(Diverges)},
		"a gate that is open":            {late(60, evaluation(StandbyJob), 60, on("n2", StandbyJob, WrongTask)), fails(Diverges)},
		"a host that is unready":         {late(60, evaluation(RunJob), 60, on("n2", "", Unready)), fails(Diverges)},
		"unready for lack of a copy":     {late(60, evaluation(RunJob), 60, on("n2", RunJob, Unplaced), on("n2", "", Unready)), excused(WithheldEvaluation)},
		"a queued evaluation":            {late(46, Pause{Cause: WithheldEvaluation, Job: ServiceJob, Due: at(50)}, 46, unplaced), fails(Diverges)},

		"no key for lack of a watcher":      {late(60, watcher, 60, noWatcher, on("n1", "", NoWatcher), on("n1", "", KeyMissing)), excused(WithheldEvaluation)},
		"a wrong key for lack of a watcher": {late(60, watcher, 60, noWatcher, on("n1", "", KeyWrong)), fails(Diverges)},
		"another host's watcher":            {late(60, watcher, 60, noWatcher, on("n2", "", NoWatcher)), fails(Diverges)},

		"the allocation that waits for a read": {late(60, read, 60, unplaced, shut), excused(DelayedRead)},
		"its job on another host":              {late(60, read, 60, on("n2", ServiceJob, Unplaced)), fails(Diverges)},

		"a stop on the leaderless host": {late(60, leaderless, 60, on("n2", "", WatcherCutOff), on("n2", ServiceJob, Misplaced), unplaced, shut), excused(UnknownLeader)},
		"a stop on another host":        {late(60, leaderless, 60, on("n3", ServiceJob, Misplaced)), fails(Diverges)},
		"run on the leaderless host":    {late(60, leaderless, 60, on("n2", RunJob, PortOpen)), fails(Diverges)},

		"the node of a revived allocation": {late(46, revived, 46, on("n1", GuardedJob, Misplaced), unplaced), excused(Revived)},
		"another node":                     {late(46, revived, 46, on("n2", ServiceJob, Unplaced)), fails(Diverges)},

		"up to the ceiling":          {late(105, web, 105, unplaced), excused(WithheldEvaluation)},
		"past the ceiling":           {late(106, web, 106, unplaced), fails(Diverges)},
		"just after the pause":       {late(60, web, 40, unplaced), excused(WithheldEvaluation)},
		"long after the pause ended": {late(61, web, 40, unplaced), fails(Diverges)},
	}.run(t, func(s *scene) { s.span("n3", NomadFrozen, 1, 10) })

	cases{
		"an evaluation with no server lost": {late(60, web, 60, unplaced), fails(Diverges)},
		"revived with no report held up": {func(s *scene) {
			s.span("n3", NomadDown, 1, 10)
			late(46, revived, 46, unplaced)(s)
		}, fails(Diverges)},
		"no leader while the fault lasts": {func(s *scene) {
			s.span("n3", NomadDown, 1, 100)
			late(60, leaderless, 60, on("n2", ServiceJob, Misplaced))(s)
			s.round.Waits[0].Despite = true
		}, fails(Diverges)},
	}.run(t)
}
