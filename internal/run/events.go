package run

import (
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nomadvip/nomad-vip/internal/lease"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// event is something that has happened.
type event interface{ isEvent() }

type (
	// newReading brings the newest state of the VIPs.
	newReading struct{ *vip.Reading }
	// stopAsked is a signal that ends the supervisor.
	stopAsked struct{ signal syscall.Signal }
	// signalled is a signal that is only meant for the command.
	signalled struct{ signal syscall.Signal }
	// ended is the end of a child, or the failure to start it.
	ended struct {
		role role
		outcome
	}
	// allGone means that the supervisor has no descendant.
	allGone struct{}
	// handOverEnded means that waiting longer for the VIP to leave is of no use.
	handOverEnded struct{}
	// rejected says why this version of the job must fail; empty if it no longer must.
	rejected struct{ why string }
	// releaseAsked is how many standbys must have every write before a handover; 0 once none is planned.
	releaseAsked struct{ standbys int }
	// leaseRead is Nomad's answer to a read or a write of the lease.
	leaseRead struct {
		lease.Stored
		askedAt time.Time
	}
	// leaseWriteFailed means that a write has had no answer, or an error.
	leaseWriteFailed struct{}
	// gaveUp means that no reading will ever come, or no lease.
	gaveUp struct{ err error }
	// timePassed means that state.wakeAt has come.
	timePassed struct{}
)

func (newReading) isEvent()       {}
func (stopAsked) isEvent()        {}
func (signalled) isEvent()        {}
func (ended) isEvent()            {}
func (allGone) isEvent()          {}
func (handOverEnded) isEvent()    {}
func (rejected) isEvent()         {}
func (say) isEvent()              {}
func (releaseAsked) isEvent()     {}
func (leaseRead) isEvent()        {}
func (leaseWriteFailed) isEvent() {}
func (gaveUp) isEvent()           {}
func (timePassed) isEvent()       {}

// outcome is how a child ended. Its zero value is success.
type outcome struct {
	wait     syscall.WaitStatus
	startErr error
	// leftChildren means that a command which succeeded has left a process behind.
	leftChildren bool
}

func (o outcome) ok() bool { return o.startErr == nil && o.wait == 0 }

// status is the exit status as a shell gives it.
func (o outcome) status() int {
	if o.wait.Signaled() {
		return 128 + int(o.wait.Signal())
	}
	return o.wait.ExitStatus()
}

func (o outcome) String() string {
	switch {
	case o.startErr != nil:
		return "could not be started: " + o.startErr.Error()
	case o.wait.Signaled():
		return "was ended by " + signalName(o.wait.Signal())
	}
	return fmt.Sprintf("exited with status %d", o.status())
}

func signalName(signal syscall.Signal) string {
	if name := unix.SignalName(signal); name != "" {
		return name
	}
	return signal.String()
}

// action is something to be done.
type action interface{ isAction() }

type (
	// start starts a child in a process group of its own. quiet discards a helper's output.
	start struct {
		role  role
		quiet bool
		// standbys is for -release.
		standbys int
	}
	// passOn signals the command's own process, and not its workers.
	passOn struct{ signal syscall.Signal }
	// askToEnd signals a child's process group, and wakes it if it is suspended.
	askToEnd struct {
		role   role
		signal syscall.Signal
	}
	// askLeftoversToEnd signals what an ended command left behind. spareGroup
	// leaves out its process group, which has had this signal already.
	askLeftoversToEnd struct {
		signal     syscall.Signal
		spareGroup bool
	}
	// killAll kills every descendant, and is answered by allGone.
	killAll struct{}
	// handOver calls Config.HandOver, and is answered by handOverEnded.
	handOver struct{}
	// report calls Config.Report.
	report Status
	// writeLease is answered by leaseRead or leaseWriteFailed.
	writeLease lease.Stored
	// saveNote writes the file in the state directory.
	saveNote lease.Note
	// setDeadline has the kernel keep this process running, and kill it at a time. Zero ends both.
	setDeadline struct{ at time.Time }
	// say writes a line to the log. Other goroutines send it as an event.
	say string
)

func (start) isAction()             {}
func (passOn) isAction()            {}
func (askToEnd) isAction()          {}
func (askLeftoversToEnd) isAction() {}
func (killAll) isAction()           {}
func (handOver) isAction()          {}
func (report) isAction()            {}
func (writeLease) isAction()        {}
func (saveNote) isAction()          {}
func (setDeadline) isAction()       {}
func (say) isAction()               {}
