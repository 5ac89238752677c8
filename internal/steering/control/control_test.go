package control

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == WatchdogCommand {
		Watchdog(os.Args[2:])
		return
	}
	os.Exit(m.Run())
}

// rig is a plugin whose VIP web is held, and is tracked with the example's weight.
type rig struct {
	*testing.T
	*Controller
	dir      string
	readings latest.Value[vip.Reading]
	web      vip.State
	stop     func()
	reloads  atomic.Int32
}

func withRig(t *testing.T, scenario func(*rig)) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, dir: dir, stop: func() {}}
		r.web = vip.State{VIP: viptest.MustParse("web=::1")[0], Reason: vip.Held}
		r.web.Instance = &keepalived.Instance{TrackFiles: []keepalived.TrackFile{{Path: dir + "/track/web", Weight: 150}}}
		r.show()
		if err := os.Mkdir(dir+"/track", 0o755); err != nil {
			t.Fatal(err)
		}
		r.restart(dir + "/track")
		scenario(r)
		r.stop()
	})
}

func (r *rig) show() {
	r.readings.Set(vip.Reading{States: []vip.State{r.web}})
	synctest.Wait()
}

func (r *rig) restart(trackDir string) {
	r.stop()
	r.Controller = New(&r.readings, r.dir+"/standing.json", hclog.NewNullLogger())
	r.Config = Config{TrackDir: trackDir, Namespaces: []string{"default"}}
	r.DrainedFile = r.dir + "/drained"
	r.keepalived.read = func(string) (string, error) { return fmt.Sprint(r.reloads.Load()), nil }
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Controller.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

func (r *rig) say(s *share.Session, phase share.Phase) {
	r.Tell(s, share.Message{Run: &share.Run{Run: hostreport.Run{VIP: "web", Task: "t"}, Phase: phase}})
	synctest.Wait()
}

// job is the name of the runs that the rig's sessions have, unless they name a job.
const job = `["default" "" "" "t" "web"]`

var watcherSession = &share.Session{Namespace: "default", Job: "nomad-vip"}

// advise has a watcher tell of a peer with this copy, and lets any wait for reports pass.
func (r *rig) advise(peer hostreport.Copy, versions map[string]share.Version) {
	peers := []share.Peer{{ID: "n2", Eligible: true, Held: !r.web.Held(), Fitness: hostreport.Fitness{Value: 1, Copies: []hostreport.Copy{peer}}}}
	r.Tell(watcherSession, share.Message{Advice: map[string]share.Advice{"web": {Peers: peers}}, Watcher: &share.Watcher{Versions: versions}})
	r.wait(2 * time.Second)
}

// serveBesideAPeer returns the session of a run that is active, and whose job another host has ready.
func (r *rig) serveBesideAPeer() *share.Session {
	s := &share.Session{Namespace: "default", Allocation: "1"}
	r.say(s, share.Active)
	r.advise(hostreport.Copy{Job: job, State: hostreport.CopyReady}, map[string]share.Version{"1": {Index: 5}})
	return s
}

func (r *rig) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) standing() vip.Standing {
	published, _ := r.Published.Get()
	return published.Standings["web"]
}

func (r *rig) expect(value string, steering vip.SteeringState) {
	r.Helper()
	text, _ := os.ReadFile(r.dir + "/track/web")
	if got := strings.TrimSpace(string(text)); got != value || r.standing().Steering != steering {
		r.Fatalf("the file holds %q and the host is %s, want %q and %s", got, r.standing().Steering, value, steering)
	}
}

func TestAStopIsReleasedOnceTheVIPHasLeft(t *testing.T) {
	withRig(t, func(r *rig) {
		r.expect("0", vip.SteeringNoOpinion)
		s := r.serveBesideAPeer()
		released := func() bool { published, _ := r.Published.Get(); return published.Released[s] }
		r.expect("1", vip.SteeringFit)
		if r.say(s, share.Stopping); released() {
			r.Error("it is released while the others' reports are awaited")
		}
		r.wait(time.Second)
		if r.expect("-254", vip.SteeringFailing); released() {
			r.Error("it is released while the VIP is here")
		}
		r.web.Reason = vip.Absent
		r.show()
		if r.expect("0", vip.SteeringFailing); !released() || r.standing().Cause != vip.CauseUpdate {
			r.Errorf("released: %t, and the standing is %+v", released(), r.standing())
		}
	})
}

func TestOnlyAnAllowedNamespaceSteers(t *testing.T) {
	withRig(t, func(r *rig) {
		s := &share.Session{Namespace: "other"}
		r.say(s, share.Ready)
		if r.expect("0", vip.SteeringNoOpinion); !strings.Contains(r.Refusal(s), `namespace "other" may not steer`) {
			r.Errorf("the refusal is %q", r.Refusal(s))
		}
	})
}

func TestARestartKeepsTheFileUntilTheRunIsOverdue(t *testing.T) {
	withRig(t, func(r *rig) {
		r.say(&share.Session{Namespace: "default"}, share.Ready)
		r.restart(r.TrackDir)
		r.expect("1", vip.SteeringFit)
		time.Sleep(time.Minute)
		synctest.Wait()
		r.expect("0", vip.SteeringNoOpinion)

		r.say(&share.Session{Namespace: "default"}, share.Ready)
		r.restart("")
		r.expect("0", vip.SteeringOff)
	})
}

func TestAFileThatWouldMeanFAULTKeepsNoOpinion(t *testing.T) {
	withRig(t, func(r *rig) {
		s := &share.Session{Namespace: "default"}
		r.say(s, share.Active)
		r.web.Instance = &keepalived.Instance{TrackFiles: []keepalived.TrackFile{{Path: r.TrackDir + "//web"}}}
		r.show()
		r.expect("0", vip.SteeringUntracked)
		r.web.Instance = &keepalived.Instance{}
		r.show()
		r.expect("1", vip.SteeringUntracked)
		r.say(s, share.Failing)
		r.expect("0", vip.SteeringUntracked)
	})
}

func TestAFailedWriteIsRepeated(t *testing.T) {
	withRig(t, func(r *rig) {
		if err := os.RemoveAll(r.TrackDir); err != nil {
			r.Fatal(err)
		}
		viptest.WriteFile(r.T, r.TrackDir, "a file where the directory belongs")
		r.say(&share.Session{Namespace: "default"}, share.Ready)
		r.expectProblem("cannot be written")
		if err := os.Remove(r.TrackDir); err != nil {
			r.Fatal(err)
		}
		time.Sleep(poll)
		synctest.Wait()
		r.expect("1", vip.SteeringFit)
	})
}

func TestWhatCanBeSeenOfKeepalived(t *testing.T) {
	dir := t.TempDir()
	viptest.WriteFile(t, dir+"/one", "1\n")
	tracking := func(name string) *keepalived.Instance {
		return &keepalived.Instance{TrackFiles: []keepalived.TrackFile{{Path: filepath.Join(dir, name)}}}
	}
	plain := vip.VIP{Instance: &keepalived.Instance{}}
	for name, c := range map[string]struct {
		unit    unit
		sockets []string // at each poll
		want    vip.KeepalivedState
	}{
		"running":                   {unit{{VIP: plain}}, []string{"1"}, vip.KeepalivedRunning},
		"never started":             {unit{{VIP: plain}}, []string{""}, vip.KeepalivedStopped},
		"stopped":                   {unit{{VIP: plain}}, []string{"1", "", ""}, vip.KeepalivedStopped},
		"reloading":                 {unit{{VIP: plain}}, []string{"1", ""}, vip.KeepalivedRunning},
		"a link is down":            {unit{{VIP: plain, LinkFault: true}}, []string{"1"}, vip.KeepalivedFault},
		"a member is in FAULT":      {unit{{VIP: plain}, {VIP: vip.VIP{Instance: tracking("one")}}}, []string{"1"}, vip.KeepalivedFault},
		"a tracked file is missing": {unit{{VIP: vip.VIP{Instance: tracking("none")}}}, []string{"1"}, vip.KeepalivedRunning},
		"one cannot be read":        {unit{{VIP: vip.VIP{Instance: tracking("")}}}, []string{"1"}, vip.KeepalivedUnknown},
		"a script is tracked":       {unit{{VIP: vip.VIP{Instance: &keepalived.Instance{TracksUnseen: true}}}}, []string{"1"}, vip.KeepalivedUnknown},
		"listed, with none":         {unit{{}}, []string{"", ""}, vip.KeepalivedUnknown},
		"listed, and stopped":       {unit{{}}, []string{"1", "", ""}, vip.KeepalivedStopped},
	} {
		var k keepalivedWatch
		for _, sockets := range c.sockets {
			k.read = func(string) (string, error) { return sockets, nil }
			k.poll(c.unit, nil)
		}
		if got, _ := k.state(c.unit); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAnUnknownPhaseMovesNothing(t *testing.T) {
	for _, phase := range []share.Phase{"dancing", "", steering.Gone} {
		withRig(t, func(r *rig) {
			r.say(&share.Session{Namespace: "default", Allocation: "new"}, phase)
			r.expect("0", vip.SteeringNoOpinion)
			s := &share.Session{Namespace: "default"}
			r.say(s, share.Active)
			r.say(s, phase)
			r.say(&share.Session{Namespace: "default", Job: "other"}, phase)
			r.expect("1", vip.SteeringFit)
		})
	}
}

func TestARunWithoutSteerHasNoSay(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Tell(&share.Session{Namespace: "default"}, share.Message{UnsteeredRun: &share.Run{Run: hostreport.Run{VIP: "web"}, Phase: share.Active}})
		synctest.Wait()
		r.expect("0", vip.SteeringNoOpinion)
	})
}

func TestOnlyTheAllocationThatKeepsCrashingIsBroken(t *testing.T) {
	withRig(t, func(r *rig) {
		r.say(&share.Session{Namespace: "default", Job: "sound", Allocation: "a"}, share.Active)
		s := &share.Session{Namespace: "default", Job: "crashing", Allocation: "b"}
		for _, phase := range []share.Phase{share.Active, share.Failing, share.Active, share.Failing} {
			r.say(s, phase)
		}
		if published, _ := r.Published.Get(); fmt.Sprint(published.Broken) != "map[b:true]" {
			r.Errorf("got %v", published.Broken)
		}
	})
}
