package run

import "golang.org/x/sys/unix"

// ownsTerminal reports whether stdin is a terminal with this process in its
// foreground. A command in another process group would be suspended when it
// read from there, unless it is put in the foreground.
func ownsTerminal() bool {
	group, err := unix.IoctlGetUint32(unix.Stdin, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// reclaimTerminal puts this process back in the foreground, so that Ctrl-C
// reaches it while it waits. The calling goroutine must be locked to its thread.
// An error means that the terminal is gone, and leaves nothing to do.
func reclaimTerminal() {
	// From the background, the request raises SIGTTOU unless that is blocked.
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGTTOU - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before)
	_ = unix.IoctlSetPointerInt(unix.Stdin, unix.TIOCSPGRP, unix.Getpgrp())
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
}
