package judge

import "testing"

// moved has the VIP go from n1 to n2 at second 20, after faults.
func moved(faults ...Span) func(*scene) {
	return func(s *scene) {
		s.Spans = append(s.Spans, faults...)
		s.move("n1", "n2", 20)
	}
}

func TestTheVIPMovesOnlyForACause(t *testing.T) {
	split := func(partitioned string) func(*scene) {
		return func(s *scene) {
			s.span(partitioned, Partitioned, 10, 19.5)
			s.span("n2", HasAddress, 13, 20)
		}
	}
	tie := func(until float64) func(*scene) {
		return func(s *scene) {
			s.failOver("n1", "n2", 20)
			s.span("n3", HasAddress, 20.06, until)
		}
	}
	cases{
		"none":                          {moved(), fails(MovesVIP)},
		"a fault on the holder":         {moved(blow("n1", KeepalivedStopped, 19.9)), passes},
		"one that is long over":         {moved(Span{"n1", InFault, at(10), at(15)}), fails(MovesVIP)},
		"one on another host":           {moved(during("n3", KeepalivedStopped)), fails(MovesVIP)},
		"a crash, with steering off":    {moved(blow("n1", ProgramKilled, 19.9)), fails(MovesVIP)},
		"a request, with steering off":  {moved(blow("n2", MoveRequested, 19)), fails(MovesVIP)},
		"a split that heals":            {split("n2"), passes},
		"a split with no cause":         {split("n3"), fails(MovesVIP)},
		"two backups at once":           {tie(21), excused(TiedElection)},
		"two backups that stay at odds": {tie(23), fails(MovesVIP)},
	}.run(t)
}

func TestSteeringHandsOverOnlyToABetterHost(t *testing.T) {
	crash := blow("n1", ProgramKilled, 19.9)
	// The VIP goes round the hosts, each 5 s after the last.
	round := func(moves int, faults ...Span) func(*scene) {
		return func(s *scene) {
			s.Spans = append(s.Spans, faults...)
			for i := range moves {
				s.move(s.Hosts[i%3], s.Hosts[(i+1)%3], float64(10+5*i))
			}
		}
	}
	drained := func(pause float64) func(*scene) {
		return func(s *scene) {
			for _, host := range s.Hosts {
				s.Spans = append(s.Spans, during(host, Ineligible))
				s.end(host, HasRun, 10)
			}
			s.move("n1", "n2", 20)
			s.move("n2", "n3", 20.05+pause)
		}
	}
	everywhere := []Span{during("n1", ProgramBroken), during("n2", ProgramBroken), during("n3", ProgramBroken)}
	cases{
		"a crash":                          {moved(crash), passes},
		"a crash on another host":          {moved(blow("n3", RunKilled, 19.9)), fails(MovesVIP)},
		"a crash long before":              {moved(blow("n1", ProgramKilled, 10)), fails(MovesVIP)},
		"a crash behind a frozen plugin":   {moved(blow("n1", ProgramKilled, 10), Span{"n1", PluginFrozen, at(9), at(19.9)}), passes},
		"and another host's frozen plugin": {moved(blow("n1", ProgramKilled, 10), Span{"n3", PluginFrozen, at(9), at(19.9)}), fails(MovesVIP)},
		"a killed plugin":                  {moved(blow("n1", PluginKilled, 19)), fails(MovesVIP)},
		"a killed watcher":                 {moved(blow("n1", WatcherKilled, 19)), fails(MovesVIP)},
		"a crash with no peer free":        {moved(crash, during("n2", InFault), during("n3", PoweredOff)), fails(MovesVIP)},
		"nor one that could report that":   {moved(crash, Span{"n2", InFault, at(12), at(30)}, Span{"n2", NomadDown, at(10), at(30)}, during("n3", PoweredOff)), passes},
		"one that has had time to":         {moved(crash, Span{"n2", InFault, at(5), at(30)}, Span{"n2", NomadDown, at(10), at(30)}, during("n3", PoweredOff)), fails(MovesVIP)},
		"a crash with no peer's copy":      {func(s *scene) { s.end("n2", HasRun, 5); s.end("n3", HasRun, 5); moved(crash)(s) }, fails(MovesVIP)},

		"an ineligible holder":  {moved(during("n1", Ineligible)), passes},
		"every host ineligible": {moved(during("n1", Ineligible), during("n2", Ineligible), during("n3", Ineligible)), fails(MovesVIP)},

		"a request":                  {moved(blow("n2", MoveRequested, 19)), passes},
		"one for the holder":         {moved(blow("n1", MoveRequested, 19)), fails(MovesVIP)},
		"one that has lapsed":        {moved(blow("n2", MoveRequested, -20)), fails(MovesVIP)},
		"one by way of a third host": {round(2, blow("n3", MoveRequested, 9)), passes},
		"one with a move too many": {func(s *scene) {
			s.mark("n3", MoveRequested, 9)
			s.move("n1", "n2", 10)
			s.move("n2", "n1", 15)
			s.move("n1", "n3", 20)
		}, fails(MovesVIP)},

		"two tries of each broken host":       {round(5, everywhere...), passes},
		"a third try, after a pause":          {round(6, everywhere...), passes},
		"a fourth with none":                  {func(s *scene) { round(6, everywhere...)(s); s.move("n1", "n2", 37) }, fails(MovesVIP)},
		"a third while the second job serves": {round(6, append(everywhere, during("n3", HasRun.Of(SecondJob)))...), fails(MovesVIP)},

		"a second job that only a peer has": {moved(during("n2", HasRun.Of(SecondJob))), passes},
		"one that is stopped everywhere":    {moved(Span{"n1", HasRun.Of(SecondJob), at(0), at(15)}, Span{"n2", HasRun.Of(SecondJob), at(0), at(15)}), fails(MovesVIP)},
		"two crashes in a row":              {moved(blow("n1", ProgramKilled, 11), blow("n1", ProgramKilled, 13)), passes},

		"a drained holder's tries": {drained(5), passes},
		"one that comes too soon":  {drained(2), fails(MovesVIP)},

		"one crash on trial": {moved(blow(Everyone, Deployed, -5), blow("n1", ProgramKilled, 11)), passes},
		"one after the trial": {func(s *scene) {
			s.end("n1", HasRun, -40)
			moved(blow(Everyone, Deployed, -41), Span{"n1", HasRun, at(-39), at(lasting)}, blow("n1", ProgramKilled, 11))(s)
		}, fails(MovesVIP)},

		"a new version":                 {round(2, blow(Everyone, Deployed, 5)), passes},
		"one with three moves":          {round(3, blow(Everyone, Deployed, 5)), fails(MovesVIP)},
		"one of an earlier round":       {moved(blow(Everyone, Deployed, -5)), fails(MovesVIP)},
		"the return from a bad version": {moved(during("n1", BadVersion)), passes},
	}.run(t, steering)
}

func TestOnlyTheTargetOfAMoveMayBeChosen(t *testing.T) {
	s := newScene()
	s.mark("n2", MoveRequested, 9)
	s.move("n1", "n2", 10)
	if !s.MayBeChosen("n2", at(200)) || s.MayBeChosen("n1", at(9)) {
		t.Error("the target, and only the target, is chosen while it keeps the VIP")
	}
	s.failOver("n2", "n1", 100)
	s.failOver("n1", "n2", 150)
	if s.MayBeChosen("n2", at(200)) {
		t.Error("a host that has lost the VIP since the move is still chosen")
	}
}
