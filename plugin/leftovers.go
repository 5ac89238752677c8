package plugin

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// endPredecessor kills a plugin whose agent has died, and lets a later plugin do the same to
// this one. An agent that cannot reattach to a plugin, such as a frozen one, launches another
// and leaves the first running. Both would then write the track files.
//
// A plugin holds a lock on the file for as long as it lives, on the byte at its agent's process
// id. So the kernel names both processes, and the plugin of a second, living agent is spared.
func endPredecessor(lockFile string, agent int) error {
	if err := os.MkdirAll(filepath.Dir(lockFile), 0o755); err != nil {
		return err
	}
	fd, err := unix.Open(lockFile, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600) // closing it would end the lock
	if err != nil {
		return err
	}
	other := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(uintptr(fd), unix.F_GETLK, &other); err != nil {
		return err
	}
	// The id is 0 if nothing holds a lock, or if its holder is in another PID namespace.
	if other.Pid > 0 && errors.Is(unix.Kill(int(other.Start), 0), unix.ESRCH) {
		_ = unix.Kill(int(other.Pid), unix.SIGKILL) // it may have ended by itself
	}
	return unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: int64(agent), Len: 1})
}

// abandoned waits until nothing reads a pipe that the agent gave this process, and reports
// whether the agent had yet to use the plugin. An agent that dies so early may have no record
// of the process. The next agent then launches another, and this one would stay for ever.
func (b *base) abandoned(pipe int) bool {
	for {
		// With no events asked for, only the loss of the other end wakes this.
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(pipe)}}, -1); !errors.Is(err, unix.EINTR) {
			b.mu.Lock()
			defer b.mu.Unlock()
			return err == nil && !b.watching
		}
	}
}
