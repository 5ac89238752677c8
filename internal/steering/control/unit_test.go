package control

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

// member returns a VIP that is held, and is tracked by its file in dir.
func member(dir, name, syncGroup string) vip.State {
	s := vip.State{VIP: viptest.MustParse(name + "=::1")[0], Reason: vip.Held}
	s.Instance = &keepalived.Instance{SyncGroup: syncGroup, TrackFiles: []keepalived.TrackFile{{Path: dir + "/" + name, Weight: 150}}}
	return s
}

func TestASyncGroupIsSteeredAsOne(t *testing.T) {
	// The job's VIP, web, is neither the first nor the last of its group.
	groups := [][2]string{{"a", ""}, {"b", "front"}, {"c", "back"}, {"web", "front"}, {"d", ""}, {"e", "back"}, {"f", "front"}}
	withRig(t, func(r *rig) {
		var states []vip.State
		for _, g := range groups {
			states = append(states, member(r.TrackDir, g[0], g[1]))
		}
		show := func() { r.readings.Set(vip.Reading{States: slices.Clone(states)}); synctest.Wait() }
		expect := func(front int) {
			r.Helper()
			for _, g := range groups {
				want := map[string]int{"front": front}[g[1]]
				if got, err := readTrackFile(r.TrackDir + "/" + g[0]); got != want || err != nil {
					r.Fatalf("the file of %s holds %d, want %d: %v", g[0], got, want, err)
				}
			}
		}
		show()
		s := r.serveBesideAPeer()
		expect(1)
		r.say(s, share.Failing)
		// The FAULT lasts until the last member has left.
		for _, i := range []int{1, 6, 3} {
			expect(-254)
			states[i].Reason = vip.Absent
			show()
		}
		expect(0)
	})
}

func TestASyncGroupTakesTheNewestRequestForAnyMember(t *testing.T) {
	group := unit{member("", "a", "g"), member("", "b", "g"), member("", "c", "g")}
	for _, newest := range group {
		advice := map[string]share.Advice{"other": {Request: &share.Request{Serial: 9}}}
		for _, s := range group {
			advice[s.Name] = share.Advice{Request: &share.Request{Serial: 1}}
		}
		advice[newest.Name].Request.Serial = 2
		if got := group.advice(advice).Request.Serial; got != 2 {
			t.Errorf("the request for %s is the newest, but it takes number %d", newest.Name, got)
		}
	}
}

func TestAVIPKeepsItsStateWhenItIsRenamedOrGetsAPartner(t *testing.T) {
	withRig(t, func(r *rig) {
		r.say(&share.Session{Namespace: "default"}, share.Active)
		r.restart(r.TrackDir) // only the saved state knows of the run now
		renamed := member(r.TrackDir, "www", "g")
		renamed.FormerNames = []string{"web"}
		r.readings.Set(vip.Reading{States: []vip.State{member(r.TrackDir, "new", "g"), renamed}})
		synctest.Wait()
		if got := values(r.T, r.TrackDir, "new", "www"); got != [2]int{1, 1} {
			r.Errorf("the files hold %d", got)
		}
	})
}

func TestVIPsInNoSyncGroupAreSteeredApart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.readings.Set(vip.Reading{States: []vip.State{member(r.TrackDir, "db", ""), r.web}})
		synctest.Wait()
		r.say(&share.Session{Namespace: "default"}, share.Active)
		if got := values(r.T, r.TrackDir, "db", "web"); got != [2]int{0, 1} {
			r.Errorf("the files hold %d", got)
		}
	})
}
