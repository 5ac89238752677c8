package run

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// readerRig is a reader whose kernel and plugin the test plays.
type readerRig struct {
	*testing.T
	*reader
}

func withReader(t *testing.T, plugin *share.Client, scenario func(readerRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &reader{plugin: plugin, events: make(chan event, 8), kernelReadings: &latest.Value[vip.Reading]{}, readKernel: func(context.Context) {}}
		go r.run(t.Context())
		scenario(readerRig{t, r})
	})
}

func (r readerRig) failReads(n int, err error) {
	for range n {
		r.noteRead(vip.Declaration{}, fmt.Errorf("reading: %w", err))
	}
}

// expect checks the reason that the supervisor has been given; empty for none.
func (r readerRig) expect(want vip.Reason) {
	r.Helper()
	synctest.Wait()
	var got vip.Reason
	if reading, _ := r.readings.Get(); reading != nil {
		got = reading.States[0].Reason
	}
	if got != want {
		r.Fatalf("got %q, want %q", got, want)
	}
}

// told returns the events that have come by the time that the reader explains itself.
func (r readerRig) told() (text string) {
	time.Sleep(readingTimeout)
	for synctest.Wait(); len(r.events) > 0; {
		e := <-r.events
		if failure, ok := e.(gaveUp); ok {
			e = say("gave up: " + failure.err.Error())
		}
		text += fmt.Sprintln(e)
	}
	return text
}

func TestThePluginsWordIsTakenOnlyWhileTheKernelCannotBeRead(t *testing.T) {
	withReader(t, &share.Client{}, func(r readerRig) {
		r.plugin.Views.Set(share.View{Network: kernel.NetworkNamespace(), Reading: readingOf("web", vip.Held)})
		r.failReads(100, netlink.ErrDumpInterrupted)
		r.failReads(readFailures-1, syscall.EACCES)
		r.expect("")
		r.failReads(1, syscall.EACCES)
		r.expect(vip.Held)
		if told := r.told(); told != "the VIP's state comes from the plugin, since the kernel cannot be read: reading: permission denied\n" {
			r.Error(told)
		}

		r.noteRead(vip.Declaration{}, nil)
		r.kernelReadings.Set(readingOf("web", vip.Absent))
		r.expect(vip.Absent)
		r.failReads(1, syscall.EACCES)
		r.expect(vip.Absent)
	})
}

func TestWhileDumpsAreTornOnlyANewerWordOfThePluginCounts(t *testing.T) {
	withReader(t, &share.Client{}, func(r readerRig) {
		pluginGains := func() {
			held := readingOf("web", vip.Held)
			held.States[0].Since = time.Now()
			r.plugin.Views.Set(share.View{Network: kernel.NetworkNamespace(), Reading: held})
			time.Sleep(time.Millisecond)
		}
		readThenTear := func() {
			r.noteRead(vip.Declaration{}, nil)
			absent := readingOf("web", vip.Absent)
			r.kernelReadings.Set(absent)
			r.expect(vip.Absent)
			absent.Unknown = true
			r.kernelReadings.Set(absent)
			time.Sleep(time.Millisecond)
		}
		pluginGains()
		readThenTear()
		r.expect(vip.Absent) // the plugin may have been frozen since
		pluginGains()
		r.expect(vip.Held)
		readThenTear()
		r.expect(vip.Absent)
	})
}

func TestWithoutAReadingItSaysWhy(t *testing.T) {
	for _, c := range []struct {
		plugin *share.Client
		err    error
		want   string
	}{
		{nil, syscall.EACCES, "gave up: cannot read the host's addresses, and the group has no share task to ask: reading: permission denied\n"},
		{nil, netlink.ErrDumpInterrupted, ""},
		{&share.Client{}, netlink.ErrDumpInterrupted, "waiting for the plugin: the allocation's share task has not said where the VIP is\n"},
	} {
		withReader(t, c.plugin, func(r readerRig) {
			r.failReads(readFailures, c.err)
			if told := r.told(); told != c.want {
				r.Errorf("got %q, want %q", told, c.want)
			}
		})
	}
}

// connectTo runs the real Connect, with a saved view that declares "web". The
// plugin says what it is given, and with no view is as good as frozen.
func connectTo(t *testing.T, savedNetwork string, view *share.View) *Config {
	r, shared := &rig{T: t}, t.TempDir()
	t.Setenv("NOMAD_ALLOC_DIR", shared)
	stop, err := share.Serve(shared, func(c *share.Connection) {
		if view != nil {
			_ = c.Send(*view)
		}
		<-t.Context().Done()
	})
	r.check(err)
	t.Cleanup(stop)
	declared := vip.Declaration{VIPs: []vip.VIP{{Name: "web", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.10")}}}}
	r.check(share.SaveView(shared, share.View{Network: savedNetwork, Declared: declared}))
	config := &Config{Log: os.Stderr}
	config.Name, config.Steer = "web", true
	r.check(config.Connect(t.Context()))
	return config
}

func TestAFrozenPluginHoldsUpOnlyARunOnAnotherNetwork(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	reading, err := connectTo(t, kernel.NetworkNamespace(), nil).Readings.Wait(ctx)
	if err != nil || reading.Unknown || reading.States[0].Reason != vip.Absent {
		t.Fatalf("got %+v, %v", reading, err)
	}

	bridged := connectTo(t, "another", nil)
	told := fmt.Sprint(<-bridged.events)
	if reading, _ := bridged.Readings.Get(); reading != nil || !strings.HasPrefix(told, "waiting for the plugin") {
		t.Errorf("got %+v, and was told %q", reading, told)
	}
}

func TestARejectionReachesTheSupervisor(t *testing.T) {
	config := connectTo(t, "another", &share.View{Rejected: "version 2 crashed"})
	select {
	case e := <-config.events:
		if e != (rejected{"version 2 crashed"}) {
			t.Errorf("got %#v", e)
		}
	case <-time.After(timeout):
		t.Error("it was told nothing")
	}
}
