package plugin

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering/control"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// serveShare listens for the processes of a share task's allocation.
func (d *driver) serveShare(s stored) (stop func(), err error) {
	session := func(conn *share.Connection) {
		host := d.watch()
		session := new(s.session())
		session.Accepted = conn.Accepted
		gone := make(chan struct{})
		defer close(gone)
		var isWatcher atomic.Bool
		go sendViews(conn, host, session, &isWatcher, gone)
		for m, ok := conn.Receive(); ok; m, ok = conn.Receive() {
			if !host.steering.Trusts(session) {
				m.Watcher = nil
			}
			isWatcher.Store(m.Watcher != nil)
			host.steering.Tell(session, m)
			host.reporter.Tell(session, m)
		}
		host.steering.End(session)
		host.reporter.Tell(session, share.Message{})
	}
	if stop, err = share.Serve(s.Dir, session); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	stops := []func(){stop, cancel}
	go d.saveViews(ctx, s.Dir)
	for _, dir := range share.Unmounted(s.Dir) {
		// A task for which this fails says itself that it has no share task.
		if stop, err := share.Serve(dir, session); err == nil {
			stops, _ = append(stops, stop), share.Install(dir)
			go d.saveViews(ctx, dir)
		}
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}, nil
}

// saveViews keeps in a shared directory what a run on the host's network needs to start without the plugin.
func (d *driver) saveViews(ctx context.Context, dir string) {
	for monitor := d.watch().monitor; ctx.Err() == nil; {
		declared, changed := monitor.Declared.Get()
		if declared != nil {
			if err := share.SaveView(dir, withoutInstances(share.View{Network: kernel.NetworkNamespace(), Declared: *declared})); err != nil {
				monitor.Log.Warn("cannot save the vips in an allocation's directory", "directory", dir, "error", err)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// sendViews sends the plugin's view at once, and then on every change.
func sendViews(conn *share.Connection, host *host, session *share.Session, isWatcher *atomic.Bool, gone <-chan struct{}) {
	network := kernel.NetworkNamespace()
	for {
		declared, redeclared := host.monitor.Declared.Get()
		reading, read := host.monitor.Readings.Get()
		published, republished := host.steering.Published.Get()
		report, reported := host.reporter.Reports.Get()
		var again <-chan time.Time
		if declared != nil && reading != nil {
			view := share.View{Network: network, Declared: *declared, Reading: *reading, Refusal: host.steering.Refusal(session)}
			if published != nil {
				view.Standings, view.Released, view.Standbys = published.Standings, published.Released[session], published.Standbys[session]
				if published.Rejected[session] {
					view.Rejected = control.Rejection
				}
			}
			if report != nil && isWatcher.Load() {
				view.Report, again = json.RawMessage(*report), time.After(share.KeepAlive)
			}
			if conn.Send(withoutInstances(view)) != nil {
				return
			}
		}
		select {
		case <-redeclared:
		case <-read:
		case <-republished:
		case <-reported:
		case <-again:
		case <-gone:
			return
		}
	}
}

// withoutInstances leaves out what keepalived's config says beyond the VIPs. It
// is not the job's business, and its form may change from release to release.
func withoutInstances(view share.View) share.View {
	view.Declared.VIPs, view.Reading.States = slices.Clone(view.Declared.VIPs), slices.Clone(view.Reading.States)
	for i := range view.Declared.VIPs {
		view.Declared.VIPs[i].Instance = nil
	}
	for i := range view.Reading.States {
		view.Reading.States[i].Instance = nil
	}
	return view
}
