package steering

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
)

// The model has VRRP at keepalived's default interval, with the example's weight.
const (
	advert = time.Second
	weight = 150
	// A report takes one of these times: in a variable, or as an attribute.
	byVariable  = 150 * time.Millisecond
	byAttribute = 7 * time.Second
)

// world is some hosts on one network, with a clock that jumps from event to event.
type world struct {
	now     time.Time
	hosts   []*host
	jobs    []*job
	preempt bool
	lag     time.Duration
	// noServers keeps every watcher from advising.
	noServers bool
	events    []event
	// serial and target are the latest request.
	serial uint64
	target *host
	paused bool

	// moves has each host that the VIP has come to.
	moves []string
	log   []string
	// onFault is called when a host has been put in FAULT. leftInFault means that a plugin has been killed then.
	onFault     func(*host)
	leftInFault bool
}

type event struct {
	at time.Time
	do func()
}

// host has keepalived, a plugin, a watcher and a task for each job.
type host struct {
	*world
	name     string
	priority int

	keepalived, master bool
	// hiddenFault is a FAULT that a script causes.
	hiddenFault bool
	// epoch cancels keepalived's timer when it is set anew. takingOver means that the master has said goodbye.
	epoch      int
	takingOver bool
	file       int
	faultSince time.Time
	arrived    time.Time

	plugin, watcher bool
	state           State
	wakeAt          time.Time
	// heardAtStart is the serial that the watcher found when it started.
	heardAtStart uint64

	tasks              map[*job]*task
	eligible, draining bool
	followers          bool
	// sent is its last report, and published the one that the servers have. That is nil while keepalived is stopped.
	sent      string
	published *share.Peer
	// busy is how much later than usual its reports arrive.
	busy time.Duration
}

// newWorld returns a world at rest, in which n1 serves these jobs.
func newWorld(hosts int, preempt bool, jobs ...string) *world {
	w := &world{now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), preempt: preempt, lag: byVariable}
	for i := range hosts {
		h := &host{world: w, name: fmt.Sprint("n", i+1), priority: 102 - 2*i, plugin: true, watcher: true, eligible: true, tasks: map[*job]*task{}}
		w.hosts = append(w.hosts, h)
		h.setKeepalived(true)
		h.tick()
	}
	for _, name := range jobs {
		w.jobs = append(w.jobs, &job{world: w, name: name, version: 1, faulty: map[*host]bool{}})
		w.jobs[len(w.jobs)-1].placeAll()
	}
	w.run(time.Minute)
	w.reset()
	return w
}

func (w *world) reset() {
	w.moves = nil
	for _, j := range w.jobs {
		j.outage = 0
	}
}

func (w *world) after(d time.Duration, do func()) {
	e := event{w.now.Add(d), do}
	i, _ := slices.BinarySearchFunc(w.events, e, func(a, b event) int {
		return cmp.Or(a.at.Compare(b.at), -1) // after those of the same time
	})
	w.events = slices.Insert(w.events, i, e)
}

func (w *world) run(d time.Duration) {
	w.after(d, func() {})
	for end := w.now.Add(d); len(w.events) > 0 && !w.events[0].at.After(end); {
		e := w.events[0]
		for _, j := range w.jobs {
			if !j.stopped && !j.answers() {
				j.outage += e.at.Sub(w.now)
			}
		}
		w.events, w.now = w.events[1:], e.at
		e.do()
	}
}

func (h *host) GoString() string { return h.name }

func (w *world) String() string { return strings.Join(w.log[max(0, len(w.log)-1500):], "\n") }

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

func (w *world) setPaused(paused bool) {
	w.paused = paused
	w.adviseAll()
}

// VRRP.

func (h *host) electable() bool { return h.keepalived && !h.hiddenFault && h.file != ValueFault }
func (h *host) effective() int  { return min(max(h.priority+weight*h.file, 1), 254) }
func (h *host) skew() time.Duration {
	return time.Duration(256-h.effective()) * advert / 256
}

func (h *host) setTimer(d time.Duration) {
	h.epoch, h.takingOver = h.epoch+1, false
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
			peer.takingOver = true
		case priority >= peer.effective() || !h.preempt && !peer.master:
			peer.setMaster(false)
			peer.setTimer(3*advert + peer.skew())
		}
	}
}

// reconfigure applies a change that may let the host into the election, take it out, or reset its timer.
func (h *host) reconfigure(change func()) {
	was, priority := h.electable(), h.effective()
	change()
	switch {
	case h.electable() && (!was || h.takingOver && h.effective() != priority):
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
	if h.master = master; master {
		h.moves, h.arrived = append(h.moves, h.name), h.now
	}
	// The runs see the address a little sooner than the plugin does.
	h.after(100*time.Microsecond, func() { h.eachTask((*task).followVIP) })
	h.after(2*time.Millisecond, func() { h.step() })
}

// The plugin and the watcher.

func (h *host) setPlugin(on bool) {
	if was := h.plugin; on && !was {
		h.plugin, h.state = true, h.state.Resume(h.now)
		h.step()
		h.eachTask(func(t *task) {
			if t.phase != Gone {
				h.step(t.news())
			}
		})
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
	if !h.watcher || h.noServers {
		return nil
	}
	a := &share.Advice{Ineligible: !h.eligible, Draining: h.draining, Peers: []share.Peer{}, Request: &share.Request{Serial: h.serial, Paused: h.paused}}
	for _, p := range h.hosts {
		if p != h && p.published != nil {
			a.Peers = append(a.Peers, *p.published)
			a.Peers[len(a.Peers)-1].Eligible = p.eligible
		}
	}
	if h.target == h && h.serial != h.heardAtStart {
		a.Request.Target = share.ThisHost
	}
	return a
}

func (h *host) tick() {
	h.step()
	h.after(time.Second, h.tick)
}

// step is one pass of the plugin's loop.
func (h *host) step(news ...News) {
	if !h.plugin {
		return
	}
	in := Input{Now: h.now, Held: h.master, Advice: h.advice(), News: news}
	if h.watcher {
		in.Watcher, in.Followers = &share.Watcher{Versions: map[string]share.Version{}}, h.followers
		h.eachTask(func(t *task) {
			in.Watcher.Versions[t.allocation] = share.Version{Index: t.version, Deploying: t.deploying}
		})
	}
	h.state = Step(h.state, in)
	if at := h.state.WakeAt(h.now); !at.IsZero() && !at.Equal(h.wakeAt) {
		h.wakeAt = at
		h.after(at.Sub(h.now), func() { h.step() })
	}
	h.report()
	h.after(time.Millisecond, func() { h.eachTask((*task).obeyView) })

	if value := h.state.Value; h.state.Fault == "" {
		h.write(value)
	} else if h.file != ValueFault {
		h.note(h, "hands over: "+string(h.state.Fault))
		h.faultSince = h.now
		h.after(2*FaultLimit, func() { // the watchdog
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

func (h *host) write(value int) {
	if value != h.file {
		h.note(h, fmt.Sprint("writes ", value))
		h.after(200*time.Microsecond, func() { h.step() })
		h.reconfigure(func() { h.file = value })
	}
}

func (h *host) report() {
	p := &share.Peer{ID: h.name, Held: h.state.Held, Arrived: h.arrived, Fitness: h.state.Fitness()}
	if !h.keepalived {
		p = nil
	}
	if text := fmt.Sprint(p); text != h.sent {
		h.sent = text
		h.after(map[bool]time.Duration{true: h.lag + h.busy, false: byAttribute}[h.watcher], func() {
			if text == h.sent || h.watcher { // an attribute that is out of date is not sent
				h.published = p
				h.adviseAll()
			}
		})
	}
}
