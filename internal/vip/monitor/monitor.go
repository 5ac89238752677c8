// Package monitor keeps a Reading of this host's VIPs current. It is the one
// place where a source, the kernel and the saved set are wired together.
package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/saved"
)

// Source says which VIPs to watch.
type Source interface {
	// Follow keeps declared current, and returns when ctx ends or the set can no
	// longer change. earlier is what a previous process watched, if anything.
	Follow(ctx context.Context, earlier vip.Declaration, declared *latest.Value[vip.Declaration], log hclog.Logger)
}

// Doubter is a Source whose set a reload of keepalived can outdate.
type Doubter interface {
	// Doubts is asked when a held VIP's addresses have gone. It reports whether a
	// reload may be replacing them with others. It must be quick, and the set must
	// be stored anew when its answer turns to no.
	Doubts(vip.VIP) bool
}

// Config is what a Monitor needs.
type Config struct {
	Source Source
	// StateFile, if set, keeps the declared set for the next process.
	StateFile string
	// ReadOnly leaves the StateFile as it is.
	ReadOnly bool
	// OnRead, if set, is told the outcome of every read of the kernel. One
	// follows each change of the declared set.
	OnRead func(vip.Declaration, error)
	Log    hclog.Logger
}

// Monitor turns a Source and the kernel into Readings.
type Monitor struct {
	Config
	// Earlier is what the previous process watched.
	Earlier  vip.Declaration
	Declared latest.Value[vip.Declaration]
	// Readings gets its first value after the first full read, then each change.
	Readings latest.Value[vip.Reading]

	tracker tracker
	retry   time.Duration
}

// New returns a Monitor that has read its StateFile, and starts nothing.
func New(config Config) *Monitor {
	m := &Monitor{Config: config}
	if m.StateFile != "" {
		var err error
		if m.Earlier, err = saved.Restore(m.StateFile); err != nil {
			m.Log.Warn("cannot read the previous process's vips", "error", err)
		}
	}
	return m
}

// Run blocks until ctx ends. No error stops it.
func (m *Monitor) Run(ctx context.Context) {
	m.tracker.doubter, _ = m.Source.(Doubter)
	var others sync.WaitGroup
	others.Go(func() { m.Source.Follow(ctx, m.Earlier, &m.Declared, m.Log) })
	if m.StateFile != "" && !m.ReadOnly {
		others.Go(func() { saved.Keep(ctx, m.StateFile, &m.Declared, m.Log) })
	}
	m.watchKernel(ctx)
	others.Wait()
}

// ReadOnce returns one Reading, for commands that then exit.
func ReadOnce(vips []vip.VIP) (*vip.Reading, error) {
	t := tracker{declared: vip.Declaration{VIPs: vips}}
	for giveUp := time.Now().Add(3 * time.Second); ; {
		wait := retryFirst
		h, err := kernel.Read(t.needsVRRP())
		if err == nil {
			var r *vip.Reading
			if r, wait = t.observe(h, time.Now()); r != nil {
				return r, nil
			}
		} else if time.Now().After(giveUp) {
			return nil, err
		}
		time.Sleep(wait)
	}
}
