package plugin

import (
	"errors"

	"golang.org/x/sys/unix"
)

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
