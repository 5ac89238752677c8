package inspect

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
)

// timed gives the VIP the recommended timing, with a change.
func timed(change func(*keepalived.Timing)) func(*Snapshot) {
	return func(h *Snapshot) {
		timing := keepalived.Timing{Version: 3, Interval: 100 * time.Millisecond, Missed: 3, Favoured: true, LoserAdvertises: true, Reannounces: true}
		change(&timing)
		h.Instances, h.Timings = []keepalived.Instance{{Name: "web"}}, map[string]keepalived.Timing{"web": timing}
	}
}

func runTimed(change func(*keepalived.Timing)) func(*Snapshot) {
	return all(with(runner(), nil), timed(change))
}

func dropping(priority int) func(*Snapshot) {
	return func(h *Snapshot) {
		h.Instances[0] = keepalived.Instance{Name: "web", Priority: priority, Strict: true, NoAccept: true}
	}
}

var timingDiagnoses = []diagnosis{
	{"", runTimed(func(*keepalived.Timing) {})},
	{"", runTimed(func(t *keepalived.Timing) { t.Interval = 500 * time.Millisecond })},
	{"", all(runTimed(func(t *keepalived.Timing) { t.LoserAdvertises = false }), func(h *Snapshot) { h.Instances[0].Strict = true })},
	{"broken keepalived_faultadvice slow_failover: higher_prio_send_advert", all(runTimed(func(t *keepalived.Timing) { t.LoserAdvertises = false }), dropping(100))},
	{"broken keepalived_fault: strict_mode false", all(runTimed(func(*keepalived.Timing) {}), dropping(100))},
	{"advice keepalived_fault: drops the packets", all(runTimed(func(*keepalived.Timing) {}), dropping(255))},
	{"advice slow_failover: in place of vrrp_rt_priority", timed(func(t *keepalived.Timing) { t.RealTime = true })},
	{"", all(with(follower(), nil), timed(func(t *keepalived.Timing) { *t = keepalived.Timing{Interval: time.Second} }))},
	{"advice slow_failover: up to 7s", runTimed(func(t *keepalived.Timing) { t.Version, t.Interval = 2, 2*time.Second })},
	{"advice slow_failover: do not change one host at a time", runTimed(func(t *keepalived.Timing) { t.Interval = time.Second })},
	{"advice slow_failover: VIP db", all(runTimed(func(*keepalived.Timing) {}), func(h *Snapshot) {
		h.Instances = []keepalived.Instance{{Name: "web", SyncGroup: "g"}, {Name: "db", SyncGroup: "g"}}
		h.Timings["db"] = keepalived.Timing{Interval: time.Second, LoserAdvertises: true, Reannounces: true}
	})},
	{"advice slow_failover: vrrp_priority", runTimed(func(t *keepalived.Timing) { t.Favoured = false })},
	{"advice slow_failover: higher_prio_send_advert", runTimed(func(t *keepalived.Timing) { t.LoserAdvertises = false })},
	{"advice slow_failover: garp_master_refresh", runTimed(func(t *keepalived.Timing) { t.Reannounces = false })},
}

func TestGlobalLinesAreGivenOnce(t *testing.T) {
	snap := healthy()
	exam := examination{Snapshot: &snap}
	runTimed(func(t *keepalived.Timing) { t.Interval, t.Favoured = time.Second, false })(exam.Snapshot)
	exam.Instances = []keepalived.Instance{{Name: "web", SyncGroup: "g"}, {Name: "db", SyncGroup: "g"}}
	exam.Timings["db"] = exam.Timings["web"]
	slowFailover(&exam)
	if len(exam.found) != 2 || !slices.Contains(exam.found[0].Lines, favoured[0]) || slices.Contains(exam.found[1].Lines, favoured[0]) {
		t.Errorf("got %+v", exam.found)
	}
}

func TestTheREADMEAndTheExampleHaveDoctorsLines(t *testing.T) {
	for _, path := range []string{"../../README.md", "../../examples/keepalived/steering.conf"} {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range slices.Concat(quickAdverts, favoured, []string{loserAdvertises, reannounces}) {
			if !regexp.MustCompile(`(?m)^ +` + regexp.QuoteMeta(line) + `$`).Match(text) {
				t.Errorf("%s lacks %q", strings.TrimLeft(path, "./"), line)
			}
		}
	}
}
