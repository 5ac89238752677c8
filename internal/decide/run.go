package decide

import "slices"

// Runs reports whether a task of the group is `nomad-vip run`.
func (g Group) Runs() bool {
	return slices.ContainsFunc(g.Tasks, func(t Task) bool { return t.Run != nil })
}

// runCopies describes the live allocations that wait inside `nomad-vip run`.
// They start and stop their programs themselves, so no verdict has an action.
// One that also follows or has a gate gets its verdict from Plan instead.
func runCopies(w World) []Decision {
	var verdicts []Decision
	for _, a := range w.Allocations {
		if g := a.Group; a.Live && g.Runs() && !g.Follows() && !g.StandsBy() {
			d := runCopy(w, a)
			d.Allocation = a
			verdicts = append(verdicts, d)
		}
	}
	return verdicts
}

func runCopy(w World, a Allocation) Decision {
	if d, crashing := crashLoop(a, w.Now); crashing {
		return d
	}
	reason := Ready
	for _, t := range a.Group.Tasks {
		if t.Run == nil {
			continue
		}
		state, unknown := find(w.Kernel, t.Run.VIP)
		switch {
		case a.Tasks[t.Name].State != "running":
			return Decision{Reason: NotRunning}
		case unknown == VIPUnwatched && !t.Run.DeclaresVIPs:
			return Decision{Reason: VIPUnwatched}
		case unknown != "":
			reason = Running // it knows its VIP, though the watcher does not
		case state.Held() != t.Run.Backup && reason == Ready:
			reason = Active
		}
	}
	return Decision{Reason: reason}
}
