package judge

import "time"

// Repair is something that the run did as an operator or a service manager would.
type Repair struct {
	// Cause is Stray, HungAgent or FailedAgent.
	Cause  Allowance
	Host   string
	At     time.Time
	Detail string
}

// repairCauses has the faults of the same host that can call for each repair.
var repairCauses = map[Allowance][]State{
	Stray:       {NomadDown},
	HungAgent:   {NomadDown, ConsulDown},
	FailedAgent: {PluginKilled},
}

func (t *trial) repairs() {
	for _, r := range t.Repairs {
		switch {
		case !t.inRound(r.At):
		case t.when(r.Host, repairCauses[r.Cause]...).touches(before(r.At, longestDelay)):
			t.excuse(r.Cause, "at %s on %s: %s", Clock(r.At), r.Host, r.Detail)
		default:
			t.fail(Crashes, "at %s on %s, with no fault to account for it, %s: %s", Clock(r.At), r.Host, r.Cause, r.Detail)
		}
	}
}
