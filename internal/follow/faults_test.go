package follow

import (
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// fault is one step of a history.
type fault struct {
	After time.Duration // since the fault before
	Kind  faultKind
	Host  int
	For   time.Duration
}

type faultKind string

// The faults of every simulation.
const (
	vipMoves      faultKind = "gets the VIP"
	vipVanishes   faultKind = "loses the VIP"
	brainSplits   faultKind = "gets the VIP too"
	vipBlips      faultKind = "has a burst of blips"
	readsFail     faultKind = "cannot read its kernel"
	watcherDies   faultKind = "loses its watcher"
	powerFails    faultKind = "loses power"
	serversCutOff faultKind = "is cut off"
	callsFail     faultKind = "has failing calls"
	callsCrawl    faultKind = "has slow calls"
)

const hostCount = 3

// spans favours the lengths around which the timers and the delays meet.
var spans = rapid.Custom(func(t *rapid.T) time.Duration {
	unit := rapid.SampledFrom([]time.Duration{500 * ms, 50 * ms, 2 * ms, 1500 * ms}).Draw(t, "unit")
	return unit * time.Duration(rapid.IntRange(1, 24).Draw(t, "units"))
})

func faults(more ...faultKind) *rapid.Generator[[]fault] {
	kinds := rapid.SampledFrom(slices.Concat([]faultKind{vipMoves, vipMoves}, more, []faultKind{
		watcherDies, callsCrawl, callsFail, brainSplits, vipVanishes, vipBlips, readsFail, serversCutOff, powerFails,
	}))
	hosts := rapid.IntRange(0, hostCount-1)
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) fault {
		return fault{spans.Draw(t, "after"), kinds.Draw(t, "kind"), hosts.Draw(t, "host"), spans.Draw(t, "for")}
	}), 1, 12)
}

// host is a machine with the one VIP "web" declared, and a watcher.
type host struct {
	link
	software
	name      string
	held, off bool
	// watcher has ended while none runs. reading is its view of the kernel.
	watcher *lifetime
	reading *vip.Reading

	offUntil, deadUntil, blindUntil time.Duration
}

// software is what a simulation runs on a host.
type software interface {
	addressChanged()
	powerChanged()
	watcherStarted()
	readingChanged()
	linkChanged()
}

func newHost(l *timeline, i int) *host {
	return &host{link: link{timeline: l}, name: fmt.Sprint("n", i), held: i == 0, watcher: &lifetime{l, true}}
}

// setHeld changes the kernel. The watcher may be left to find out later.
func (h *host) setHeld(held, noticed bool) {
	if held = held && !h.off; held != h.held {
		h.held = held
		h.log(h.name, "held:", fmt.Sprint(held))
		h.addressChanged()
	}
	if noticed {
		h.readKernel()
	}
}

// readKernel is vip.Monitor.
func (h *host) readKernel() {
	last, blind := h.reading, h.elapsed < h.blindUntil
	switch {
	case h.watcher.ended, last == nil && blind:
		return
	case last == nil || !blind && last.States[0].Held() != h.held:
		state := stateOf("web", h.held, h.now())
		state.Gained = h.held && last != nil
		h.reading = &vip.Reading{States: []vip.State{state}}
	case last.Unknown != blind:
		h.reading = &vip.Reading{States: last.States, Unknown: blind}
	default:
		return
	}
	h.readingChanged()
}

// recover brings back whatever is due.
func (h *host) recover() {
	if h.off && h.elapsed >= h.offUntil {
		h.off = false
		h.log(h.name, "boots")
		h.powerChanged()
	}
	if h.watcher.ended && !h.off && h.elapsed >= h.deadUntil {
		h.watcher, h.reading = &lifetime{timeline: h.timeline}, nil
		h.log(h.name, "starts its watcher")
		h.watcherStarted()
	}
	h.readKernel()
}

// suffer applies a fault of every simulation.
func (h *host) suffer(f fault, all []*host) {
	extend := func(until *time.Duration) { *until = max(*until, h.elapsed+f.For) }
	switch f.Kind {
	case vipMoves:
		for _, other := range all {
			other.setHeld(other == h && h.held, true)
		}
		h.setHeld(true, true)
	case vipVanishes, brainSplits:
		h.setHeld(f.Kind == brainSplits, true)
	case vipBlips:
		// The plugin and the watcher read the kernel apart, so one can miss what the other sees.
		noticed, blips := h.toss(), time.Duration(1+h.random.IntN(8))
		for i := range blips {
			h.after(f.For*i/blips, func() { h.setHeld(!h.held, noticed) })
			h.after(f.For*i/blips+min(3*ms, f.For/blips), func() { h.setHeld(!h.held, true) })
		}
	case readsFail:
		extend(&h.blindUntil)
		h.readKernel()
	case watcherDies:
		extend(&h.deadUntil)
		h.watcher.ended = true
	case powerFails:
		extend(&h.offUntil)
		if !h.off {
			h.off, h.held, h.watcher.ended = true, false, true
			h.powerChanged()
		}
	case serversCutOff:
		extend(&h.cutUntil)
		h.linkChanged()
	case callsFail:
		extend(&h.failingUntil)
	case callsCrawl:
		extend(&h.slowUntil)
	}
	h.after(f.For, h.recover)
}

// inflict starts the hosts, lets them settle and plays the faults. It returns
// when the last has ended. special is given every fault, to apply its own kinds,
// and may change how long they last.
func inflict(l *timeline, hosts []*host, faults []fault, special func(*fault)) {
	for _, h := range hosts {
		h.recover()
	}
	l.runUntil(5 * time.Second)
	var end time.Duration
	for _, f := range faults {
		l.runUntil(l.elapsed + f.After)
		if slices.Contains([]faultKind{vipMoves, vipVanishes, brainSplits}, f.Kind) {
			f.For = 0
		}
		l.log("FAULT:", hosts[f.Host].name, string(f.Kind), "for", f.For.String())
		special(&f)
		end = max(end, l.elapsed+f.For)
		hosts[f.Host].suffer(f, hosts)
	}
	l.runUntil(end)
	l.log("the faults have ended")
}
