package control

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestARunCountsOnceItsVIPIsDeclared(t *testing.T) {
	withRig(t, func(r *rig) {
		r.readings.Set(vip.Reading{})
		synctest.Wait()
		r.say(&share.Session{Namespace: "default"}, share.Ready)
		r.show()
		r.expect("1", vip.SteeringFit)
	})
}

func TestASessionSpeaksForOneTaskOnly(t *testing.T) {
	withRig(t, func(r *rig) {
		s := &share.Session{Namespace: "default"}
		r.say(s, share.Ready)
		r.Tell(s, share.Message{Run: &share.Run{Run: hostreport.Run{VIP: "web", Task: "another"}, Phase: share.Failing}})
		synctest.Wait()
		r.expect("1", vip.SteeringFit)
	})
}

func TestOnlyTheSameJobsRunReplacesOneThatWasKilled(t *testing.T) {
	withRig(t, func(r *rig) {
		r.web.Reason = vip.Absent
		r.show()
		killed := r.serveBesideAPeer()
		r.End(killed)
		r.say(&share.Session{Namespace: "default", Job: "b", Allocation: "2"}, share.Ready)
		r.say(&share.Session{Namespace: "default", Group: "h", Allocation: "3"}, share.Ready)
		r.expect("0", vip.SteeringFailing)
		r.say(&share.Session{Namespace: "default", Allocation: "4"}, share.Ready)
		r.expect("1", vip.SteeringFit)
	})
}

func TestACopyWaitsForItsVersionsTrialAndExitsIfThatFails(t *testing.T) {
	withRig(t, func(r *rig) {
		r.web.Reason = vip.Absent
		r.show()
		s := &share.Session{Namespace: "default", Allocation: "new"}
		versions := map[string]share.Version{"new": {Index: 7, Deploying: true}, "mended": {Index: 8, Deploying: true}}
		onTrial := hostreport.Copy{Job: job, State: hostreport.CopyReady, Version: 7, OnTrial: true}
		r.advise(onTrial, versions)
		waited := func(s share.Session) time.Duration {
			began := time.Now()
			r.AwaitTrial(r.Context(), s, func() {})
			return time.Since(began)
		}
		if other := waited(share.Session{Namespace: "default", Allocation: "mended"}) + waited(share.Session{Namespace: "default", Job: "b"}); other != 0 {
			r.Errorf("another version or job has waited %s", other)
		}
		if got := waited(*s); got != trialLimit {
			r.Errorf("it has waited %s for a trial that never ends", got)
		}
		onTrial.State, onTrial.Failures = hostreport.CopyDown, 1
		time.AfterFunc(time.Second, func() { r.advise(onTrial, versions) })
		if got := waited(*s); got != time.Second {
			r.Errorf("it has waited %s for a trial that failed after a second", got)
		}
		r.wait(time.Minute)
		r.say(s, share.Ready)
		if published, _ := r.Published.Get(); !published.Rejected[s] {
			r.Error("its run is not told to exit")
		}
	})
}

func TestAStopWaitsForNothingWhereKeepalivedTracksNoFile(t *testing.T) {
	withRig(t, func(r *rig) {
		r.web.Instance = &keepalived.Instance{}
		r.show()
		s := &share.Session{Namespace: "default"}
		for _, phase := range []share.Phase{share.Active, share.Stopping} {
			r.say(s, phase)
			if published, _ := r.Published.Get(); published.Released[s] != (phase == share.Stopping) {
				r.Errorf("a run that is %s is released: %t", phase, published.Released[s])
			}
		}
	})
}

func TestAVIPThatIsHeldAtTheStartHasNotArrived(t *testing.T) {
	withRig(t, func(r *rig) {
		if len(r.standing().Arrivals) > 0 {
			r.Errorf("the standing is %+v", r.standing())
		}
	})
}

func TestAFailedSaveIsRepeated(t *testing.T) {
	withRig(t, func(r *rig) {
		if err := os.Remove(r.stateFile); err != nil {
			r.Fatal(err)
		}
		viptest.WriteFile(r.T, r.stateFile+"/file", "a directory where the file belongs")
		r.say(&share.Session{Namespace: "default"}, share.Ready)
		if err := os.RemoveAll(r.stateFile); err != nil {
			r.Fatal(err)
		}
		time.Sleep(poll)
		synctest.Wait()
		r.restart(r.TrackDir)
		r.expect("1", vip.SteeringFit)
	})
}
