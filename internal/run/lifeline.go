package run

import (
	"errors"

	"golang.org/x/sys/unix"
)

// lifeline has the kernel kill the command's process group when this process
// dies, even by SIGKILL. The parent-death signal is not enough for that: the
// command's workers do not inherit it, and a command that changes its user, as
// HAProxy does, loses it.
//
// It is a pipe of which this process has both ends, each set to announce
// activity to that group, with SIGKILL in place of SIGIO. Nothing is ever
// written, so the only activity is that one end closes before the other.
type lifeline [2]int

func newLifeline() (l lifeline, err error) {
	if err := unix.Pipe2(l[:], unix.O_CLOEXEC); err != nil {
		return l, err
	}
	for _, end := range l {
		_, signalErr := unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(unix.SIGKILL))
		_, asyncErr := unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
		if err := errors.Join(signalErr, asyncErr); err != nil {
			l.close()
			return l, err
		}
	}
	return l, nil
}

// tie makes group the one to be killed. The kernel remembers the group itself
// and not its number, so a later group with the same number is safe.
func (l lifeline) tie(group int) {
	for _, end := range l {
		// This fails only for a group that has already ended.
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETOWN, -group)
	}
}

func (l lifeline) close() {
	for _, end := range l {
		_ = unix.Close(end)
	}
}
