package judge

import (
	"slices"
	"strings"
	"time"
)

// The exit codes of a task that has obeyed a signal or died of one.
const (
	exitInterrupted = 130
	exitKilled      = 137
	exitTerminated  = 143
)

// delayingExits can come between the end of a task and its line in the agent's log.
var delayingExits = []State{NomadFrozen, NomadDown}

// blows has the faults that end each task, and the exit codes that they give it.
var blows = map[string]map[State][]int{
	watcherTask: {WatcherKilled: {exitKilled}},
	runTask:     runBlows,
	SecondTask:  runBlows,
}

var runBlows = map[State][]int{ProgramKilled: {exitKilled}, RunKilled: {exitKilled}, RunStopped: {0, exitTerminated}}

// life is a task's present start, as its events show it.
type life struct {
	// since is the end of the one before, or the task's first event.
	since, started time.Time
	running        bool
	// told is when Nomad began to end it, or zero.
	told time.Time
}

func lifeOf(task string, earlier allocation) (l life) {
	var killed bool
	for _, e := range earlier {
		if e.Kind == killing { // Nomad kills whole allocations, and does not log this for every task
			killed, l.told = true, e.At
		}
		if e.Task != task {
			continue
		}
		if l.since.IsZero() {
			l.since = e.At
		}
		switch e.Kind {
		case started:
			l.started, l.running = e.At, true
		case terminated, notRestored:
			l.since, l.running = e.At, false
		case restartSignaled:
			l.told = e.At
		}
		if !killed && (e.Kind == started || e.Kind == terminated) {
			l.told = time.Time{}
		}
	}
	return l
}

// end fails on a task that ended unless Nomad, a fault or the VIP's move had told it to.
func (t *trial) end(e TaskEvent, earlier allocation) {
	l, code := lifeOf(e.Task, earlier), e.exitCode()
	byPlugin := t.window(e.Host, e.At, append([]State{PluginFrozen}, delayingExits...)...)
	switch {
	case e.Task == gateTask && code == 0:
		if t.Acts["gates opened"]++; !t.was(e.Host, true, byPlugin) {
			t.fail(Harms, "%s opened without the VIP", e)
		}
	case e.tripped():
		if t.Acts["guards tripped"]++; !t.was(e.Host, false, byPlugin) {
			t.fail(Harms, "%s tripped on the holder", e)
		}
	case (!l.told.IsZero() || t.stoppedAsRestored(e)) && slices.Contains([]int{-1, 0, exitInterrupted, exitKilled, exitTerminated}, code):
	case t.wasEnded(e, l, func(codes []int) bool { return slices.Contains(codes, code) }):
		t.Acts["tasks ended by a fault"]++
	case code == 2 && e.Task == watcherTask && !l.told.IsZero() && e.At.Sub(l.started) <= reaction:
		// Under the exec driver the watcher is PID 1, which a signal without a handler
		// cannot kill. Go's runtime exits 2 instead, until main has installed its handler.
		t.excuse(KilledAtStart, "%s", e)
	case code == 1 && e.At.Sub(l.started) <= reaction && t.predecessorRan(e, l):
		t.excuse(PortInUse, "%s", e)
	default:
		t.fail(Crashes, "%s ended with no fault to account for it", e)
	}
}

// stoppedAsRestored reports whether an agent had just started, and the servers had given the task's
// allocation up in its absence. It then stops the tasks that it has restored with no Killing event first.
func (t *trial) stoppedAsRestored(e TaskEvent) bool {
	return t.when(e.Host, agentEnded...).prolonged(agentStart).touches(moment(e.At)) &&
		slices.ContainsFunc(t.round.Ended, func(a Allocation) bool { return a.ID == e.Allocation && a.lost() })
}

func (e TaskEvent) tripped() bool {
	return e.Task == guardTask && e.Kind == terminated && strings.Contains(e.Message, "does not hold VIP")
}

// unloggedEnd fails on a watcher or a `run` that Nomad has found gone, unless a fault had ended it.
func (t *trial) unloggedEnd(e TaskEvent, earlier allocation) {
	l := lifeOf(e.Task, earlier)
	if blows[e.Task] == nil || !l.running || !l.told.IsZero() || t.when(e.Host, PoweredOff).touches(Period{l.started, e.At}) {
		return
	}
	if !t.wasEnded(e, l, func([]int) bool { return true }) {
		t.fail(Crashes, "%s had ended with no fault to account for it", e)
	}
}

// wasEnded reports whether a fault struck this start of the task, just before its end and with a fitting exit code.
func (t *trial) wasEnded(e TaskEvent, l life, fits func(codes []int) bool) bool {
	delaying, job := delayingExits, jobOfTask[e.Task]
	if job != "" {
		delaying = append([]State{PluginFrozen}, delaying...) // told to stop, it waits for the handover
	}
	w := t.window(e.Host, e.At, delaying...).widened(reaction, 0)
	w.From = latest(w.From, l.since)
	for blow, codes := range blows[e.Task] {
		if fits(codes) && t.when(e.Host, blow.Of(job)).touches(w) {
			return true
		}
	}
	// A broken program is started, and exits 1, only where the VIP is.
	return job != "" && fits([]int{1}) && (t.when(e.Host, ProgramBroken.Of(job)).touches(w) && t.was(e.Host, true, w) || t.failedTrial(e, l, job))
}

// failedTrial reports whether a copy was of a bad version, or was waiting while a fault struck its version on trial.
func (t *trial) failedTrial(e TaskEvent, l life, job string) bool {
	lived := Period{l.started, e.At}
	bad := slices.ContainsFunc(t.round.Ended, func(a Allocation) bool { return a.ID == e.Allocation && a.Bad }) ||
		!t.able(e.Host, job).touches(moment(lived.From.Add(lived.length()/2)))
	if bad && t.when(Everyone, BadDeployed.Of(job)).touches(Period{t.round.From, e.At}) {
		return true
	}
	deployed := t.when(Everyone, Deployed.Of(job), BadDeployed.Of(job)).within(Period{t.round.From, t.allocation(e.Allocation)[0].At})
	return t.Steering && len(deployed) > 0 && t.was(e.Host, false, before(e.At, reaction)) && onAny(t.Hosts, func(host string) periods {
		return t.when(host, ProgramKilled.Of(job), RunKilled.Of(job), ProgramBroken.Of(job))
	}).touches(Period{latest(deployed[0].From, e.At.Add(-longestDelay)), e.At})
}

// predecessorRan reports whether the same task of another allocation ran on the host when this one started.
func (t *trial) predecessorRan(e TaskEvent, l life) bool {
	return slices.ContainsFunc(t.TaskEvents, func(other TaskEvent) bool {
		return other.Kind == killing && other.Host == e.Host && other.Task == e.Task && other.Allocation != e.Allocation &&
			other.At.Sub(e.At).Abs() <= longestDelay && t.running(t.allocation(other.Allocation), e.Task).touches(Period{l.started, e.At})
	})
}

func (t *trial) plugins() {
	for _, host := range t.round.FailedPlugins {
		t.fail(Crashes, "the plugin on %s exited with an error", host)
	}
	for _, host := range t.round.NewPlugins {
		if !t.struck(host, PluginKilled, PoweredOff, NomadDown) {
			t.fail(Crashes, "the plugin on %s was replaced, and no fault had ended it or its agent", host)
		}
	}
}
