package run

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/printable"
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
	// quietFor is how long run waits for a view before it says what it lacks.
	quietFor = 5 * time.Second
)

// Connect gives config a view of the host's VIPs that stays current until ctx ends.
func (config *Config) Connect(ctx context.Context) error {
	settings := config.VIPs
	say := func(line string) { fmt.Fprintln(config.Log, "nomad-vip:", printable.Line(line)) }
	// The log belongs to the user's program.
	own := monitor.Config{Log: hclog.NewNullLogger(), ReadOnly: true}
	if settings.Declares() || settings.Qualifies() {
		var err error
		if own.Source, err = source.New(settings); err != nil {
			return err
		}
	}
	plugin := share.Find(os.Getenv("NOMAD_ALLOC_DIR"))
	if plugin == nil {
		if own.Source == nil {
			own.Source, _ = source.New(settings) // there is nothing in them to refuse
		}
		// Where it can be read, the plugin's file tells whether keepalived has loaded its config.
		own.StateFile = saved.PluginPath("driver")
		view := monitor.New(own)
		config.Readings = &view.Readings
		go view.Run(ctx)
		if config.Steer {
			say("not steering: the allocation has no share task")
		}
		time.AfterFunc(quietFor, func() { warnOfNoKeepalived(config.Name, config.Readings, say) })
		return nil
	}

	go plugin.Run(ctx)
	if own.Source == nil {
		own.Source = plugin
	}
	view := monitor.New(own)
	config.Readings = &view.Readings
	go readThrough(ctx, plugin, view)
	time.AfterFunc(quietFor, func() {
		if heard, _ := plugin.Views.Get(); heard == nil {
			say("waiting for the plugin: the allocation's share task does not answer")
		}
	})
	config.Report = func(phase share.Phase) {
		run := &share.Run{Phase: phase, Run: hostreport.Run{
			VIP: config.Name, Task: os.Getenv("NOMAD_TASK_NAME"),
			Backup: config.Backup, Promotes: config.Promote != nil, DeclaresVIPs: settings.Declares(),
		}}
		plugin.Tell(func(m *share.Message) {
			if config.Steer {
				m.Run = run
			} else {
				m.UnsteeredRun = run
			}
		})
	}
	if config.Steer {
		steerThrough(ctx, plugin, config, say)
	}
	return nil
}

// readThrough fills view.Readings. On the host's network the process reads the
// kernel itself, and then needs no plugin. Anywhere else it takes the plugin's word.
func readThrough(ctx context.Context, plugin *share.Client, view *monitor.Monitor) {
	first, err := plugin.Views.Wait(ctx)
	if err != nil {
		return
	}
	if first.Network == kernel.NetworkNamespace() {
		view.Run(ctx)
		return
	}
	eachView(ctx, plugin, func(v *share.View) bool {
		view.Readings.Set(v.Reading)
		return true
	})
}

// warnOfNoKeepalived keeps a run in a container's own network from waiting in silence.
func warnOfNoKeepalived(name string, readings *latest.Value[vip.Reading], say func(string)) {
	if reading, _ := readings.Get(); reading != nil {
		if state, _ := reading.Find(name); state.Held() {
			return
		}
	}
	if sockets, err := kernel.ReadVRRP(); err == nil && sockets == "" {
		say("no keepalived runs in this network namespace. If it is not the host's, the VIP will never be seen here: add a share task to the group")
	}
}

// steerThrough has the supervisor wait for a handover, and says when steering is refused.
func steerThrough(ctx context.Context, plugin *share.Client, config *Config, say func(string)) {
	name := config.Name
	config.HandOver = func() <-chan struct{} {
		wait, release := context.WithTimeout(ctx, handOverLimit)
		go func() {
			defer release()
			eachView(wait, plugin, func(v *share.View) bool { return !v.Released && v.Refusal == "" })
		}()
		return wait.Done()
	}
	config.Rejections = make(chan string)
	var said, rejected string
	go eachView(ctx, plugin, func(v *share.View) bool {
		if v.Rejected != rejected {
			rejected = v.Rejected
			config.Rejections <- rejected
		}
		refusal := v.Refusal
		if state, _ := v.Reading.Find(name); refusal == "" && v.Standings[state.Name].Steering == vip.SteeringUntracked {
			refusal = "keepalived does not track this VIP's file: `nomad-vip doctor` prints the lines to add"
		}
		if refusal != said && refusal != "" {
			say("not steering: " + refusal)
		}
		said = refusal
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
