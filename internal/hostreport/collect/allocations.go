package collect

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	// keepEnded is how long the report keeps a group's last service after its allocations have ended.
	keepEnded = 10 * time.Minute
	// mostEnded bounds how many such groups it keeps, since each dispatched job is one.
	mostEnded = 64
	// mostRuns bounds what one allocation, which is not trusted, adds to the report.
	mostRuns = 8
)

// obstacles are the reasons that a `run` may give for itself.
var obstacles = []verdict.Reason{verdict.AwaitingLease, verdict.NotReady, verdict.OutOfStep, verdict.LeaseUnknown, verdict.ForeignData}

// runReason is the word for a `run` in a phase.
func runReason(run share.Run, reading *vip.Reading) verdict.Reason {
	if slices.Contains(obstacles, run.Obstacle) {
		return run.Obstacle
	}
	switch run.Phase {
	case share.Active, share.Proven:
		return verdict.Active
	case share.Ready:
		if state, known := reading.Find(run.VIP); known && !run.DeclaresVIPs && state.Held() != run.Backup {
			return verdict.Starting // its turn has come, as while -promote runs
		}
		return verdict.Ready
	case share.Starting:
		return verdict.Starting
	case share.Stopping:
		return verdict.Stopping
	case share.Failing:
		return verdict.NotRunning
	}
	return verdict.Unreported
}

// worse picks the reason for an allocation with several runs.
func worse(a, b verdict.Reason) verdict.Reason {
	order := slices.Concat([]verdict.Reason{"", verdict.Ready, verdict.Active, verdict.Unreported, verdict.Starting}, obstacles, []verdict.Reason{verdict.Stopping, verdict.NotRunning})
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}

// combine returns, by ID, what the runs and the watcher say of the allocations now.
func combine(runs map[*share.Session]share.Run, watcher []hostreport.Allocation, reading *vip.Reading, broken map[string]bool) map[string]hostreport.Allocation {
	all := map[string]hostreport.Allocation{}
	for s, run := range runs {
		a := all[s.Allocation]
		a.ID, a.Namespace, a.Job, a.Group = s.Allocation, s.Namespace, s.Job, s.Group
		a.Reason, a.Runs = worse(a.Reason, runReason(run, reading)), append(a.Runs, run.Run)
		slices.SortFunc(a.Runs, func(a, b hostreport.Run) int {
			return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.VIP, b.VIP))
		})
		a.Runs = a.Runs[:min(len(a.Runs), mostRuns)]
		all[a.ID] = a
	}
	for _, w := range watcher {
		// A run knows best how it does. Only the watcher knows that it keeps crashing, or is misplaced.
		own, hasRun := all[w.ID]
		if hasRun && (w.Reason == "" || w.Reason == verdict.NotRunning || w.Reason.Progress() == verdict.Settled) {
			w.Reason = own.Reason
		}
		if w.Runs = own.Runs; w.Reason != "" {
			all[w.ID] = w
		}
	}
	for id, a := range all {
		if broken[id] {
			a.Reason = verdict.CrashLoop
			all[id] = a
		}
	}
	return all
}

// withHistory returns the report's allocations: the present ones with their times, and
// for each group the ended one that served last.
func withHistory(present map[string]hostreport.Allocation, before []hostreport.Allocation, now time.Time) []hostreport.Allocation {
	earlier, ended := map[string]hostreport.Allocation{}, map[model.GroupID]hostreport.Allocation{}
	for _, a := range before {
		if a.Serves() && !present[a.ID].Serves() {
			a.Served = now
		}
		if _, lives := present[a.ID]; lives {
			earlier[a.ID] = a
		} else if a.Ended = true; now.Sub(a.Served) < keepEnded && a.Served.After(ended[a.GroupID()].Served) {
			ended[a.GroupID()] = a
		}
	}
	all := slices.SortedFunc(maps.Values(ended), func(a, b hostreport.Allocation) int {
		return cmp.Or(b.Served.Compare(a.Served), cmp.Compare(a.ID, b.ID))
	})
	all = all[:min(len(all), mostEnded)]
	for _, id := range slices.Sorted(maps.Keys(present)) {
		a := present[id]
		last, known := earlier[id]
		a.Since, a.Served = now, last.Served
		if known && (a.Reason == last.Reason || a.Reason.Progress() == verdict.Moving && last.Reason.Progress() == verdict.Moving) {
			a.Since = last.Since
		}
		if a.Version = cmp.Or(a.Version, last.Version); a.Runs == nil {
			for _, run := range last.Runs {
				run.LeaseState = "" // it is no longer there to say
				a.Runs = append(a.Runs, run)
			}
		}
		all = append(all, a)
	}
	return all
}
