package judge

import "testing"

func TestEachAllowanceHasACeilingThatGrowsWithTheRun(t *testing.T) {
	for allowance, faults := range faultsPerUse {
		var tally Tally
		twice := Verdict{Excuses: []Excuse{{Allowance: allowance}, {Allowance: allowance}}}
		for _, round := range []Round{{Faults: 1}, {Faults: 1}, {Faults: faults}} {
			if over := tally.Add(round, twice); over != nil {
				t.Errorf("under the ceiling: %v", over)
			}
		}
		if over := tally.Add(Round{Faults: 1}, twice); len(over) != 1 || over[0].Invariant != OverCeiling {
			t.Errorf("%s: one round too many gave %v", allowance, over)
		}
		if over := tally.Add(Round{Faults: 1}, Verdict{}); over != nil {
			t.Errorf("a round that needed no excuse: %v", over)
		}
	}
}
