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
		killed := &share.Session{Namespace: "default", Job: "a", Group: "g", Allocation: "1"}
		r.say(killed, share.Ready)
		r.End(killed)
		r.say(&share.Session{Namespace: "default", Job: "b", Group: "g", Allocation: "2"}, share.Ready)
		r.say(&share.Session{Namespace: "default", Job: "a", Group: "h", Allocation: "3"}, share.Ready)
		r.expect("0", vip.SteeringFailing)
		r.say(&share.Session{Namespace: "default", Job: "a", Group: "g", Allocation: "4"}, share.Ready)
		r.expect("1", vip.SteeringFit)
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
