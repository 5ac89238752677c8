//go:build e2e

package harm

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Each situation must end well, and cost clients at most a second more than it does without -steer.
// Few labs run at once, so that they do not hold each other up.
func TestSteeringDoesNoHarm(t *testing.T) {
	labs := make(chan struct{}, 4)
	both, nopreempt := []bool{false, true}, []bool{false}
	for _, c := range []struct {
		name      string
		play      func(*twins)
		hosts     int
		preempt   []bool
		trackFile string
	}{
		{"BackEndDown", backEndDown, 2, both, ""},
		{"VersionThatHangs", badVersion("/bin/sleep 3600"), 2, nopreempt, ""},
		{"VersionThatExits", badVersion("/bin/busybox httpd -f -p 192.0.2.99:80"), 2, both, ""},
		{"GoodUpdateOnTwoHosts", goodUpdate, 2, both, ""},
		{"GoodUpdateOnThreeHosts", goodUpdate, 3, both, ""},
		{"NoFitPeer", noFitPeer, 2, both, ""},
		{"OtherJobBrokenEverywhere", otherJobBrokenEverywhere, 2, both, ""},
		{"OtherJobStopped", otherJobStopped, 2, both, ""},
		{"OtherJobFollows", otherJobFollows, 2, both, ""},
		{"EveryNodeDrained", everyNodeDrained, 2, both, ""},
		{"PromoteHangs", promoteHangs, 2, both, ""},
		{"TrackDirFull", trackDirDamaged("mount -o remount,size=1m /run && ! cat /dev/zero > /run/filler", "rm /run/filler"), 2, nopreempt, ""},
		{"TrackDirReadOnly", trackDirDamaged("mount --bind -o ro $dir $dir", "umount $dir"), 2, nopreempt, ""},
		{"TrackDirMadeAgain", trackDirDamaged("mv $dir $dir.old && mkdir -p $dir && rm -r $dir.old", "kill -HUP $(cat /run/keepalived.pid)"), 2, both, ""},
		{"TrackFileReset", trackFileReset, 2, nopreempt, "init_file 0 overwrite"},
		{"CanaryWithASpareHost", canaryWithASpareHost, 2, both, ""},
		{"CanaryWithNoSpareHost", canaryWithNoSpareHost, 2, nopreempt, ""},
	} {
		for _, preempt := range c.preempt {
			t.Run(c.name+map[bool]string{true: "Preempt", false: "Nopreempt"}[preempt], func(t *testing.T) {
				t.Parallel()
				labs <- struct{}{}
				t.Cleanup(func() { <-labs })
				c.play(startTwins(t, c.hosts, preempt, c.trackFile))
			})
		}
	}
}

// badVersion is an update to a program that passes -verify and cannot serve.
func badVersion(command string) func(*twins) {
	return func(w *twins) {
		w.install(w.apps, withCheck)
		w.awaitFit()
		w.compare("a bad version", func() {
			version, status := w.update(withCheck, withServer(command), func(_ *app, group *nomad.TaskGroup) { addRunFlags(group, "-verify", "/bin/true") })
			w.Must(lab.Equal(status, "failed"))
			w.Must(lab.Equal(w.AwaitDeployment("app", version+1), "successful"))
			w.AwaitRunning("app", w.Clients...)
			w.awaitFit()
		})
	}
}

func goodUpdate(w *twins) {
	w.install(w.apps, withCheck)
	w.awaitFit()
	w.compare("a good update", func() {
		w.mustMoveAtMost(2, func() {
			_, status := w.update(withCheck)
			w.Must(lab.Equal(status, "successful"))
			w.awaitFit()
		})
	})
}

func noFitPeer(w *twins) {
	w.install(w.apps, oneCopy, onN1)
	inPlace := func(what string, event func()) {
		w.compare(what, func() {
			w.mustMoveAtMost(0, func() {
				starts := w.apps[0].starts()
				event()
				w.apps[0].awaitStarts(starts + 1)
				w.apps.each(func(a *app) { a.awaitAnswer(w.N1) })
			})
		})
	}
	inPlace("a crash", func() { w.apps.each((*app).crash) })
	inPlace("a restart", func() {
		script := ""
		w.apps.each(func(a *app) {
			allocations, err := w.Allocations(a.name)
			w.Must(err)
			script += "nomad alloc restart -task app " + allocations[0].ID + " & "
		})
		w.N1.Sh(script + "wait")
	})
	inPlace("an update", func() {
		_, status := w.update(oneCopy, onN1)
		w.Must(lab.Equal(status, "successful"))
	})
}

// breakTheOthers returns once the other job has failed twice on each host, and then again.
func (w *twins) breakTheOthers() {
	starts := w.others[0].starts()
	w.others.each(func(a *app) { a.breakOn(w.Clients...) })
	w.others[0].awaitStarts(starts + 2*len(w.Clients) + 1)
}

func otherJobBrokenEverywhere(w *twins) {
	w.install(w.apps)
	w.install(w.others)
	w.awaitFit()
	w.compare("another job breaks everywhere", w.breakTheOthers)
	w.compare("the sound job breaks on the holder", func() {
		backup := w.backup()
		w.apps.each(func(a *app) { a.breakOn(a.holder()) })
		w.AwaitWithin(10*time.Second, "the backup to serve", func() error { return w.apps[0].answers(backup) })
	})
}

func otherJobStopped(w *twins) {
	w.install(w.apps)
	w.install(w.others)
	w.awaitFit()
	awaitEnd := func() {
		for _, h := range w.Clients {
			w.Await("the other job to end on "+h.Name, func() error { return lab.Equal(len(h.PIDs(`nomad-vip run .*/other\.starts`)), 0) })
		}
		lab.AwaitCaughtUp(w.Clients...)
	}
	moveAndClear := func() {
		w.MustMove("web "+w.backup().Name, 0, "web has moved")
		w.MustMove("-clear web", 0)
		w.awaitFit()
	}
	w.compare("another job is stopped", func() {
		w.mustMoveAtMost(0, func() {
			w.others.each(func(a *app) {
				_, _, err := w.Nomad.Jobs().Deregister(a.name, false, nil)
				w.Must(err)
			})
			awaitEnd()
		})
		moveAndClear()
	})

	w.install(w.others)
	w.awaitFit()
	w.breakTheOthers()
	w.compare("a crashing job is purged", func() {
		// With preemption, the VIP returns to n1 once nothing counts against that host.
		returns := map[bool]int32{true: 1}[w.preempt && w.Holder() != w.N1]
		w.mustMoveAtMost(returns, func() {
			w.Purge(w.others[0].name, w.others[1].name)
			awaitEnd()
		})
		moveAndClear()
	})
}

// A move would cost the follower some ten seconds, and the twin's crash costs it nothing.
func otherJobFollows(w *twins) {
	w.install(w.apps)
	w.awaitFit()
	w.Submit(w.Idler("follower", lab.Constraint("${attr.vip.web.held}", "=", "true"), "", ""))
	w.N1.AwaitReason("follower", "in_place")
	lab.AwaitCaughtUp(w.Clients...)
	w.compare("a crash beside a follower", func() {
		w.mustMoveAtMost(0, func() {
			starts := w.apps[0].starts()
			w.apps.each((*app).crash)
			w.apps[0].awaitStarts(starts + 1)
			w.apps.each(func(a *app) { a.awaitAnswer(w.N1) })
		})
	})
	w.compare("the program breaks on the holder", func() {
		w.apps.each(func(a *app) { a.breakOn(w.N1) })
		w.apps[0].awaitAnswer(w.N2)
		w.AwaitRunning("follower", w.N2)
	})
}

func everyNodeDrained(w *twins) {
	w.install(w.apps)
	w.awaitFit()
	w.compare("every node is drained, and one returns", func() {
		for _, h := range slices.Backward(w.Clients) {
			h.Sh("nomad node drain -self -enable -yes")
			w.Await("the watcher to end on "+h.Name, func() error { return lab.Equal(len(h.PIDs(lab.Watcher)), 0) })
		}
		back := w.backup()
		back.SetEligible(true)
		w.AwaitRunning("app", back)
		w.AwaitWithin(20*time.Second, back.Name+" to serve", func() error { return w.apps[0].answers(back) })
		lab.AwaitCaughtUp(w.Clients...)
		w.MustMove("web "+back.Name, 0)
	})
}

func promoteHangs(w *twins) {
	w.install(w.apps, func(a *app, group *nomad.TaskGroup) {
		page := a.file("www/index.html")
		addRunFlags(group, "-lease=0", "-demote", "rm -f "+page,
			"-promote", fmt.Sprintf("sh -c 'test ! -e %s || sleep 3600; hostname > %s'", a.file("hangs"), page))
	})
	w.awaitFit()
	// The new holder is n1, where preemption would keep the VIP.
	w.apps.each(func(a *app) {
		w.N1.SetFault(a.vip, true)
		a.awaitAnswer(w.N2)
		w.N1.Write(a.file("hangs"), "")
	})
	w.compare("-promote hangs on the new holder", func() {
		w.apps.each(func(a *app) { w.Move(a.vip, a.ip, w.N1) })
		w.AwaitWithin(45*time.Second, "n2 to be the primary", func() error { return w.apps[0].answers(w.N2) })
		w.mustMoveAtMost(0, func() { lab.AwaitCaughtUp(w.Clients...) })
	})
}

func backEndDown(w *twins) {
	w.Patience *= 2 // a copy that starts has 30 s to pass its check
	w.install(w.apps, withCheck)
	w.awaitFit()
	setBackEnd := func(up bool) {
		for _, h := range w.Clients {
			w.apps.each(func(a *app) { a.setPage(h, up) })
		}
	}
	w.compare("the back end is down until every host is broken", func() {
		starts := w.apps[0].starts()
		setBackEnd(false)
		w.apps[0].awaitStarts(starts + 2*len(w.Clients))
		setBackEnd(true)
		w.apps[0].awaitAnswer(w.Clients...)
		w.AwaitWithin(75*time.Second, "the backup to be ready again", func() error { return lab.Equal(w.backup().TrackValue("web"), "1") })
		w.backup().AwaitSteering("web", vip.SteeringFit)
		w.MustMove("web "+w.backup().Name, 0, "web has moved")
	})
}

// trackDirDamaged takes two scripts for the holder, in which $dir is the track directory.
func trackDirDamaged(damage, repair string) func(*twins) {
	return func(w *twins) {
		w.install(w.apps)
		w.awaitFit()
		w.compare("the holder's track directory is damaged, and the program crashes", func() {
			w.N1.Sh("dir=" + lab.TrackDir + "; " + damage)
			w.awaitProblem("steering_failing", true)
			w.apps.each((*app).crash)
			w.apps.each(func(a *app) { a.awaitAnswer(w.Clients...) })
		})
		w.compare("it is repaired", func() {
			w.N1.Sh("dir=" + lab.TrackDir + "; " + repair)
			w.awaitProblem("steering_failing", false)
			w.awaitFit()
			w.MustMove("web n2", 0)
			w.apps[0].awaitAnswer(w.N2)
		})
	}
}

func trackFileReset(w *twins) {
	w.install(w.apps)
	w.awaitFit()
	w.compare("keepalived resets the backup's file, and the program crashes", func() {
		w.N2.End(lab.Keepalived, syscall.SIGTERM)
		w.N2.StartKeepalived()
		w.awaitFit()
		lab.AwaitCaughtUp(w.N2)
		w.apps.each((*app).crash)
		w.apps[0].awaitAnswer(w.N2)
	})
}

func withCanary(_ *app, group *nomad.TaskGroup) {
	group.Update.Canary, group.Update.AutoPromote = new(1), new(true)
}

func canaryWithASpareHost(w *twins) {
	w.install(w.apps, oneCopy, onN1)
	w.compare("a canary on a host of its own", func() {
		w.mustMoveAtMost(1, func() {
			_, status := w.update(oneCopy, withCanary)
			w.Must(lab.Equal(status, "successful"))
			w.AwaitRunning("app", w.N2)
			w.apps[0].awaitAnswer(w.N2)
		})
	})
}

func canaryWithNoSpareHost(w *twins) {
	w.install(w.apps)
	w.awaitFit()
	awaitFinding := func() {
		w.Await("doctor to object", func() error {
			r := w.N1.Try("nomad-vip doctor -json")
			return cmp.Or(lab.Contains(r.Stdout, `"run_update_stalls"`), lab.Equal(r.Code, 2))
		})
	}
	w.compare("a canary that cannot be placed", func() {
		w.mustMoveAtMost(0, func() {
			w.apps.each(func(a *app) { w.Submit(a.job(withCanary)) })
			awaitFinding()
			lab.AwaitCaughtUp(w.Clients...)
		})
	})
	w.compare("a canary beside an old copy on each host", func() {
		w.update(withCanary, func(_ *app, group *nomad.TaskGroup) { group.Constraints, group.Update.Canary = nil, group.Count })
		w.awaitFit()
	})
}
