package collect

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering/control"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

// rig is a plugin with the VIP web. Its allocation "a" has a run, and "w" the watcher.
type rig struct {
	*testing.T
	*Collector
	published    latest.Value[control.Published]
	file         string
	run, watcher *share.Session
	stop         func()
}

func withRig(t *testing.T, scenario func(*rig)) {
	file := t.TempDir() + "/report.json"
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, file: file, stop: func() {}}
		r.run, r.watcher = &share.Session{Namespace: "default", Job: "app", Group: "g", Allocation: "a"}, &share.Session{Allocation: "w"}
		r.hold(false)
		r.restart()
		scenario(r)
		r.stop()
	})
}

func (r *rig) restart() {
	r.stop()
	r.Collector = New(&r.published, r.file, hclog.NewNullLogger())
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Collector.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

func (r *rig) hold(held bool, broken ...string) {
	p := control.Published{Reading: viptest.Reading(viptest.MustParse("web=::1"), map[bool]string{true: "web"}[held]), Broken: map[string]bool{}}
	for _, id := range broken {
		p.Broken[id] = true
	}
	r.published.Set(p)
}

func (r *rig) runSays(phase share.Phase) {
	r.Tell(r.run, share.Message{UnsteeredRun: &share.Run{Run: hostreport.Run{VIP: "web", Task: "t"}, Phase: phase}})
}

// watcherSays gives the reason of the allocation with this ID, which is of the same group as "a".
func (r *rig) watcherSays(id string, reason verdict.Reason) {
	a := hostreport.Allocation{ID: id, Namespace: "default", Job: "app", Group: "g", Version: new(uint64(3)), Reason: reason}
	r.Tell(r.watcher, share.Message{Watcher: &share.Watcher{Allocations: []hostreport.Allocation{a}}})
}

// report lets a second pass.
func (r *rig) report() *hostreport.Report {
	r.Helper()
	time.Sleep(time.Second)
	synctest.Wait()
	text, _ := r.Reports.Get()
	report, err := hostreport.Decode(*text)
	if err != nil {
		r.Fatal(err)
	}
	return report
}

// expect takes each allocation as its ID, its reason or "ended", and how many seconds ago it got that reason and last served.
func (r *rig) expect(want string) {
	r.Helper()
	age := func(at time.Time) string {
		return map[bool]string{true: "never", false: fmt.Sprintf("%.0f", time.Since(at).Seconds())}[at.IsZero()]
	}
	var got []string
	for _, a := range r.report().Allocations {
		got = append(got, fmt.Sprintf("%s %s %s %s", a.ID, map[bool]verdict.Reason{true: "ended", false: a.Reason}[a.Ended], age(a.Since), age(a.Served)))
	}
	if strings.Join(got, "; ") != want {
		r.Fatalf("got %q, want %q", got, want)
	}
}

func TestARunIsReportedWithNoWatcherAndNoSteering(t *testing.T) {
	withRig(t, func(r *rig) {
		r.runSays(share.Starting)
		r.expect("a starting 1 never")
		r.runSays(share.Ready)
		r.expect("a ready 1 never")
		r.hold(true) // its -promote has yet to succeed
		r.expect("a starting 1 never")
		r.runSays(share.Active)
		r.expect("a active 1 never")
		r.runSays("dancing")
		r.expect("a unreported 1 1")
		r.runSays(share.Failing)
		r.expect("a not_running 2 2")
		r.Tell(r.run, share.Message{})
		r.expect("a ended 3 3")
	})
}

func TestARunsOwnWordBeatsTheWatchersButForWhatOnlyThatKnows(t *testing.T) {
	for watchers, want := range map[verdict.Reason]verdict.Reason{
		"": verdict.Starting, verdict.Active: verdict.Starting, verdict.Running: verdict.Starting, verdict.NotRunning: verdict.Starting,
		verdict.CrashLoop: verdict.CrashLoop, verdict.AwaitingServers: verdict.AwaitingServers,
	} {
		withRig(t, func(r *rig) {
			r.runSays(share.Starting)
			r.watcherSays("a", watchers)
			if got := r.report(); !got.Watched || got.Allocations[0].Reason != want || *got.Allocations[0].Version != 3 || got.Allocations[0].Runs[0].Task != "t" {
				t.Errorf("when the watcher says %q, got %+v, want %s", watchers, got, want)
			}
		})
	}
}

func TestOnlyTheCopyThatCrashesIsInACrashLoop(t *testing.T) {
	withRig(t, func(r *rig) {
		r.runSays(share.Ready)
		r.watcherSays("b", verdict.Ready)
		r.hold(false, "b")
		r.expect("a ready 1 never; b crash_loop 1 never")
	})
}

func TestWhenAGroupLastServedOutlastsItsAllocationsTheWatcherAndThePlugin(t *testing.T) {
	withRig(t, func(r *rig) {
		r.watcherSays("a", verdict.InPlace)
		r.expect("a in_place 1 never")
		r.watcherSays("a", verdict.AwaitingServers)
		r.expect("a awaiting_servers 1 1")
		r.watcherSays("b", verdict.Starting)
		r.expect("a ended 2 2; b starting 1 never")
		r.Tell(r.watcher, share.Message{})
		r.expect("a ended 3 3")
		r.restart()
		r.expect("a ended 4 4")
		time.Sleep(keepEnded)
		r.watcherSays("c", verdict.InPlace)
		r.expect("c in_place 1 never")
	})
}

func TestOnlyAChangeMakesANewReport(t *testing.T) {
	withRig(t, func(r *rig) {
		r.hold(true)
		r.runSays(share.Active)
		first := r.report()
		r.runSays(share.Proven)
		r.hold(true)
		time.Sleep(time.Hour)
		if again := r.report(); again.Serial != first.Serial || !first.VIPs["web"].Held {
			t.Errorf("got %+v, and then %+v", first, again)
		}
		if r.hold(false); r.report().Serial <= first.Serial {
			t.Error("a change did not raise the serial")
		}
	})
}
