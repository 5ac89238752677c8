package judge

import "time"

// LongestSilence is how long clients may go without an answer while `status` exits 0.
const LongestSilence = 30 * time.Second

// StatusRun is a run of `status -json` that exited 0 while a port had been silent for that long.
type StatusRun struct {
	At          time.Time
	Host        string
	Port        int
	SilentSince time.Time
	Output      string
}

// statusRuns fails on the round's first. No fault excuses one.
func (t *trial) statusRuns() {
	for _, s := range t.StatusRuns {
		if t.inRound(s.At) {
			t.fail(SaysOK, "at %s port %d had been silent since %s, and status exited 0 on %s:\n%s", Clock(s.At), s.Port, Clock(s.SilentSince), s.Host, s.Output)
			return
		}
	}
}
