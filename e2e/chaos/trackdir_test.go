//go:build e2e || chaos

package chaos

import (
	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// losingTrackFile runs a script in the track directory, whose damage the plugin must undo.
func losingTrackFile(script string) strike {
	return func(t target) func() {
		if t.steering && t.host.On() && !t.history.is(t.host.Name, judge.Unsteerable) {
			t.history.mark(t.host.Name, judge.TrackFileLost)
			t.host.Sh("cd " + lab.TrackDir + " && " + script)
		}
		return nil
	}
}

// damagingTrackDir takes two scripts, in which $dir is the track directory. A program
// crashes in between, and must come back as soon as it would with no steering.
func damagingTrackDir(damage, repair string) strike {
	return func(t target) func() {
		if !t.steering {
			return nil
		}
		return toggling(t, judge.Unsteerable, func(damaged bool) {
			if damaged {
				t.host.Sh("dir=" + lab.TrackDir + "; " + damage)
				t.signalRun(t.host, t.anyJob(), judge.ProgramKilled)
			} else {
				t.host.Sh("dir=" + lab.TrackDir + "; " + repair)
				reload(t)
			}
		})
	}
}

// fillTrackDir gives the directory a full file system of its own, since the other faults need /run.
// keepalived is reloaded so that it watches that one.
func fillTrackDir(t target) func() {
	mend := damagingTrackDir("mount -t tmpfs -o size=4k tmpfs $dir && ! cat /dev/zero > $dir/filler", "umount -l $dir")(t)
	if mend != nil {
		reload(t)
	}
	return mend
}

func saysSteeringFails(t target) disagreements {
	if !t.steering {
		return nil
	}
	return unmet(reportsProblem(t.heir, "steering_failing"))
}
