package inspect

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// WatcherState is what Nomad knows of a node's watcher.
type WatcherState string

// The states of a watcher.
const (
	WatcherRunning WatcherState = "running"
	WatcherDryRun  WatcherState = "dry_run"
	WatcherMissing WatcherState = "missing"
	WatcherUnknown WatcherState = "unknown" // the token may not see its job
)

// watcherIn returns the state of a node's watcher, and the job that runs it.
func (snap *Snapshot) watcherIn(nodeID string) (WatcherState, *nomad.Job) {
	for i, job := range snap.Jobs {
		if !job.Nodes[nodeID] {
			continue
		}
		if value, given := flagValue(job.Watcher.Watch, "dry-run"); given {
			if on, err := strconv.ParseBool(value); on || err != nil {
				return WatcherDryRun, &snap.Jobs[i]
			}
		}
		return WatcherRunning, &snap.Jobs[i]
	}
	if snap.JobsErr != nil && !snap.hasWatcherJob() {
		return WatcherUnknown, nil
	}
	return WatcherMissing, nil
}

// hasWatcherJob reports whether any job that was read runs `nomad-vip watch`.
func (snap *Snapshot) hasWatcherJob() bool {
	return slices.ContainsFunc(snap.Jobs, func(j nomad.Job) bool { return j.Watcher != nil })
}

// flagValue returns what follows the last use of a flag.
func flagValue(flags []string, name string) (value string, given bool) {
	for i, flag := range flags {
		if key, rest, joined := strings.Cut(flag, "="); key == "-"+name || key == "--"+name {
			if value, given = rest, true; !joined && i+1 < len(flags) {
				value = flags[i+1]
			}
		}
	}
	return value, given
}

// needsWatcher is false for a group that only uses `run`, which starts and stops its program by itself.
func needsWatcher(g model.Group) bool { return g.Follows() || g.StandsBy() }

// watcherOn returns the state of a node's watcher, which is unknown if the watchers
// run outside Nomad. A claim in Consul with no watcher job in Nomad shows that they do.
func (snap *Snapshot) watcherOn(nodeID string) WatcherState {
	state, _ := snap.watcherIn(nodeID)
	if state != WatcherMissing {
		return state
	}
	claimed := slices.ContainsFunc(slices.Collect(maps.Values(snap.Records)), func(r holderkey.Record) bool { return len(liveClaims(r)) > 0 })
	if snap.ExternalWatchers || claimed && !snap.hasWatcherJob() {
		return WatcherUnknown
	}
	return state
}
