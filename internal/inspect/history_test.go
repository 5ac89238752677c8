package inspect

import (
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// left makes a node tell that the VIP has gone from it.
func left(c *Snapshot, i int, at time.Time, cause vip.Cause) {
	stand(c, i, func(s *vip.Standing) {
		s.Left, s.Departures = at, append(s.Departures, vip.Departure{At: at, Cause: cause})
	})
	declare(&c.Nodes[i], webSpec)
}

func TestHistory(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Snapshot)
		want   string
	}{
		"no move": {func(*Snapshot) {}, ""},
		"three hosts' moves as one list": {func(c *Snapshot) {
			left(c, 0, ago(300), vip.CauseCrash)
			arrived(c, 1, ago(300).Add(25*time.Millisecond))
			left(c, 1, ago(200), vip.CauseKeepalivedGone)
			arrived(c, 2, ago(140))
			moved(c, 2, 0, ago(10), vip.CauseRequest)
		}, "n1 n2 crash 25ms; n2 n3 keepalived_gone 1m0s; n3 n1 request 0s"},
		"a preemption, in which both have it for a moment": {func(c *Snapshot) {
			arrived(c, 1, ago(60))
			left(c, 0, ago(60).Add(2*time.Millisecond), vip.CauseUnknown)
		}, "n1 n2 unknown 0s"},
		"back to the same host": {func(c *Snapshot) {
			left(c, 0, ago(60), vip.CauseCrash)
			arrived(c, 0, ago(57))
		}, "n1 n1 crash 3s"},
		"to no host": {func(c *Snapshot) { left(c, 0, ago(60), vip.CauseFault) }, "n1 - fault -"},
		"from a host that is down": {func(c *Snapshot) {
			c.Nodes[0].Ready = false
			arrived(c, 1, ago(60))
		}, "n1 n2 node_down -"},
		"by way of a host that has rebooted": {func(c *Snapshot) {
			left(c, 0, ago(600), vip.CauseDrain)
			arrived(c, 0, ago(100))
			stand(c, 1, func(s *vip.Standing) { s.Recorded = ago(50) })
		}, "n1 - drain -; - n1 unknown -"},
		"for a second on one that has": {func(c *Snapshot) {
			left(c, 0, ago(600), vip.CauseUpdate)
			arrived(c, 2, ago(599))
			stand(c, 1, func(s *vip.Standing) { s.Recorded = ago(50) })
		}, "n1 - update -; - n3 unknown -"},
		"from a host whose report is late": {func(c *Snapshot) { arrived(c, 1, justNow) }, "- n2 unknown -"},
		"a split brain that the old holder wins": {func(c *Snapshot) {
			arrived(c, 1, ago(100))
			left(c, 1, ago(50), vip.CauseUnknown)
		}, "- n2 split_brain -; n2 n1 unknown -"},
		"one that it loses": {func(c *Snapshot) {
			arrived(c, 1, ago(100))
			left(c, 0, ago(50), vip.CauseLease)
		}, "- n2 split_brain -; n1 n2 lease -"},
	} {
		cluster := candidates(3)
		c.change(&cluster)
		history, err := cluster.History("web")
		var rows []string
		for _, line := range strings.Split(strings.TrimSpace(history.Text()), "\n")[1:] {
			rows = append(rows, strings.Join(strings.Fields(line)[2:], " "))
		}
		if got := strings.Join(rows, "; "); got != c.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

func TestHistoryAsJSON(t *testing.T) {
	cluster := candidates(2)
	left(&cluster, 0, ago(60), vip.CauseDrain)
	arrived(&cluster, 1, ago(60).Add(25*time.Millisecond))
	history, _ := cluster.History("")
	const want = `[{"vip":"web","at":"2026-01-02T02:59:00.025Z","from":"n1","to":"n2","cause":"drain","no_holder_ms":25}]` + "\n"
	if got := page.JSON(history, ""); got != want {
		t.Errorf("got %s", got)
	}
	if _, err := cluster.History("db"); err == nil || !strings.Contains(err.Error(), "the declared names are web") {
		t.Errorf("an unknown name: got %v", err)
	}
}

func TestStatusShowsPinsPausesAndVIPsThatHaveGathered(t *testing.T) {
	const gathered = "n1 holds both db and web, which keepalived.conf spreads over hosts: run `nomad-vip move db n2`"
	for name, c := range map[string]struct {
		change       func(dbOnN1, dbOnN2 *vip.Standing)
		column, note string
	}{
		"gathered":         {func(_, _ *vip.Standing) {}, "on", gathered},
		"meant to be":      {func(n1, _ *vip.Standing) { n1.Priority = 200 }, "on", ""},
		"equal priorities": {func(n1, n2 *vip.Standing) { n1.Priority = n2.Priority }, "on", ""},
		"no host to go to": {func(_, n2 *vip.Standing) { n2.Keepalived = vip.KeepalivedStopped }, "on", ""},
		"not steered":      {func(n1, n2 *vip.Standing) { n1.Steering, n2.Steering = vip.SteeringOff, vip.SteeringOff }, "off", ""},
		"pinned":           {func(n1, _ *vip.Standing) { n1.Steering = vip.SteeringChosen }, "pinned to n1", ""},
		"paused":           {func(_, n2 *vip.Standing) { n2.Paused = true }, "paused", "VIP db: steering is paused, so no crash, update or drain moves it until `nomad-vip resume db`"},
	} {
		cluster := candidates(2)
		declare(&cluster.Nodes[0], webSpec+"*", "db=192.0.2.101*")
		declare(&cluster.Nodes[1], webSpec, "db=192.0.2.101")
		db := []vip.Standing{{Keepalived: vip.KeepalivedRunning, Steering: vip.SteeringFit, Priority: 100}, {Keepalived: vip.KeepalivedRunning, Steering: vip.SteeringFit, Priority: 102}}
		c.change(&db[0], &db[1])
		for i, n := range cluster.Nodes {
			report := n.Report.VIPs["db"]
			report.Standing = db[i]
			n.Report.VIPs["db"] = report
		}
		s := cluster.Status()
		notes := strings.Join(where(s.Notes, func(note string) bool { return !strings.Contains(note, "Consul") }), "\n")
		if column := s.VIPs[0].steeringText(); column != c.column || notes != c.note {
			t.Errorf("%s: got %q and %q", name, column, notes)
		}
	}
}
