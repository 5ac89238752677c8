package judge

import "testing"

func TestOnlyAMisplacedAllocationMayBeStopped(t *testing.T) {
	// The VIP is away from n1 from second 10 to 20.
	prepare := func(s *scene) {
		s.failOver("n1", "n3", 10)
		s.failOver("n3", "n1", 20)
	}
	stopped := func(job string, logged float64, faults ...Span) func(*scene) {
		return func(s *scene) {
			s.Spans, s.round.Ended = append(s.Spans, faults...), []Allocation{{ID: "a", Job: job, Host: "n1", Stopped: true}}
			if logged > 0 {
				s.Calls = []Call{{At: at(logged), Allocation: "a"}}
			}
		}
	}
	outlived := func(faults ...Span) func(*scene) {
		return func(s *scene) {
			event := s.events("n1", "a")
			event(-50, gateTask, terminated, "Exit Code: 0")
			event(11, "haproxy", restartSignaled, allTasks)
			stopped(StandbyJob, 18, faults...)(s)
		}
	}
	cases{
		"without the VIP":                  {stopped(ServiceJob, 18), passes},
		"with it":                          {stopped(ServiceJob, 30), fails(Harms)},
		"the backup job without it":        {stopped(BackupJob, 15), fails(Harms)},
		"a job that does not follow":       {stopped(BystanderJob, 18), fails(Harms)},
		"after its own agent thaws":        {stopped(ServiceJob, 30, Span{"n1", NomadFrozen, at(18), at(29)}), passes},
		"after another host thaws":         {stopped(ServiceJob, 30, Span{"n2", NomadFrozen, at(18), at(29)}), fails(Harms)},
		"unlogged":                         {stopped(ServiceJob, 0), fails(Harms)},
		"unlogged by a killed watcher":     {stopped(ServiceJob, 0, blow("n1", WatcherKilled, 18)), excused(UnloggedStop)},
		"by one that was killed later":     {stopped(ServiceJob, 0, blow("n1", WatcherKilled, 30)), fails(Harms)},
		"by a drain":                       {stopped(BystanderJob, 0, during("n1", Draining)), passes},
		"by another node's":                {stopped(BystanderJob, 0, during("n2", Draining)), fails(Harms)},
		"by a watcher during a drain":      {stopped(BystanderJob, 18, during("n1", Draining)), fails(Harms)},
		"during its job's update":          {stopped(RunJob, 18, blow(Everyone, Deployed, 5)), fails(Harms)},
		"past a restart, its agent killed": {outlived(blow("n1", NomadDown, 11.1)), excused(UnseenEnd)},
		"past a restart, its agent sound":  {outlived(), fails(Harms)},
	}.run(t, prepare)
}

func TestNomadReplacesAnAllocationOnlyAfterAFault(t *testing.T) {
	const lost = "alloc is lost since its node is down"
	replaced := func(description string, faults ...Span) func(*scene) {
		return func(s *scene) {
			s.Spans, s.round.Ended = append(s.Spans, faults...), []Allocation{{ID: "a", Job: WatcherJob, Host: "n2", Description: description}}
		}
	}
	cases{
		"no fault":                      {replaced(""), fails(Harms)},
		"lost with no fault":            {replaced(lost), fails(Harms)},
		"lost with its link":            {replaced(lost, Span{"n2", LinkDown, at(5), at(40)}), passes},
		"failed while its link is down": {replaced("", Span{"n2", LinkDown, at(5), at(40)}), fails(Harms)},
		"lost with another's server":    {replaced(lost, Span{"n3", PoweredOff, at(5), at(40)}), excused(LostServer)},
		"failed while another is off":   {replaced("", Span{"n3", PoweredOff, at(5), at(40)}), fails(Harms)},
		"lost long after a server was":  {replaced(lost, Span{"n3", PoweredOff, at(-90), at(-70)}), fails(Harms)},
		"crashed, and then lost": {func(s *scene) {
			exits(watcherTask, 2)(s)
			replaced(lost, Span{"n2", PoweredOff, at(30), at(60)})(s)
		}, fails(Crashes)},
	}.run(t)
}
