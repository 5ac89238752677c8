package plugin

import (
	"slices"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering/control"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// serveShare listens for the processes of a share task's allocation.
func (d *driver) serveShare(s stored) (stop func(), err error) {
	session := func(conn *share.Connection) {
		host := d.watch()
		session := &control.Session{Namespace: s.Namespace, Job: s.Job, Group: s.Group, Allocation: s.Allocation}
		gone := make(chan struct{})
		defer close(gone)
		go sendViews(conn, host, session, gone)
		for report, ok := conn.Receive(); ok; report, ok = conn.Receive() {
			host.candidate.Tell(session, report)
		}
		host.candidate.End(session)
	}
	if stop, err = share.Serve(s.Dir, session); err != nil {
		return nil, err
	}
	stops := []func(){stop}
	for _, dir := range share.Unmounted(s.Dir) {
		// A task for which this fails says itself that it has no share task.
		if stop, err := share.Serve(dir, session); err == nil {
			stops, _ = append(stops, stop), share.Install(dir)
		}
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}, nil
}

// sendViews sends the plugin's view at once, and then on every change.
func sendViews(conn *share.Connection, host *host, session *control.Session, gone <-chan struct{}) {
	network := kernel.NetworkNamespace()
	for {
		declared, redeclared := host.monitor.Declared.Get()
		reading, read := host.monitor.Readings.Get()
		published, republished := host.candidate.Published.Get()
		if declared != nil && reading != nil {
			view := share.View{Network: network, Declared: *declared, Reading: *reading, Refusal: host.candidate.Refusal(session)}
			if published != nil {
				view.Standings, view.Released = published.Standings, published.Released[session]
			}
			if conn.Send(withoutInstances(view)) != nil {
				return
			}
		}
		select {
		case <-redeclared:
		case <-read:
		case <-republished:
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
