package snapshot

import (
	"slices"
	"strconv"
	"strings"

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

// Watcher returns the state of a node's watcher, and the job that runs it.
func (c Cluster) Watcher(nodeID string) (WatcherState, *nomad.Job) {
	for i, job := range c.Jobs {
		if !job.Nodes[nodeID] {
			continue
		}
		if value, given := FlagValue(job.Watcher.Flags, "dry-run"); given {
			if on, err := strconv.ParseBool(value); on || err != nil {
				return WatcherDryRun, &c.Jobs[i]
			}
		}
		return WatcherRunning, &c.Jobs[i]
	}
	if c.JobsErr != nil && !c.HasWatcherJob() {
		return WatcherUnknown, nil
	}
	return WatcherMissing, nil
}

// HasWatcherJob reports whether any job that was read runs `nomad-vip watch`.
func (c Cluster) HasWatcherJob() bool {
	return slices.ContainsFunc(c.Jobs, func(j nomad.Job) bool { return j.Watcher != nil })
}

// FlagValue returns what follows the last use of a flag.
func FlagValue(flags []string, name string) (value string, given bool) {
	for i, flag := range flags {
		if key, rest, joined := strings.Cut(flag, "="); key == "-"+name || key == "--"+name {
			if value, given = rest, true; !joined && i+1 < len(flags) {
				value = flags[i+1]
			}
		}
	}
	return value, given
}

// NeedsWatcher is false for a group that only uses `run`, which starts and stops its program by itself.
func NeedsWatcher(g model.Group) bool { return g.Follows() || g.StandsBy() }
