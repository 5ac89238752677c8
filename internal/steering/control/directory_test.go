package control

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func (r *rig) expectProblem(words string) {
	r.Helper()
	if got := r.standing().Problem; !strings.Contains(got, words) || words == "" && got != "" {
		r.Fatalf("the problem is %q, want %q", got, words)
	}
}

func TestADamagedTrackFileIsRestored(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serveBesideAPeer()
		for _, damage := range []func() error{
			func() error { return os.WriteFile(r.TrackDir+"/web", []byte("0\n"), 0o644) },
			func() error { return os.Remove(r.TrackDir + "/web") },
		} {
			if err := damage(); err != nil {
				r.Fatal(err)
			}
			r.wait(poll)
			r.expect("1", vip.SteeringFit)
			r.expectProblem("")
		}
	})
}

func TestADirectoryThatWasMadeAgainIsAProblemUntilKeepalivedReloads(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serveBesideAPeer()
		if err := os.Rename(r.TrackDir, r.TrackDir+".old"); err != nil {
			r.Fatal(err)
		}
		r.wait(2 * poll)
		r.restart(r.TrackDir)
		r.expectProblem("reload keepalived")
		if published, _ := r.Published.Get(); published.Fitness["web"].Value != 0 {
			r.Error("it reports a value that keepalived does not have")
		}
		r.reloads.Add(1)
		r.wait(poll)
		r.expectProblem("")
	})
}

func TestADrainOutlastsAReboot(t *testing.T) {
	withRig(t, func(r *rig) {
		r.web.Reason = vip.Absent
		r.show()
		for _, c := range []struct {
			advice share.Advice
			value  string
			shown  vip.SteeringState
		}{{share.Advice{Ineligible: true, Draining: true}, "-1", vip.SteeringAvoided}, {share.Advice{}, "0", vip.SteeringNoOpinion}} {
			r.Tell(watcherSession, share.Message{Advice: map[string]share.Advice{"web": c.advice}})
			synctest.Wait()
			if err := os.Remove(r.stateFile); err != nil {
				r.Fatal(err)
			}
			r.restart(r.TrackDir)
			r.expect(c.value, c.shown)
		}
	})
}
