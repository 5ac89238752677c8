package run

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// children starts, signals and reaps processes. This process is a subreaper:
// a descendant whose parent ends becomes its child. So when it has no child it
// has no descendant, and none can escape by starting a session of its own.
//
// Errors from kill are dropped throughout. The target has then ended, or is
// beyond this user's reach; either way all that is left is to wait for it.
type children struct {
	words [roles][]string
	paths [roles]string
	// env is the children's environment, made for name and address.
	env     []string
	name    string
	address netip.Addr

	// pids has each child that has not been reaped; 0 for none. It is also the
	// ID of that child's process group.
	pids [roles]int
	// lastGroup is the process group of the newest copy of the command.
	lastGroup int
	// killing lasts from killAll until no child is left.
	killing  bool
	lifeline lifeline
	// foreground means that the command has been lent the terminal.
	foreground bool
}

// newChildren finds every program, so that a missing one shows on each
// candidate at the start, and not on one of them in a failover.
func newChildren(words [roles][]string) (c *children, err error) {
	c = &children{words: words}
	for r := range roles {
		if words[r] == nil {
			continue
		}
		if c.paths[r], err = exec.LookPath(words[r][0]); err != nil {
			return nil, fmt.Errorf("%s: cannot run %.200q: %w", r, words[r][0], errors.Unwrap(err))
		}
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot adopt orphaned processes: %w", err)
	}
	if c.lifeline, err = newLifeline(); err != nil {
		return nil, fmt.Errorf("cannot tie COMMAND's life to this process: %w", err)
	}
	return c, nil
}

func (c *children) close() { c.lifeline.close() }

// setVIP prepares the environment of the children that are started from now on.
func (c *children) setVIP(name string, address netip.Addr) {
	if name == c.name && address == c.address {
		return
	}
	c.name, c.address = name, address
	c.env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "VIP_NAME=") || strings.HasPrefix(variable, "VIP_ADDRESS=")
	})
	c.env = append(c.env, "VIP_NAME="+name, "VIP_ADDRESS="+address.String())
}

// start is the path of a takeover, and does as little as it can before the exec.
func (c *children) start(s start) error {
	r := s.role
	attr := syscall.ProcAttr{
		Env: c.env, Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	if r == release {
		attr.Env = append(slices.Clip(c.env), "VIP_STANDBYS="+strconv.Itoa(s.standbys))
	}
	if r == command {
		c.foreground = ownsTerminal()
		attr.Sys.Foreground = c.foreground
	} else {
		// The task's input is the command's alone.
		empty, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		defer empty.Close()
		attr.Files[0] = empty.Fd()
		if s.quiet {
			attr.Files[1], attr.Files[2] = empty.Fd(), empty.Fd()
		}
	}
	pid, err := syscall.ForkExec(c.paths[r], c.words[r], &attr)
	if err != nil {
		return fmt.Errorf("%s: %w", c.paths[r], err)
	}
	c.pids[r] = pid
	if r == command {
		c.lastGroup = pid
		c.lifeline.tie(pid)
	}
	return nil
}

func (c *children) passOn(signal syscall.Signal) {
	if pid := c.pids[command]; pid != 0 {
		_ = syscall.Kill(pid, signal)
	}
}

func (c *children) askToEnd(r role, signal syscall.Signal) {
	if group := c.pids[r]; group != 0 {
		signalAndWake(-group, signal)
	}
}

func (c *children) askLeftoversToEnd(signal syscall.Signal, spareGroup bool) {
	for _, pid := range livingChildren() {
		if group, _ := syscall.Getpgid(pid); !spareGroup || group != c.lastGroup {
			signalAndWake(pid, signal)
		}
	}
}

// signalAndWake also sends SIGCONT, since a suspended process acts on no signal.
func signalAndWake(target int, signal syscall.Signal) {
	_ = syscall.Kill(target, signal)
	_ = syscall.Kill(target, syscall.SIGCONT)
}

// killAll kills the command's group. Each later call of reap kills the children
// that there are by then, and so the descendants, one generation at a time.
func (c *children) killAll() {
	c.killing = true
	c.askToEnd(command, syscall.SIGKILL)
}

// reap collects ended children until it has something to tell, and returns nil
// if there is nothing. more says whether to call again before the next SIGCHLD.
func (c *children) reap() (e event, more bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			c.killing = false
			if c.foreground {
				c.foreground = false
				reclaimTerminal()
			}
			return allGone{}, false
		case pid <= 0:
			if c.killing {
				for _, pid := range livingChildren() {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			}
			return nil, false
		}
		if r := slices.Index(c.pids[:], pid); r >= 0 {
			c.pids[r] = 0
			left := role(r) == command && status == 0 && slices.ContainsFunc(livingChildren(), func(pid int) bool { return !slices.Contains(c.pids[:], pid) })
			return ended{role(r), outcome{wait: status, leftChildren: left}}, true
		}
	}
}

// livingChildren lists the children that have not been reaped. Their IDs cannot
// pass to other processes before that, so it is safe to signal them.
func livingChildren() []int {
	if !hasChild(unix.P_ALL, 0) {
		return nil
	}
	entries, _ := os.ReadDir("/proc") // without it, leftovers are waited for
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && hasChild(unix.P_PID, pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// hasChild asks the kernel whether a wait would find a child, and reaps none.
func hasChild(kind, id int) bool {
	return unix.Waitid(kind, id, &unix.Siginfo{}, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
}
