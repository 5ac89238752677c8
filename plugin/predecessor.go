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
