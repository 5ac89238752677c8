package report

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// published returns a node's VIPs as it last told the servers: by its
// attributes, or else its devices, or else its meta. Since is when it last told
// them of any change, so a VIP has been as it is for at least that long.
func published(n nomadapi.Node) []vip.State {
	since := time.Unix(n.Updated, 0)
	isTrue := func(values map[string]string) func(string) bool {
		return func(name string) bool { return values[attribute.Key(name, attribute.FieldHeld)] == "true" }
	}
	vips, held := attribute.VIPs(n.Attributes), isTrue(n.Attributes)
	switch {
	case len(vips) > 0 && n.Driver != nil:
		since = n.Driver.UpdateTime
	case len(n.Declared) > 0:
		vips, held = n.Declared, func(name string) bool { return n.Devices[name] }
	default:
		vips, held = attribute.VIPs(n.Meta), isTrue(n.Meta)
	}
	states := make([]vip.State, len(vips))
	for i, v := range vips {
		states[i] = vip.State{VIP: v, Reason: vip.Absent, Since: since}
		if held(v.Name) {
			states[i].Reason = vip.Held
		}
	}
	return states
}

// candidates returns the ready nodes that declare a VIP.
func (c Cluster) candidates() []nomadapi.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n nomadapi.Node) bool { return !n.Ready || len(published(n)) == 0 })
}

// groups returns every group that names a VIP.
func (c Cluster) groups() []nomadapi.Group {
	var groups []nomadapi.Group
	for _, job := range c.Jobs {
		groups = append(groups, job.Groups...)
	}
	return groups
}

// WatcherState is what Nomad knows of a node's watcher.
type WatcherState string

// The states of a watcher.
const (
	WatcherRunning WatcherState = "running"
	WatcherDryRun  WatcherState = "dry_run"
	WatcherMissing WatcherState = "missing"
	WatcherUnknown WatcherState = "unknown" // the token may not see its job
)

// watcher returns the state of a node's watcher, and the job that runs it.
func (c Cluster) watcher(nodeID string) (WatcherState, *nomadapi.Job) {
	for i, job := range c.Jobs {
		if !job.Nodes[nodeID] {
			continue
		}
		if value, given := flagValue(job.Watcher.Flags, "dry-run"); given {
			if on, err := strconv.ParseBool(value); on || err != nil {
				return WatcherDryRun, &c.Jobs[i]
			}
		}
		return WatcherRunning, &c.Jobs[i]
	}
	if c.JobsErr != nil && !c.hasWatcherJob() {
		return WatcherUnknown, nil
	}
	return WatcherMissing, nil
}

func (c Cluster) hasWatcherJob() bool {
	return slices.ContainsFunc(c.Jobs, func(j nomadapi.Job) bool { return j.Watcher != nil })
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
