package run

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// now reads a clock that nobody can set, and that counts through a suspend. Go's own does not.
func now() time.Time {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t) // every kernel that Go runs on has this clock
	return time.Unix(t.Unix())
}

// resumeEvery bounds how long a SIGSTOP keeps the holder of a lease from its work.
const resumeEvery = 250 * time.Millisecond

// watchdog is two of the kernel's timers, which hold the lease's promise when this process cannot. One sends
// it SIGCONT again and again, which undoes a SIGSTOP and wakes it after a suspend. The other kills it, and so
// by the lifeline the command, if it hangs. That alone would not do: process 1 of a container is immune to it.
type watchdog struct{ resume, kill int32 }

func newWatchdog() (w watchdog, err error) {
	if w.resume, err = newTimer(syscall.SIGCONT); err == nil {
		w.kill, err = newTimer(syscall.SIGKILL)
	}
	return w, err
}

func newTimer(signal syscall.Signal) (id int32, err error) {
	event := struct { // struct sigevent, in which a notify of 0 means SIGEV_SIGNAL
		value         uintptr
		signo, notify int32
		_             [64]byte
	}{signo: int32(signal)}
	if _, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&id))); errno != 0 {
		return 0, errno
	}
	return id, nil
}

// set arms both timers, or with a zero deadline disarms them.
func (w watchdog) set(deadline time.Time) {
	var resume, kill unix.ItimerSpec
	if !deadline.IsZero() {
		resume = unix.ItimerSpec{Value: unix.NsecToTimespec(now().Add(resumeEvery).UnixNano()), Interval: unix.NsecToTimespec(int64(resumeEvery))}
		kill.Value = unix.NsecToTimespec(deadline.UnixNano())
	}
	for id, setting := range map[int32]*unix.ItimerSpec{w.resume: &resume, w.kill: &kill} {
		// This fails only for a timer or a time that is not valid.
		_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(id), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(setting)), 0, 0, 0)
	}
}
