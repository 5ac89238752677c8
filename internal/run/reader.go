package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

const (
	// pluginTimeout is how long the plugin has to answer before its saved view is used.
	pluginTimeout = 250 * time.Millisecond
	// readingTimeout is how long run goes without a first reading before it says why.
	readingTimeout = 2 * time.Second
	// readFailures in a row make the kernel count as unreadable.
	readFailures = 3
)

// reader takes the readings from the kernel where the process is on the host's
// network and may read it, and otherwise from the plugin.
type reader struct {
	plugin *share.Client // nil without a share task
	// readKernel keeps kernelReadings current, and calls noteRead after each read.
	readKernel     func(context.Context)
	kernelReadings *latest.Value[vip.Reading]
	// unreadable has the error while the kernel counts as unreadable, and otherwise nil.
	unreadable latest.Value[error]
	failures   int
	// readAt is when the kernel was last read whole. ownVIPs means that the plugin may know other VIPs than this process.
	readAt  latest.Value[time.Time]
	ownVIPs bool

	readings latest.Value[vip.Reading]
	events   chan event
}

func (r *reader) noteRead(_ vip.Declaration, err error) {
	switch {
	case err == nil:
		if r.failures >= readFailures {
			r.unreadable.Set(nil)
		}
		r.failures = 0
		r.readAt.Set(time.Now())
	case errors.Is(err, syscall.EINTR): // a change tore the dump, and a later one will be whole
	default:
		if r.failures++; r.failures == readFailures {
			r.unreadable.Set(err)
		}
	}
}

// run keeps readings current until ctx ends.
func (r *reader) run(ctx context.Context) {
	network, started := kernel.NetworkNamespace(), false
	views, pluginLate, readingLate := &latest.Value[share.View]{}, time.After(pluginTimeout), time.After(readingTimeout)
	if r.plugin != nil {
		views = &r.plugin.Views
	}
	var last *vip.Reading
	for {
		view, viewChanged := views.Get()
		reading, kernelChanged := r.kernelReadings.Get()
		unreadable, unreadableChanged := r.unreadable.Get()
		onHost := r.plugin == nil || view != nil && view.Network == network
		if onHost && !started {
			started = true
			go r.readKernel(ctx)
		}
		if view != nil && (!onHost || unreadable != nil && *unreadable != nil || r.pluginIsAhead(reading, view)) {
			reading = &view.Reading
		}
		if reading != last && reading != nil && (last != nil || !reading.Unknown) {
			last = reading
			r.readings.Set(*reading)
		}
		select {
		case <-viewChanged:
		case <-kernelChanged:
		case <-unreadableChanged:
		case <-pluginLate:
			if r.plugin != nil {
				r.plugin.UseSavedView()
			}
		case <-readingLate:
			r.explain(last != nil)
		case <-ctx.Done():
			return
		}
	}
}

// pluginIsAhead reports whether the plugin has seen a VIP come or go since this process last managed
// to read the kernel. While addresses churn, most dumps are torn, and the two get a whole one at different times.
func (r *reader) pluginIsAhead(own *vip.Reading, view *share.View) bool {
	readAt, _ := r.readAt.Get()
	return own != nil && own.Unknown && readAt != nil && !r.ownVIPs &&
		slices.ContainsFunc(view.Reading.States, func(s vip.State) bool { return s.Since.After(*readAt) })
}

// explain says what the process lacks, and ends it if it has no reading and waiting would not help.
func (r *reader) explain(hasReading bool) {
	var kernelErr error
	if last, _ := r.unreadable.Get(); last != nil {
		kernelErr = *last
	}
	if r.plugin == nil {
		if !hasReading && kernelErr != nil {
			r.events <- gaveUp{fmt.Errorf("cannot read the host's addresses, and the group has no share task to ask: %w", kernelErr)}
		}
		return
	}
	if kernelErr != nil {
		r.events <- say("the VIP's state comes from the plugin, since the kernel cannot be read: " + kernelErr.Error())
	}
	denied := r.plugin.Denied()
	switch {
	case denied != nil && hasReading:
		r.events <- say("not reporting or steering: " + denied.Error())
	case denied != nil:
		r.events <- gaveUp{fmt.Errorf("only the plugin can say where the VIP is, and %w", denied)}
	case !hasReading:
		r.events <- say("waiting for the plugin: the allocation's share task has not said where the VIP is")
	}
}
