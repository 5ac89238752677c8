package run

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestTheCommandRunsWhileTheVIPIsHeld(t *testing.T) {
	r := launch(t, setup{Verify: `echo "> verify $VIP_ADDRESS"`, Command: `trap 'trap "" TERM; echo "> term"; exit' TERM; echo "> up $VIP_NAME $VIP_ADDRESS"` + idle})
	r.order(vip.Absent)
	r.await("phase ready")
	for range 2 {
		r.order(vip.Held)
		r.await("> up")
		r.order(vip.Absent)
		r.await("> term")
	}
	r.signal(syscall.SIGTERM)
	r.awaitSilence()
	r.printed("> ", "verify 192.0.2.10", "up web 192.0.2.10", "term", "up web 192.0.2.10", "term")
	r.printed("phase ", "starting", "ready", "active", "ready", "active", "ready", "stopping")
	r.printed("nomad-vip: web: ", "absent: waiting", "held: started COMMAND", "absent: stopping COMMAND with SIGTERM",
		"held: started COMMAND", "absent: stopping COMMAND with SIGTERM")
}

func TestItExitsAsTheCommandDidAndLeavesNothing(t *testing.T) {
	for script, want := range map[string]int{"exit 0": 0, "exit 7": 7, "kill -USR1 $$": 138} {
		r := launch(t, setup{Command: "sleep 1000 & setsid sh -c 'sleep 1000 & sleep 1000' & " + script})
		r.order(vip.Held)
		r.awaitExit(want)
		r.printed("phase ", "starting", "active", "failing")
		if told := strings.Contains(strings.Join(r.seen, ""), "must stay in the foreground"); told != (want == 0) {
			t.Errorf("after %s it tells of a daemon: %t", script, told)
		}
	}
}

func TestSignals(t *testing.T) {
	passed := []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH}
	for _, stop := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT} {
		waiting := launch(t, setup{Command: "echo '> up'"})
		waiting.order(vip.Absent)
		waiting.await("phase ready")
		for _, signal := range append(passed, syscall.SIGCONT, stop) {
			waiting.signal(signal)
		}
		waiting.awaitExit(0)
		waiting.printed("> ")

		script := fmt.Sprintf("trap 'exit 9' %d; ", stop)
		for _, signal := range passed {
			script += fmt.Sprintf("trap 'echo got %d' %[1]d; ", signal)
		}
		// The script ends early if a signal that is passed on reaches its worker.
		r := launch(t, setup{KillTimeout: time.Millisecond, Command: script + "sleep 1000 & echo up; while kill -0 $!; do wait $!; done"})
		r.order(vip.Held)
		r.await("up")
		for _, signal := range passed {
			r.signal(signal)
			r.await(fmt.Sprintf("got %d", signal))
		}
		r.signal(stop)
		r.awaitExit(9)
	}
}

func TestAStubbornCopyIsKilledBeforeTheNextStarts(t *testing.T) {
	// Every process of a copy inherits the lock.
	r := launch(t, setup{KillTimeout: 20 * time.Millisecond, Command: `trap '' TERM; exec 9>lock; flock -n 9 || exit 66
		(setsid sh -c 'setsid sleep 1000 & echo up; exec sleep 1000' &); exec sleep 1000`})
	for range 5 {
		r.order(vip.Held)
		r.await("up")
		r.order(vip.Absent)
		r.await("phase ready")
	}
	r.await("nomad-vip: COMMAND or what it started still ran after 20ms: killed")
	r.signal(syscall.SIGTERM)
	r.awaitSilence()
}

func TestWhatAWrapperStartedMayEndInItsOwnTime(t *testing.T) {
	for _, prefix := range []string{"", "setsid "} {
		r := launch(t, setup{Command: "mkfifo go; " + prefix + `sh -c 'trap "echo flushing; cat go; exit" TERM; mkfifo never; exec 8<>never; echo up; read x <&8'; :`})
		r.order(vip.Held)
		r.await("up")
		r.signal(syscall.SIGTERM)
		r.await("flushing")
		r.check(os.WriteFile(r.cmd.Dir+"/go", []byte("flushed\n"), 0))
		r.await("flushed")
		r.awaitExit(143)
	}
}

func TestASuspendedCommandIsWokenToEnd(t *testing.T) {
	r := launch(t, setup{Command: "echo up $$; exec sleep 1000"})
	r.order(vip.Held)
	r.check(syscall.Kill(r.awaitPID("up"), syscall.SIGSTOP))
	r.signal(syscall.SIGINT)
	r.awaitExit(130)
}

func TestTheCommandsGroupDiesWithAKilledSupervisor(t *testing.T) {
	r := launch(t, setup{Command: "trap '' IO HUP TERM; trap 'echo alive' USR1; sleep 1000 & echo up; wait; wait"})
	r.order(vip.Held)
	r.await("up")
	r.signal(syscall.SIGUSR1) // once that is passed on, the start is complete
	r.await("alive")
	r.signal(syscall.SIGKILL)
	r.awaitExit(-1)
}

func TestOrphansAreReaped(t *testing.T) {
	for name, attr := range map[string]*syscall.SysProcAttr{
		"as a subreaper": nil,
		"as process 1": {
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			// A zombie can be signalled until it is reaped.
			r := launch(t, setup{Command: `orphan=$(sleep 1000 >/dev/null & echo $!); kill $orphan
				while kill -0 $orphan 2>/dev/null; do sleep 0.01; done; echo reaped; exec sleep 1000`},
				func(cmd *exec.Cmd) { cmd.SysProcAttr = attr })
			r.order(vip.Held)
			r.await("reaped")
			r.signal(syscall.SIGTERM)
			r.awaitExit(143)
		})
	}
}

func TestVerify(t *testing.T) {
	r := launch(t, setup{Verify: "exit 4", Command: "echo '> up'"})
	r.order(vip.Held)
	r.awaitExit(1)
	r.printed("> ")
	r.printed("error: ", "-verify exited with status 4")
	r.printed("phase ", "starting", "failing")

	r = launch(t, setup{Verify: "sleep 1000 & echo verifying; wait", Command: "true"})
	r.order(vip.Held)
	r.await("verifying")
	r.signal(syscall.SIGINT)
	r.awaitExit(0)
}

func TestABadReloadShowsOnceOnAWaitingCopy(t *testing.T) {
	r := launch(t, setup{Verify: `test ! -e bad || { echo "> bad file"; rm bad; exit 4; }; echo "> fine"`, Command: "true"})
	r.order(vip.Absent)
	r.await("phase ready")
	r.check(os.WriteFile(r.cmd.Dir+"/bad", nil, 0o644))
	r.signal(syscall.SIGUSR2)
	r.await("phase starting")
	r.await("phase ready")
	r.signal(syscall.SIGTERM)
	r.awaitExit(0)
	r.printed("> ", "fine", "bad file")
	r.printed("nomad-vip: -verify ", "exited with status 4 after a reload: not ready until it passes")
}

func TestAFailingCheckEndsIt(t *testing.T) {
	r := launch(t, setup{Check: "mkdir once 2>/dev/null", Command: "trap 'echo term; exit 0' TERM" + idle})
	r.order(vip.Held)
	r.await("phase failing")
	r.await("term")
	r.awaitExit(1)
	r.printed("error: ", "-check failed 3 times in a row, and the last time it exited with status 1")
}

func TestHooksFollowTheVIPAndTheCommandStays(t *testing.T) {
	r := launch(t, setup{
		Command: "echo '> up'; touch listening; exec sleep 1000",
		Promote: "test -e listening && ! mkdir tried 2>/dev/null && echo '> promoted'",
		Demote:  "echo '> demoted'",
	})
	r.order(vip.Held)
	r.await("phase active")
	r.order(vip.Absent)
	r.await("phase ready")
	r.order(vip.Held)
	r.await("phase active")
	r.signal(syscall.SIGTERM)
	r.awaitExit(143)
	r.printed("> ", "up", "promoted", "demoted", "promoted")
}

func TestAStopWaitsForTheHandOver(t *testing.T) {
	for name, release := range map[string]func(*rig){
		"the VIP leaves":   func(r *rig) { r.order(vip.Absent) },
		"the call returns": func(r *rig) { r.order("give up") },
		"a second signal":  func(r *rig) { r.signal(syscall.SIGINT) },
	} {
		t.Run(name, func(t *testing.T) {
			r := launch(t, setup{Steer: true, KillTimeout: timeout, Command: "trap 'exit 9' INT; trap 'echo serving' HUP; echo up" + idle})
			r.order(vip.Held)
			r.await("up")
			r.signal(syscall.SIGINT)
			r.await("phase stopping")
			r.await("handing over")
			r.signal(syscall.SIGHUP)
			r.await("serving")
			release(r)
			r.awaitExit(9)
		})
	}
}

func TestAProgramThatHasGoneSinceTheStartIsAFailure(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink("/bin/sh", dir+"/sh"); err != nil {
		t.Fatal(err)
	}
	r := launch(t, setup{Command: "true"}, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "PATH="+dir) })
	r.order(vip.Absent)
	r.await("phase ready")
	r.check(os.Remove(dir + "/sh"))
	r.order(vip.Held)
	r.awaitExit(1)
	r.printed("phase ", "starting", "ready", "failing")
	r.printed("error: ", "COMMAND could not be started: "+dir+"/sh: no such file or directory")
}

func TestALostOrStalledLogStopsNothing(t *testing.T) {
	for _, lost := range []bool{true, false} {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer reader.Close()
		defer writer.Close()
		size, err := unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)
		r := launch(t, setup{Command: "echo up; exec sleep 1000"}, func(cmd *exec.Cmd) { cmd.Stderr = writer })
		r.check(err)
		_, err = writer.WriteString(strings.Repeat("x", size))
		r.check(err)
		if lost {
			reader.Close()
		}
		r.order(vip.Absent)
		r.await("phase ready")
		r.order(vip.Held)
		r.await("up")
		r.signal(syscall.SIGTERM)
		r.awaitExit(143)
	}
}

func TestEachCopyMayReadTheTerminal(t *testing.T) {
	setUp := &rig{T: t}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	setUp.check(err)
	defer keyboard.Close()
	setUp.check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	setUp.check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	setUp.check(err)
	defer terminal.Close()

	r := launch(t, setup{Command: "read line; echo read $line; exec sleep 1000"}, func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	})
	for range 2 {
		r.order(vip.Held)
		_, err = keyboard.WriteString("typed\n")
		r.check(err)
		r.await("read typed")
		r.order(vip.Absent)
		r.await("phase ready")
	}
}
