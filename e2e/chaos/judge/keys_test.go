package judge

import "testing"

// holderKey has the holder key go through these names, one a second.
func (s *scene) holderKey(second float64, names ...string) {
	for i := range names[1:] {
		now := second + float64(i)
		s.KeyChanges = append(s.KeyChanges, KeyChange{Period{at(now - 0.1), at(now)}, Keys{Holder: names[i]}, Keys{Holder: names[i+1]}})
	}
}

func TestAKeyMayNameOnlyAHolder(t *testing.T) {
	// n2 has the VIP from second 10 to 20.
	prepare := func(s *scene) {
		s.failOver("n1", "n2", 10)
		s.failOver("n2", "n3", 20)
	}
	written := func(second float64, host string, state State, from, to float64) func(*scene) {
		return func(s *scene) {
			s.Elections = []Election{{Host: "n3", At: at(-50)}}
			s.span(host, state, from, to)
			s.holderKey(second, "", "n2")
		}
	}
	cases{
		"within a call's deadline":              {func(s *scene) { s.holderKey(22, "", "n2") }, passes},
		"later":                                 {func(s *scene) { s.holderKey(24, "", "n2") }, fails(Lies)},
		"a claim":                               {func(s *scene) { s.KeyChanges = []KeyChange{{moment(at(30)), Keys{}, Keys{Claims: "n1 n3"}}} }, fails(Lies)},
		"after a freeze of its own watcher":     {written(40, "n2", WatcherFrozen, 19, 39), passes},
		"after a freeze of another's watcher":   {written(40, "n1", WatcherFrozen, 19, 39), fails(Lies)},
		"after a freeze of another's Consul":    {written(40, "n1", ConsulFrozen, 19, 39), fails(Lies)},
		"after a freeze of its own Nomad":       {written(40, "n2", NomadFrozen, 19, 39), fails(Lies)},
		"long after its own freeze":             {written(45, "n2", WatcherFrozen, 19, 39), fails(Lies)},
		"after a freeze longer than the limit":  {written(90, "n2", WatcherFrozen, 19, 89), fails(Lies)},
		"after a freeze of Consul's leader":     {written(40, "n3", ConsulFrozen, 19, 39), excused(HeldWrite)},
		"after one longer than the limit":       {written(90, "n3", ConsulFrozen, 19, 89), fails(Lies)},
		"as Consul comes back":                  {written(28, Everyone, ConsulSilent, 19, 27), excused(HeldWrite)},
		"as it comes back after a call is lost": {written(35, Everyone, ConsulSilent, 19, 34), fails(Lies)},
	}.run(t, prepare)
}

func TestTheHolderKeyMayNotBounce(t *testing.T) {
	split := func(s *scene) {
		s.span("n2", Partitioned, 10, 40)
		s.span("n2", HasAddress, 13, 40.5)
	}
	bounce := func(faulty string, names ...string) func(*scene) {
		return func(s *scene) {
			s.mark(faulty, WatcherKilled, 14)
			s.holderKey(14, names...)
		}
	}
	cases{
		"there and back":                    {bounce("n3", "n1", "n2", "n1"), passes},
		"twice, with a fault elsewhere":     {bounce("n3", "n1", "n2", "n1", "n2", "n1"), fails(Lies)},
		"twice, with a fault on a holder":   {bounce("n2", "n1", "n2", "n1", "n2", "n1"), passes},
		"thrice, with only that same fault": {bounce("n2", "n1", "n2", "n1", "n2", "n1", "n2", "n1"), fails(Lies)},
	}.run(t, split)
}
