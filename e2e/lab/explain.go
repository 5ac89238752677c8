package lab

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// explain prints what a failed scenario did, and what the cluster made of it.
func (l *Lab) explain() {
	l.mu.Lock()
	report := "timeline:\n" + tail(strings.Join(l.timeline, "\n"), 100)
	l.mu.Unlock()
	if !l.config.NoNomad && l.Nomad != nil {
		report += l.describeAllocations() + l.describeEvaluations()
	}
	for _, h := range l.Hosts() {
		logs, _ := filepath.Glob(h.dir + "/*.log")
		for _, path := range logs {
			name := strings.TrimSuffix(filepath.Base(path), ".log")
			report += fmt.Sprintf("\n--- %s on %s:\n%s", name, h.Name, tail(h.Log(name), 25))
		}
		if log := h.WatcherLog(); log != "" {
			report += fmt.Sprintf("\n--- the watcher on %s:\n%s", h.Name, tail(log, 40))
		}
	}
	l.t.Log(report)
}

func (l *Lab) describeAllocations() string {
	allocations, _, err := l.Nomad.Allocations().List(&nomad.QueryOptions{Namespace: "*", AllowStale: true})
	if err != nil {
		return "\n--- allocations: " + err.Error()
	}
	out := "\n--- allocations:"
	slices.SortFunc(allocations, func(a, b *nomad.AllocationListStub) int { return int(a.CreateIndex) - int(b.CreateIndex) })
	for _, a := range allocations[max(0, len(allocations)-20):] {
		out += fmt.Sprintf("\n%.8s %s on %s: %s, %s", a.ID, a.Name, a.NodeName, a.DesiredStatus, a.ClientStatus)
		for _, name := range slices.Sorted(maps.Keys(a.TaskStates)) {
			task := a.TaskStates[name]
			out += fmt.Sprintf("\n  %s is %s", name, task.State)
			for _, e := range task.Events[max(0, len(task.Events)-5):] {
				out += fmt.Sprintf("\n    %s %s: %s", time.Unix(0, e.Time).UTC().Format("15:04:05.000"), e.Type, e.DisplayMessage)
			}
		}
	}
	return out
}

func (l *Lab) describeEvaluations() string {
	evaluations, _, err := l.Nomad.Evaluations().List(&nomad.QueryOptions{Namespace: "*", AllowStale: true})
	if err != nil {
		return "\n--- evaluations: " + err.Error()
	}
	out := "\n--- evaluations:"
	slices.SortFunc(evaluations, func(a, b *nomad.Evaluation) int { return int(a.CreateIndex) - int(b.CreateIndex) })
	for _, e := range evaluations[max(0, len(evaluations)-40):] {
		out += fmt.Sprintf("\n%s %s for %s: %s %s", time.Unix(0, e.CreateTime).UTC().Format("15:04:05.000"), e.JobID, e.TriggeredBy, e.Status, e.StatusDescription)
	}
	return out
}

func tail(text string, most int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-most):], "\n")
}

// Log returns what a program that Spawn started has printed.
func (h *Host) Log(name string) string {
	data, _ := os.ReadFile(filepath.Join(h.dir, name+".log")) // none yet is an empty log
	return string(data)
}

// WatcherLog returns what the watcher's job has logged on this host.
func (h *Host) WatcherLog() string {
	paths, _ := filepath.Glob(h.dir + "/opt/nomad/data/alloc/*/alloc/logs/watch.stderr.*")
	var lines []string
	for _, path := range paths {
		data, _ := os.ReadFile(path) // its allocation may just have been collected
		lines = slices.AppendSeq(lines, strings.Lines(string(data)))
	}
	slices.SortStableFunc(lines, func(a, b string) int { // by the time that starts each
		return strings.Compare(a[:min(len(a), 24)], b[:min(len(b), 24)])
	})
	return strings.Join(lines, "")
}
