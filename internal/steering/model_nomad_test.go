package steering

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/share"
)

// These are as in the shipped example, but for minHealthyTime, which here ends before a trial does.
const (
	restartDelay    = time.Second
	restartAttempts = 2
	rescheduleDelay = 5 * time.Second
	minHealthyTime  = 5 * time.Second
)

// behaviour is what a version's program does on the VIP. The zero value serves.
type behaviour struct {
	// failsAfter is how long it runs. It answers meanwhile, unless it hangs.
	failsAfter time.Duration
	hangs      bool
}

var (
	exitsAtOnce = behaviour{failsAfter: time.Millisecond}
	exitsLater  = behaviour{failsAfter: time.Second}
	hangs       = behaviour{failsAfter: 33 * time.Second, hangs: true}
)

// job has a `run -steer` on each eligible host, and auto_revert.
type job struct {
	*world
	name    string
	version uint64
	behaves behaviour
	// faulty has the hosts on which every version exits at once.
	faulty  map[*host]bool
	stopped bool
	// pending has the hosts that the deployment has yet to update.
	pending []*host
	// restored is the version that the last revert made. Nomad does not revert it again, since that would change nothing.
	restored    uint64
	reverts     int
	allocations int
	// outage is how long clients have had no answer in all.
	outage time.Duration
}

// task is a job's allocation on a host. Its phase is Gone while `run` does not run.
type task struct {
	*host
	job        *job
	allocation string
	version    uint64
	behaves    behaviour
	deploying  bool
	phase      share.Phase
	// life cancels its timers. onStop is what follows its stop.
	life    int
	exits   []time.Time
	started time.Time
	working bool
	onStop  func()
}

func (h *host) eachTask(do func(*task)) {
	for _, j := range h.jobs {
		if t := h.tasks[j]; t != nil {
			do(t)
		}
	}
}

func (j *job) answers() bool {
	return slices.ContainsFunc(j.hosts, func(h *host) bool { return h.master && h.tasks[j] != nil && h.tasks[j].working })
}

func (j *job) placeAll() {
	for _, h := range j.hosts {
		j.place(h, false)
	}
}

func (j *job) place(h *host, deploying bool) {
	if j.stopped || !h.eligible || h.tasks[j] != nil {
		return
	}
	j.allocations++
	t := &task{host: h, job: j, allocation: fmt.Sprint(j.name, j.allocations), version: j.version, behaves: j.behaves, deploying: deploying, phase: Gone}
	h.tasks[j] = t
	t.startShare(j.now.Add(45 * time.Second))
}

func (j *job) stop() {
	j.stopped = true
	for i, h := range j.hosts {
		j.after(time.Duration(i)*40*time.Millisecond, func() { h.tasks[j].stop(func() {}) })
	}
}

// update replaces the allocations in this order, each once the last is healthy.
func (j *job) update(b behaviour, order ...*host) {
	j.version, j.behaves, j.pending = j.version+1, b, slices.Clone(order)
	j.updateNext()
}

func (j *job) updateNext() {
	for len(j.pending) > 0 {
		h := j.pending[0]
		j.pending = j.pending[1:]
		if t := h.tasks[j]; t != nil && t.behaves == (behaviour{}) && j.reverts > 0 {
			t.version = j.version // in place
			continue
		}
		h.tasks[j].stop(func() { j.place(h, true) })
		return
	}
}

func (h *host) setDrained(drained bool) {
	h.eligible, h.draining = !drained, drained
	h.adviseAll()
	if !drained {
		h.setWatcher(true)
		for _, j := range h.jobs {
			j.place(h, false)
		}
		return
	}
	h.after(time.Second, func() { h.eachTask(func(t *task) { t.stop(func() {}) }) })
	h.after(4*time.Second, func() { h.setWatcher(h.watcher && h.eligible) })
}

func (t *task) news() News { return News{Job: t.job.name, Allocation: t.allocation, Phase: t.phase} }

func (t *task) setPhase(phase share.Phase) {
	t.note(t.host, fmt.Sprint(t.allocation, " version ", t.version, " ", phase))
	t.phase, t.life = phase, t.life+1
	t.working = t.working && phase != Gone && phase != share.Failing
	t.step(t.news())
}

func (t *task) later(d time.Duration, do func()) {
	life := t.life
	t.after(d, func() {
		if t.life == life {
			do()
		}
	})
}

func (t *task) startShare(latest time.Time) {
	t.later(100*time.Millisecond, func() {
		if t.plugin && t.watcher && t.now.Before(latest) && t.state.AwaitsTrial(t.job.name, t.version) {
			t.startShare(latest)
		} else {
			t.later(300*time.Millisecond, t.start)
		}
	})
}

func (t *task) start() {
	t.started = t.now
	t.setPhase(share.Starting)
	t.later(50*time.Millisecond, func() {
		t.setPhase(share.Ready)
		t.followVIP()
	})
	t.after(minHealthyTime, func() {
		if t.deploying && t.phase != Gone && t.now.Sub(t.started) >= minHealthyTime && t.version == t.job.version {
			t.deploying = false
			t.job.updateNext()
		}
	})
}

func (t *task) active() bool { return t.phase == share.Active || t.phase == share.Proven }

func (t *task) followVIP() {
	b := t.behaves
	if t.job.faulty[t.host] {
		b = exitsAtOnce
	}
	switch {
	case t.master && t.phase == share.Ready:
		t.working = !b.hangs && b != exitsAtOnce
		if t.setPhase(share.Active); b.failsAfter > 0 {
			t.later(b.failsAfter, t.crash)
		} else {
			t.later(10*time.Second, func() { t.setPhase(share.Proven) })
		}
	case !t.master && t.active():
		t.working = false
		t.setPhase(share.Ready)
	}
}

func (t *task) obeyView() {
	rejected := slices.ContainsFunc(t.state.Copies, func(c Copy) bool { return c.Allocation == t.allocation && c.Rejected })
	switch {
	case t.phase == share.Stopping && (!t.master || !t.state.HandingOver(t.now)):
		t.end()
	case t.phase == share.Ready && !t.master && rejected:
		t.crash()
	}
}

func (t *task) crash() {
	if t == nil || t.phase == Gone || t.phase == share.Stopping {
		return
	}
	t.setPhase(share.Failing)
	t.setPhase(Gone)
	t.exits = append(slices.DeleteFunc(t.exits, func(at time.Time) bool { return t.now.Sub(at) > 30*time.Second }), t.now)
	if len(t.exits) <= restartAttempts {
		t.later(restartDelay, t.start)
		return
	}
	delete(t.tasks, t.job)
	if j := t.job; t.deploying && t.version == j.version && j.version != j.restored {
		j.reverts, j.restored = j.reverts+1, j.version+1
		j.update(behaviour{}, slices.Concat([]*host{t.host}, slices.DeleteFunc(slices.Clone(j.hosts), func(h *host) bool { return h == t.host }))...)
		for _, h := range j.hosts {
			if other := h.tasks[j]; other != nil && other.behaves == (behaviour{}) {
				other.version = j.version // in place
			}
		}
	}
	t.after(rescheduleDelay, func() { t.job.place(t.host, false) })
}

// stop calls then once the task has ended, or at once if there is none.
func (t *task) stop(then func()) {
	if t == nil {
		then()
		return
	}
	if t.onStop = then; t.phase == Gone {
		t.end()
	} else if t.phase != share.Stopping {
		t.setPhase(share.Stopping)
		t.later(2*time.Second, t.end)
	}
}

func (t *task) end() {
	if t.life++; t.phase != Gone {
		t.setPhase(Gone)
	}
	delete(t.tasks, t.job)
	t.onStop()
	t.job.place(t.host, false)
}
