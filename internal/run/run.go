package run

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/lease"
	"github.com/nomadvip/nomad-vip/internal/share"
)

// Run supervises the command until it ends by itself, a stop signal has taken
// effect, or something fails. It returns the status to exit with: the command's
// own, 0 if it was not running, or 1 with an error.
//
// Run takes over the process. It handles its signals from then on, reaps all
// its children, and leaves no descendant alive, whoever started it.
func Run(config Config) (exitStatus int, err error) {
	// The kernel sends a child's parent-death signal when the thread that
	// started it ends, so that thread must last as long as the children do.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	l := loop{Config: config, signals: make(chan os.Signal, 16), exits: make(chan os.Signal, 1), resumed: make(chan os.Signal, 1)}
	signal.Notify(l.signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT,
		syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH)
	if l.StopSignal != 0 {
		signal.Notify(l.signals, l.StopSignal)
	}
	signal.Notify(l.exits, syscall.SIGCHLD)
	// Losing the reader of the log must not end the service. Unlike Ignore,
	// this is not inherited by the children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if l.Report == nil {
		l.Report = func(Status) {}
	}

	l.Report(Status{Phase: share.Starting})
	if l.children, err = newChildren(config.words()); err != nil {
		l.Report(Status{Phase: share.Failing})
		return 1, err
	}
	defer l.children.close()
	l.log = newLog(config.Log)
	defer l.log.close()

	reading, changed := l.Readings.Get()
	if l.changed = changed; reading != nil {
		l.queue = append(l.queue, l.read())
	}
	s := newState(config.rules())
	if l.keeper != nil {
		if l.watchdog, err = newWatchdog(); err != nil {
			l.Report(Status{Phase: share.Failing})
			return 1, fmt.Errorf("cannot set the timers that enforce the lease: %w", err)
		}
		signal.Notify(l.resumed, syscall.SIGCONT)
		s.lease = l.keeper.first
		defer l.keeper.start()()
	}
	for !s.done() {
		var actions []action
		e := l.next(s.wakeAt())
		s, actions = step(s, e, now())
		l.perform(actions)
	}
	return s.status, s.err
}

// loop connects step to the world. It decides nothing.
type loop struct {
	Config
	children *children
	log      *log
	watchdog watchdog

	signals, exits, resumed chan os.Signal
	changed                 <-chan struct{}
	// queue has the events that are known without waiting.
	queue []event
	// mayReap is set from a SIGCHLD until there is nothing more to reap.
	mayReap bool
}

// next waits for an event, but only until wakeAt if that is set.
func (l *loop) next(wakeAt time.Time) event {
	if len(l.queue) > 0 {
		e := l.queue[0]
		l.queue = l.queue[1:]
		return e
	}
	var wake <-chan time.Time
	if !wakeAt.IsZero() {
		timer := time.NewTimer(wakeAt.Sub(now()))
		defer timer.Stop()
		wake = timer.C
	}
	for {
		// An exit can lead to a start, which must not rest on an old reading.
		select {
		case <-l.changed:
			return l.read()
		default:
		}
		if l.mayReap {
			var e event
			if e, l.mayReap = l.children.reap(); e != nil {
				return e
			}
		}
		select {
		case <-l.changed:
			return l.read()
		case <-l.exits:
			l.mayReap = true
		case received := <-l.signals:
			return l.signalEvent(received.(syscall.Signal))
		case e := <-l.events:
			return e
		case <-wake:
			return timePassed{}
		case <-l.resumed:
			return timePassed{}
		}
	}
}

func (l *loop) signalEvent(received syscall.Signal) event {
	if l.StopsOn(received) {
		return stopAsked{received}
	}
	return signalled{received}
}

func (l *loop) read() event {
	reading, changed := l.Readings.Get()
	l.changed = changed
	if found, declared := reading.Find(l.Name); declared {
		l.children.setVIP(found.Name, found.Addresses[0])
	}
	return newReading{reading}
}

func (l *loop) perform(actions []action) {
	for _, a := range actions {
		switch a := a.(type) {
		case start:
			if err := l.children.start(a); err != nil {
				l.queue = append(l.queue, ended{a.role, outcome{startErr: err}})
				if a.role == command {
					return // the rest would tell of a start that did not happen
				}
			}
		case passOn:
			l.children.passOn(a.signal)
		case askToEnd:
			l.children.askToEnd(a.role, a.signal)
		case askLeftoversToEnd:
			l.children.askLeftoversToEnd(a.signal, a.spareGroup)
		case killAll:
			l.children.killAll()
			l.mayReap = true
		case handOver:
			go func() {
				l.HandOver()
				l.events <- handOverEnded{}
			}()
		case report:
			l.Report(Status(a))
		case writeLease:
			go l.keeper.write(lease.Stored(a))
		case saveNote:
			l.keeper.notes.Set(lease.Note(a))
		case setDeadline:
			l.watchdog.set(a.at)
		case say:
			l.log.add(string(a))
		}
	}
}
