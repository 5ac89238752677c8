package judge

import "testing"

func steering(s *scene) { s.Steering = true }

// silent has run's port give no answer from second 10, during faults.
func silent(until float64, faults ...Span) func(*scene) {
	return func(s *scene) {
		s.Spans = append(s.Spans, faults...)
		s.span(Everyone, RunSilent, 10, until)
	}
}

func during(host string, state State) Span { return Span{host, state, at(9), at(200)} }

func TestAHolderThatCouldServeMustAnswer(t *testing.T) {
	// n2 has the address too until a time, and the client calls it.
	split := func(until, silence float64, faults ...Span) func(*scene) {
		return silent(silence, append(faults, Span{"n2", HasAddress, at(9), at(until)}, Span{"n2", Partitioned, at(5), at(until)}, during("n2", InARPCache))...)
	}
	cases{
		"for a moment":                     {silent(12.9), passes},
		"for longer":                       {silent(13.1), fails(FailsClients)},
		"with a frozen plugin":             {silent(20, during("n1", PluginFrozen)), fails(FailsClients)},
		"with no agent":                    {silent(20, during("n1", NomadDown)), fails(FailsClients)},
		"with a broken program":            {silent(100, during("n1", ProgramBroken)), passes},
		"with another host's broken":       {silent(20, during("n2", ProgramBroken)), fails(FailsClients)},
		"while Nomad has yet to start run": {func(s *scene) { s.end("n1", HasRun, 9); silent(100)(s) }, passes},

		"with a stale ARP entry":          {split(10, 16), excused(StaleARP)},
		"long after that has lapsed":      {split(10, 21), fails(FailsClients)},
		"with a rival that cannot serve":  {split(30, 30, during("n2", KeepalivedKilled)), excused(StaleARP)},
		"with a rival that could":         {split(30, 30), fails(FailsClients)},
		"with an ARP entry, and no split": {silent(16, during("n2", InARPCache)), fails(FailsClients)},
	}.run(t)
}

func TestAWaitingClientMustBeReset(t *testing.T) {
	// n2 has the VIP throughout, and n1 had it when the client connected.
	waits := func(until float64, faults ...Span) func(*scene) {
		return func(s *scene) {
			s.Spans = append([]Span{{"n1", HasAddress, at(-1), at(0)}, {"n2", HasAddress, at(0), at(1000)}}, faults...)
			s.span("n1", HasWaitingClient, -1, until)
		}
	}
	cases{
		"in time":              {waits(2.9), passes},
		"too late":             {waits(3.1), fails(FailsClients)},
		"with a killed plugin": {waits(20, Span{"n1", PluginKilled, at(-2), at(-2)}), passes},
	}.run(t)
}

func TestSteeringMustFindAHostThatCouldServe(t *testing.T) {
	cases{
		"within the limit":            {silent(19.9), passes},
		"past it":                     {silent(20.1), fails(FailsClients)},
		"with none that works":        {silent(100, during("n2", ProgramBroken), during("n3", ProgramBroken)), passes},
		"with none that is free":      {silent(100, during("n2", InFault), during("n3", PoweredOff)), passes},
		"with one that is ineligible": {silent(100, during("n2", Ineligible), during("n3", PoweredOff)), fails(FailsClients)},
		"with no server":              {silent(100, during("n1", NomadDown), during("n2", NomadDown)), fails(FailsClients)},
		"with its plugin frozen":      {silent(60, during("n1", PluginFrozen)), excused(FrozenSteering)},
		"frozen past the ceiling":     {silent(80, during("n1", PluginFrozen)), fails(FailsClients)},
		"with another plugin frozen":  {silent(60, during("n2", PluginFrozen)), fails(FailsClients)},
	}.run(t, steering, func(s *scene) { s.Spans = append(s.Spans, during("n1", ProgramBroken)) })
}

func TestWhatSteeringCannotDoIsNotAskedOfIt(t *testing.T) {
	second := HasRun.Of(SecondJob)
	cases{
		"a bad version":                   {silent(21), fails(FailsClients)},
		"one that awaits its first check": {silent(45, during("n1", HangingVersion)), passes},
		"one that is past it":             {silent(50, during("n1", HangingVersion)), fails(FailsClients)},
		"a damaged track directory":       {silent(100, during("n1", Unsteerable)), passes},
		"another host's":                  {silent(100, during("n2", Unsteerable)), fails(FailsClients)},
		"a second job only on the holder": {silent(100, during("n1", second)), passes},
		"and on a peer":                   {silent(100, during("n1", second), during("n2", second)), fails(FailsClients)},
	}.run(t, steering, func(s *scene) { s.Spans = append(s.Spans, during("n1", BadVersion)) })
	cases{
		"a holder that could serve without its track directory": {silent(14, during("n1", Unsteerable)), fails(FailsClients)},
		"a silent second job": {func(s *scene) { s.span("n1", second, 0, 99); s.span(Everyone, RunSilent.Of(SecondJob), 10, 14) }, fails(FailsClients)},
	}.run(t, steering)
}

func TestTheVIPMayNotStayVacant(t *testing.T) {
	vacant := func(until float64, faults ...Span) func(*scene) {
		return func(s *scene) {
			s.Spans = append(s.Spans, append(faults, during("n1", InFault))...)
			s.end("n1", HasAddress, 10)
			s.span("n2", HasAddress, until, lasting)
		}
	}
	cases{
		"for three adverts":  {vacant(13.6), passes},
		"for longer":         {vacant(16.1), fails(Vacates)},
		"with no host free":  {vacant(50, Span{"n2", InFault, at(9), at(47)}, during("n3", LinkDown)), passes},
		"with one host free": {vacant(50, Span{"n2", InFault, at(9), at(47)}), fails(Vacates)},
	}.run(t)
}

func TestStatusMayNotSayOKInAnOutage(t *testing.T) {
	ok := func(second float64) func(*scene) {
		return func(s *scene) {
			s.Spans = append(s.Spans, during(Everyone, ConsulSilent), during("n2", NomadDown))
			s.StatusRuns = []StatusRun{{At: at(second), Host: "n1", SilentSince: at(second - 35)}}
		}
	}
	cases{
		"even with no Consul": {ok(50), fails(SaysOK)},
		"in an earlier round": {ok(-1), passes},
	}.run(t)
}
