package steering

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// The model has VRRP at keepalived's default interval, with the example's weight.
const (
	advert       = time.Second
	weight       = 150
	restartDelay = 2 * time.Second
)

// world is some hosts on one network, with a clock that jumps from event to event.
type world struct {
	now     time.Time
	hosts   []*host
	preempt bool
	events  []event
	// serial and target are the latest request.
	serial uint64
	target *host

	// moves has the time of each arrival of the VIP, and outages each time for which no host had it.
	moves     []time.Time
	outages   []time.Duration
	heldUntil time.Time
	log       []string
	// onFault is called when a host has been put in FAULT.
	onFault func(*host)
}

type event struct {
	at time.Time
	do func()
}

// host has keepalived, a plugin, a watcher and one `run -steer`.
type host struct {
	*world
	name     string
	priority int

	keepalived, master bool
	// epoch cancels keepalived's timer when it is set anew.
	epoch      int
	file       int
	faultSince time.Time

	plugin, watcher bool
	state           State
	wakeAt          time.Time
	// heardAtStart is the serial that the watcher found when it started.
	heardAtStart uint64

	// phase is Gone while the task is not running. life cancels its timers.
	phase            share.Phase
	life, allocation int
	crashes          bool

	eligible bool
	// published is the standing as the servers have it, lag after it changed.
	published vip.Standing
	lag       time.Duration
}

func newWorld(hosts int, preempt bool) *world {
	w := &world{now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), preempt: preempt}
	for i := range hosts {
		h := &host{
			world: w, name: fmt.Sprint("n", i+1), priority: 102 - 2*i, lag: time.Duration(5+2*i) * time.Second,
			plugin: true, watcher: true, eligible: true, phase: Gone,
		}
		w.hosts = append(w.hosts, h)
	}
	for _, h := range w.hosts {
		h.setKeepalived(true)
		h.startTask()
	}
	w.run(time.Minute)
	w.moves, w.outages = nil, nil
	return w
}

func (w *world) after(d time.Duration, do func()) {
	e := event{w.now.Add(d), do}
	i, _ := slices.BinarySearchFunc(w.events, e, func(a, b event) int {
		return cmp.Or(a.at.Compare(b.at), -1) // after those of the same time
	})
	w.events = slices.Insert(w.events, i, e)
}

func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for len(w.events) > 0 && !w.events[0].at.After(end) {
		e := w.events[0]
		w.events, w.now = w.events[1:], e.at
		e.do()
	}
	w.now = end
}

func (w *world) note(h *host, text string) {
	w.log = append(w.log, fmt.Sprint(w.now.Format("15:04:05.000 "), h.name, " ", text))
}

func (w *world) holders() []*host {
	return slices.DeleteFunc(slices.Clone(w.hosts), func(h *host) bool { return !h.master })
}

func (w *world) adviseAll() {
	for _, h := range w.hosts {
		h.step()
	}
}

func (w *world) request(target *host) {
	w.serial, w.target = w.serial+1, target
	w.adviseAll()
}

// VRRP.

func (h *host) electable() bool { return h.keepalived && h.file != ValueFault }
func (h *host) effective() int  { return min(max(h.priority+weight*h.file, 1), 254) }
func (h *host) skew() time.Duration {
	return time.Duration(256-h.effective()) * advert / 256
}

func (h *host) setTimer(d time.Duration) {
	h.epoch++
	epoch := h.epoch
	h.after(d, func() {
		if h.epoch == epoch && h.electable() {
			h.setMaster(true)
			h.advertise(h.effective())
			h.setTimer(advert)
		}
	})
}

func (h *host) advertise(priority int) {
	for _, peer := range h.hosts {
		switch {
		case peer == h || !peer.electable():
		case priority == 0:
			peer.setTimer(peer.skew())
		case priority >= peer.effective() || !h.preempt && !peer.master:
			peer.setMaster(false)
			peer.setTimer(3*advert + peer.skew())
		}
	}
}

// reconfigure applies a change that may let the host into the election, or take it out.
func (h *host) reconfigure(change func()) {
	was := h.electable()
	change()
	switch {
	case h.electable() && !was:
		h.setTimer(3*advert + h.skew())
	case !h.electable() && h.master:
		h.setMaster(false)
		h.advertise(0)
	}
}

func (h *host) setKeepalived(on bool) {
	h.reconfigure(func() { h.keepalived = on })
	h.step()
}

func (h *host) setMaster(master bool) {
	if h.master == master {
		return
	}
	h.note(h, fmt.Sprint("master ", master))
	if master && len(h.holders()) == 0 {
		h.outages = append(h.outages, h.now.Sub(h.heldUntil))
	}
	if h.master, h.heldUntil = master, h.now; master {
		h.moves = append(h.moves, h.now)
	}
	// The run sees the address a little sooner than the plugin does.
	h.after(100*time.Microsecond, h.followVIP)
	h.after(2*time.Millisecond, func() { h.step() })
}

// The task.

func (h *host) setPhase(phase share.Phase) {
	h.phase, h.life = phase, h.life+1
	h.step(phase)
}

func (h *host) later(d time.Duration, do func()) {
	life := h.life
	h.after(d, func() {
		if h.life == life {
			do()
		}
	})
}

func (h *host) startTask() {
	h.setPhase(share.Starting)
	h.later(50*time.Millisecond, func() {
		h.setPhase(share.Ready)
		h.followVIP()
	})
}

func (h *host) serving() bool { return h.phase == share.Active || h.phase == share.Proven }

func (h *host) followVIP() {
	switch {
	case h.master && h.phase == share.Ready && h.crashes:
		h.setPhase(share.Active)
		h.later(time.Millisecond, h.crash)
	case h.master && h.phase == share.Ready:
		h.setPhase(share.Active)
		h.later(10*time.Second, func() { h.setPhase(share.Proven) })
	case !h.master && h.serving():
		h.setPhase(share.Ready)
	}
}

func (h *host) crash() {
	if h.serving() {
		h.setPhase(share.Failing)
		h.setPhase(Gone)
		h.later(restartDelay, h.startTask)
	}
}

// update replaces the allocation by one whose program does or does not crash.
func (h *host) update(crashes bool) {
	if h.phase != Gone {
		h.setPhase(share.Stopping)
	}
	h.life++
	h.later(100*time.Millisecond, func() {
		if h.phase != Gone {
			h.setPhase(Gone)
		}
		h.allocation, h.crashes = h.allocation+1, crashes
		h.later(time.Second, h.startTask)
	})
}

// The plugin and the watcher.

func (h *host) setPlugin(on bool) {
	if was := h.plugin; on && !was {
		h.plugin, h.state = true, h.state.Resume(h.now)
		h.step()
		if h.phase != Gone {
			h.step(h.phase)
		}
	}
	h.plugin = on
}

func (h *host) setWatcher(on bool) {
	if on && !h.watcher {
		h.heardAtStart = h.serial
	}
	h.watcher = on
	h.step()
}

func (h *host) advice() *share.Advice {
	if !h.watcher {
		return nil
	}
	var peers []Peer
	for _, p := range h.hosts {
		if p != h {
			peers = append(peers, Peer{ID: p.name, Up: true, Eligible: p.eligible, Standing: p.published})
		}
	}
	a := Advise(h.eligible, peers)
	a.Request = &share.Request{Serial: h.serial}
	if h.target != nil && h.serial != h.heardAtStart {
		a.Request.Target = map[bool]share.Target{true: share.ThisHost, false: share.OtherHost}[h.target == h]
	}
	return &a
}

// step is one pass of the plugin's loop, which wakes only for a change or at WakeAt.
func (h *host) step(phases ...share.Phase) {
	if !h.plugin {
		return
	}
	in := Input{Now: h.now, Held: h.master, Advice: h.advice()}
	for _, phase := range phases {
		in.News = append(in.News, News{Task: "t", Allocation: fmt.Sprint(h.allocation), Phase: phase})
	}
	h.state = Step(h.state, in)
	if at := h.state.WakeAt(h.now); !at.IsZero() && !at.Equal(h.wakeAt) {
		h.wakeAt = at
		h.after(at.Sub(h.now), func() { h.step() })
	}
	if h.standing() != [2]string{string(h.published.Keepalived), string(h.published.Steering)} {
		h.after(h.lag, h.publish)
	}

	if value := h.state.Value(); h.state.Fault == "" {
		h.write(value)
	} else if h.file != ValueFault {
		h.note(h, "hands over: "+string(h.state.Fault))
		h.faultSince = h.now
		h.after(2*FaultLimit, func() { // the sentry
			if h.file == ValueFault && !h.plugin {
				h.write(value)
			}
		})
		if h.onFault != nil {
			h.onFault(h)
		}
		h.write(ValueFault)
	}
}

func (h *host) write(value int) { h.reconfigure(func() { h.file = value }) }

func (h *host) standing() [2]string {
	keepalived := map[bool]vip.KeepalivedState{true: vip.KeepalivedRunning, false: vip.KeepalivedStopped}[h.keepalived]
	return [2]string{string(keepalived), string(h.state.Steering())}
}

func (h *host) publish() {
	now := h.standing()
	if now != [2]string{string(h.published.Keepalived), string(h.published.Steering)} {
		h.published = vip.Standing{Keepalived: vip.KeepalivedState(now[0]), Steering: vip.SteeringState(now[1])}
		h.adviseAll()
	}
}
