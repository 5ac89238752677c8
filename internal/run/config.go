// Package run is `nomad-vip run`. It runs a program exactly while this host holds a VIP.
//
// Every decision is made by step, a pure function. Run feeds it readings,
// signals, exits and the time, and carries out what it answers.
package run

import (
	"io"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/run/cmdline"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Config says what to run, and for which VIP.
type Config struct {
	cmdline.Options
	// Readings may get its first value late. Nothing starts before that.
	Readings *latest.Value[vip.Reading]
	// Log gets one line for each change.
	Log io.Writer
	// Report, if set, is told each change. It must not block for long.
	Report func(Status)
	// OpenLease returns the variable that has the lease. It is needed only with one.
	OpenLease func(namespace, path string) (Store, error)
	// HandOver, if set, is called when a stop signal comes while Command runs on
	// the VIP's holder. Command gets the signal once the VIP has left, the
	// call has returned or a second stop signal has come.
	HandOver func()

	// events has what other goroutines tell the supervisor.
	events chan event
	// keeper is nil without a lease.
	keeper *keeper
}

// Status is what the supervisor tells the plugin.
type Status struct {
	Phase share.Phase
	Lease hostreport.LeaseState
	share.Role
}

// role is what a child process is for. All but the command are helpers.
type role int

const (
	command role = iota
	verify
	check
	promote
	demote
	release
	ready
	roles // how many there are
)

// String returns the word that the user knows the role by.
func (r role) String() string {
	return [roles]string{"COMMAND", "-verify", "-check", "-promote", "-demote", "-release", "-ready"}[r]
}

func (config *Config) words() [roles][]string {
	return [roles][]string{config.Command, config.Verify, config.Check, config.Promote, config.Demote, config.Release, config.Ready}
}

// rules is the part of a Config that decisions depend on.
type rules struct {
	name                                string
	backup, verify, check, hooks, steer bool
	ready, releases, leased             bool
	killSignal, stopSignal              syscall.Signal
	killTimeout                         time.Duration
}

func (config *Config) rules() rules {
	return rules{
		name: config.Name, backup: config.Backup, verify: config.Verify != nil, check: config.Check != nil, hooks: config.Promote != nil,
		steer: config.HandOver != nil, killSignal: config.KillSignal, stopSignal: config.StopSignal, killTimeout: config.KillTimeout,
		ready: config.Ready != nil, releases: config.Release != nil, leased: config.Lease != 0,
	}
}
