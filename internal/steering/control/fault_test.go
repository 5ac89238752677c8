package control

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

// values returns what the track files hold.
func values(t *testing.T, dir string, names ...string) (found [2]int) {
	t.Helper()
	for i, name := range names {
		var err error
		if found[i], err = readTrackFile(dir + "/" + name); err != nil {
			t.Fatal(err)
		}
	}
	return found
}

func TestAFAULTThatKeepalivedIgnoresEndsOnTime(t *testing.T) {
	withRig(t, func(r *rig) {
		s := r.serveBesideAPeer()
		time.Sleep(poll / 3) // so that no poll falls on the limit
		r.say(s, share.Failing)
		time.Sleep(steering.FaultLimit - time.Millisecond)
		r.expect("-254", vip.SteeringFailing)
		time.Sleep(time.Millisecond)
		synctest.Wait()
		r.expect("0", vip.SteeringFailing)
		r.expectProblem("keepalived kept the VIP")
		r.say(s, share.Active)
		r.reloads.Add(1)
		r.wait(poll)
		r.expectProblem("")
	})
}

func TestAKilledRunHandsTheVIPOver(t *testing.T) {
	withRig(t, func(r *rig) {
		s := r.serveBesideAPeer()
		r.End(s)
		synctest.Wait()
		r.expect("-254", vip.SteeringFailing)
		r.web.Reason = vip.Absent
		r.show()
		time.Sleep(time.Minute) // the polls must not bring it back
		if r.expect("0", vip.SteeringFailing); r.standing().Cause != vip.CauseCrash {
			r.Errorf("the standing is %+v", r.standing())
		}
	})
}

func TestTheFAULTOfAKilledPluginIsEnded(t *testing.T) {
	const variable = "CONTROL_TEST_TRACK_DIR"
	if dir := os.Getenv(variable); dir != "" { // this process is the plugin
		files := trackFiles{written: map[string]int{}}
		web, db := order{value: 1, fault: true}, order{value: -1, fault: true}
		for _, orders := range []map[string]order{{dir + "/web": web, dir + "/db": db}, {dir + "/web": web, dir + "/db": db, dir + "/mail": {}}} {
			if err := files.apply(orders); err != nil {
				t.Fatal(err)
			}
		}
		if values(t, dir, "web", "db") == [2]int{steering.ValueFault, steering.ValueFault} {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		t.Fatal("the files were not put in FAULT")
	}
	t.Parallel()
	dir := t.TempDir()
	plugin := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	plugin.Env = append(os.Environ(), variable+"="+dir)
	if output, err := plugin.CombinedOutput(); err == nil || err.Error() != "signal: killed" {
		t.Fatalf("the plugin ended with %v: %s", err, output)
	}
	for deadline := time.Now().Add(30 * time.Second); values(t, dir, "web", "db") != [2]int{1, -1}; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the files hold %d, want 1 and -1", values(t, dir, "web", "db"))
		}
	}
}

func TestTheGuardProcessWaitsForThePluginAndKeepsANewerValue(t *testing.T) {
	dir := t.TempDir()
	viptest.WriteFile(t, dir+"/web", "2\n")
	viptest.WriteFile(t, dir+"/db", "-254\n")
	synctest.Test(t, func(t *testing.T) {
		go Watchdog([]string{dir + "/web", "1", dir + "/db", "1"})
		for second, want := range [][2]int{{2, steering.ValueFault}, {2, 1}} {
			time.Sleep(time.Second)
			synctest.Wait()
			if got := values(t, dir, "web", "db"); got != want {
				t.Errorf("after %d s the files hold %d, want %d", second+1, got, want)
			}
		}
	})
}

// Left alive, it would cut the next handover short.
func TestTheGuardProcessIsKilledWhenTheFAULTEnds(t *testing.T) {
	t.Parallel()
	path, files := t.TempDir()+"/web", trackFiles{written: map[string]int{}}
	if err := files.apply(map[string]order{path: {fault: true}}); err != nil {
		t.Fatal(err)
	}
	guard := files.watchdog.Process
	if err := files.apply(map[string]order{path: {}}); err != nil {
		t.Fatal(err)
	}
	viptest.WriteFile(t, path, "-254\n")
	for deadline := time.Now().Add(30 * time.Second); guard.Signal(syscall.Signal(0)) == nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it is never reaped")
		}
	}
	if value, _ := readTrackFile(path); value != steering.ValueFault {
		t.Errorf("it has written %d", value)
	}
}

func TestThereIsNoFAULTWithoutAGuardProcess(t *testing.T) {
	t.Setenv("TOO_LONG_FOR_EXEC", strings.Repeat("x", 4<<20))
	path, files := t.TempDir()+"/web", trackFiles{written: map[string]int{}}
	err := files.apply(map[string]order{path: {value: 1, fault: true}})
	if value, _ := readTrackFile(path); value != 1 || !errors.Is(err, syscall.E2BIG) {
		t.Errorf("the file holds %d, and the error is %v", value, err)
	}
}

func TestItsOwnFAULTDoesNotMakeTheHostNoCandidate(t *testing.T) {
	withRig(t, func(r *rig) {
		s := r.serveBesideAPeer()
		r.say(s, share.Failing)
		r.show() // a new reading polls the tracked files
		if r.expect("-254", vip.SteeringFailing); r.standing().Keepalived != vip.KeepalivedRunning {
			r.Errorf("the standing is %+v", r.standing())
		}
	})
}
