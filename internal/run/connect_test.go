package run

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/run/cmdline"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestASteeringRunInItsOwnNetworkGoesByThePlugin(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	t.Setenv("NOMAD_ALLOC_DIR", dir)
	t.Setenv("NOMAD_TASK_NAME", "proxy")
	view := share.View{Network: "the host's", Reading: readingOf("web", vip.Held)}
	heard, release := make(chan share.Run, 1), make(chan struct{})
	stop, err := share.Serve(dir, func(conn *share.Connection) {
		_ = conn.Send(view) // a failure shows as a wait that does not end
		if report, _ := conn.Receive(); report.Run != nil {
			heard <- *report.Run
		}
		select {
		case <-release:
			view.Released = true
			_ = conn.Send(view)
		case <-ctx.Done():
		}
		<-ctx.Done()
	})
	must(err)
	defer stop()

	config := Config{Options: cmdline.Options{Name: "web", Steer: true}, Log: io.Discard}
	must(config.Connect(ctx))
	reading, err := config.Readings.Wait(ctx)
	must(err)
	if state, _ := reading.Find("web"); !state.Held() {
		t.Errorf("the reading is %+v", reading)
	}

	config.Report(Status{Phase: share.Stopping})
	select {
	case run := <-heard:
		if run.VIP != "web" || run.Task != "proxy" || run.Phase != share.Stopping {
			t.Errorf("the plugin heard %+v", run)
		}
	case <-ctx.Done():
		t.Fatal("the plugin heard nothing")
	}

	// Until the plugin releases it, a stop waits for as long as it may.
	began := time.Now()
	if config.HandOver(); time.Since(began) < handOverLimit || ctx.Err() != nil {
		t.Errorf("the stop waited for %s", time.Since(began))
	}
	close(release)
	for began = time.Now(); ; began = time.Now() {
		if config.HandOver(); ctx.Err() != nil {
			t.Fatal("a stop that is released still waits")
		} else if time.Since(began) < handOverLimit {
			break
		}
	}
}
