// Package supervise runs a program exactly while this host holds a VIP.
//
// Every decision is made by step, a pure function. Run feeds it readings,
// signals, exits and the time, and carries out what it answers.
package supervise

import (
	"io"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Config says what to run, and for which VIP.
type Config struct {
	// Name is the VIP's name, as Reading.Find takes it.
	Name string
	// Readings may get its first value late. Nothing starts before that.
	Readings *latest.Value[vip.Reading]

	// Command is a program and its arguments, and so are the four after it,
	// which may be nil. Promote and Demote are given together, and never with Backup.
	Command, Verify, Check, Promote, Demote []string
	// Backup runs Command while the host does not hold the VIP.
	Backup bool
	// KillSignal asks Command to end when it must not run any longer. After
	// KillTimeout all that it started is killed.
	KillSignal  syscall.Signal
	KillTimeout time.Duration

	// Log gets one line for each change.
	Log io.Writer
	// Report, if set, is told each change of phase. It must not block for long.
	Report func(Phase)
	// HandOver, if set, is called when a stop signal comes while Command runs on
	// the VIP's holder. Command gets the signal once the VIP has left, the
	// channel has closed or a second stop signal has come. It must not block.
	HandOver func() <-chan struct{}
}

// Phase is how far the supervisor is from serving for the VIP.
type Phase string

// The phases. After Stopping only Failing can follow, and after that nothing.
const (
	// Starting could not take over yet: the VIP has not been read, Verify has
	// not passed, or the hook for the present state has still to succeed.
	Starting Phase = "starting"
	// Ready could take over. It lasts through the first tries of Promote.
	Ready Phase = "ready"
	// Active has started Command, or with hooks has promoted it.
	Active Phase = "active"
	// Proven has been active for ten seconds, and Check, if any, has passed.
	Proven Phase = "proven"
	// Failing means that Command ended by itself, or that Verify or Check
	// failed. It is reported before anything is cleaned up.
	Failing Phase = "failing"
	// Stopping means that a stop signal has come.
	Stopping Phase = "stopping"
)

// role is what a child process is for. All but the command are helpers.
type role int

const (
	command role = iota
	verify
	check
	promote
	demote
	roles // how many there are
)

// String returns the word that the user knows the role by.
func (r role) String() string {
	return [roles]string{"COMMAND", "-verify", "-check", "-promote", "-demote"}[r]
}

func (c Config) words() [roles][]string {
	return [roles][]string{c.Command, c.Verify, c.Check, c.Promote, c.Demote}
}

// rules is the part of a Config that decisions depend on.
type rules struct {
	name                                string
	backup, verify, check, hooks, steer bool
	killSignal                          syscall.Signal
	killTimeout                         time.Duration
}

func (c Config) rules() rules {
	return rules{
		name: c.Name, backup: c.Backup, verify: c.Verify != nil, check: c.Check != nil, hooks: c.Promote != nil,
		steer: c.HandOver != nil, killSignal: c.KillSignal, killTimeout: c.KillTimeout,
	}
}
