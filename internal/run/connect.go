package run

import (
	"context"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
	"github.com/nomadvip/nomad-vip/internal/vip/saved"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

const (
	// handOverLimit is the longest that a stop waits for the VIP to leave.
	handOverLimit = 2 * time.Second
	// keepalivedTimeout is how long a run with no share task waits before it says that it sees no keepalived.
	keepalivedTimeout = 5 * time.Second
)

// Connect gives config a view of the host's VIPs that stays current until ctx ends.
func (config *Config) Connect(ctx context.Context) (err error) {
	plugin := share.Find(os.Getenv("NOMAD_ALLOC_DIR"))
	r := &reader{plugin: plugin, events: make(chan event, 8)}
	config.Readings, config.events = &r.readings, r.events

	if config.Lease != 0 {
		if config.keeper, err = newKeeper(config); err != nil {
			return err
		}
	}

	// The log belongs to the user's program.
	own := monitor.Config{Source: plugin, Log: hclog.NewNullLogger(), ReadOnly: true, OnRead: r.noteRead}
	if r.ownVIPs = plugin == nil || config.VIPs.Declares() || config.VIPs.Qualifies(); r.ownVIPs {
		if own.Source, err = source.New(config.VIPs); err != nil {
			return err
		}
	}
	if plugin == nil {
		// Where it can be read, the plugin's file tells whether keepalived has loaded its config.
		own.StateFile = saved.PluginPath("driver")
		if config.Steer {
			config.events <- say("not steering: the allocation has no share task")
		}
		time.AfterFunc(keepalivedTimeout, config.warnOfNoKeepalived)
	} else {
		go plugin.Run(ctx)
		config.reportTo(plugin)
		if config.Steer {
			config.steerThrough(ctx, plugin)
		}
		if config.Release != nil {
			go config.passOnReleaseRequests(ctx, plugin)
		}
	}
	m := monitor.New(own)
	r.kernelReadings, r.readKernel = &m.Readings, m.Run
	go r.run(ctx)
	return nil
}

// warnOfNoKeepalived keeps a run in a container's own network from waiting in silence.
func (config *Config) warnOfNoKeepalived() {
	if reading, _ := config.Readings.Get(); reading != nil {
		if state, _ := reading.Find(config.Name); state.Held() {
			return
		}
	}
	if sockets, err := kernel.ReadVRRP(); err == nil && sockets == "" {
		config.events <- say("no keepalived runs in this network namespace. If it is not the host's, the VIP will never be seen here: add a share task to the group")
	}
}

func (config *Config) reportTo(plugin *share.Client) {
	config.Report = func(s Status) {
		run := &share.Run{Phase: s.Phase, Role: s.Role, Run: hostreport.Run{
			VIP: config.Name, Task: os.Getenv("NOMAD_TASK_NAME"),
			Backup: config.Backup, Promotes: config.Promote != nil, DeclaresVIPs: config.VIPs.Declares(),
		}}
		if config.keeper != nil {
			run.Lease, run.LeaseState = config.keeper.path, s.Lease
		}
		plugin.Tell(func(m *share.Message) {
			if config.Steer {
				m.Run = run
			} else {
				m.UnsteeredRun = run
			}
		})
	}
}

// steerThrough has the supervisor wait for a handover, and tells it when steering
// is refused or its version is rejected.
func (config *Config) steerThrough(ctx context.Context, plugin *share.Client) {
	config.HandOver = func() {
		wait, cancel := context.WithTimeout(ctx, handOverLimit)
		defer cancel()
		eachView(wait, plugin, func(v *share.View) bool { return !v.Released && v.Refusal == "" })
	}
	var lastRefusal, lastRejected string
	go eachView(ctx, plugin, func(v *share.View) bool {
		refusal := v.Refusal
		if state, _ := v.Reading.Find(config.Name); refusal == "" && v.Standings[state.Name].Steering == vip.SteeringUntracked {
			refusal = "keepalived does not track this VIP's file: `nomad-vip doctor` prints the lines to add"
		}
		if refusal != lastRefusal && refusal != "" {
			config.events <- say("not steering: " + refusal)
		}
		if v.Rejected != lastRejected {
			config.events <- rejected{v.Rejected}
		}
		lastRefusal, lastRejected = refusal, v.Rejected
		return true
	})
}

// passOnReleaseRequests is not only for -steer, since another job may move the VIP.
func (config *Config) passOnReleaseRequests(ctx context.Context, plugin *share.Client) {
	var last int
	eachView(ctx, plugin, func(v *share.View) bool {
		if v.Standbys != last {
			last = v.Standbys
			config.events <- releaseAsked{last}
		}
		return true
	})
}

// eachView calls visit with the plugin's view as it changes, while visit returns true.
func eachView(ctx context.Context, plugin *share.Client, visit func(*share.View) bool) {
	for {
		view, changed := plugin.Views.Get()
		if view != nil && !visit(view) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
