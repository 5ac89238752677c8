//go:build e2e || chaos

package chaos

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

var (
	taskEventLine       = regexp.MustCompile(`(?m)^ *(\S+) .* Task event: alloc_id=(\S+) task=(\S+) type=("[^"]*"|\S+) msg=(.*) failed=\w+$`)
	stopLine            = regexp.MustCompile(`allocation acted on: allocation=(\S+) .* action=stop`)
	timedOutRestartLine = regexp.MustCompile(`cannot act on allocation; retrying: allocation=(\S+) .* action=restart .*deadline exceeded`)
)

func logTime(text string) (time.Time, error) { return time.Parse("2006-01-02T15:04:05.000Z0700", text) }

type taskEvent struct {
	at                              time.Time
	allocation, task, kind, message string
}

// eventLog is the task events in the first bytes of an agent's log. Each line is parsed
// once, because parsing a long run's log in every round would keep a core busy.
type eventLog struct {
	bytes  int
	events []taskEvent
}

func (c *cluster) taskEvents(h *lab.Host) []taskEvent {
	log, text := c.eventLogs[h], h.Log("nomad")
	whole := strings.LastIndexByte(text, '\n') + 1
	for _, m := range taskEventLine.FindAllStringSubmatch(strings.Clone(text[log.bytes:whole]), -1) {
		at, err := logTime(m[1])
		c.Must(err)
		log.events = append(log.events, taskEvent{at, m[2], m[3], strings.Trim(m[4], `"`), strings.Trim(m[5], `"`)})
	}
	if len(log.events) == 0 {
		c.t.Fatalf("Nomad's log on %s has no task events to judge by", h)
	}
	c.eventLogs[h] = eventLog{whole, log.events}
	return log.events
}

// loggedCall is the end of a call that a watcher made about an allocation.
type loggedCall struct {
	at         time.Time
	allocation string
}

// loggedCalls returns the lines of a watcher's log that match, oldest first.
// The pattern's one group is the allocation.
func (c *cluster) loggedCalls(h *lab.Host, pattern *regexp.Regexp) []loggedCall {
	var calls []loggedCall
	for line := range strings.Lines(h.WatcherLog()) {
		if m := pattern.FindStringSubmatch(line); m != nil {
			at, err := logTime(strings.Fields(line)[0])
			c.Must(err)
			calls = append(calls, loggedCall{at, m[1]})
		}
	}
	return calls
}

func clock(at time.Time) string { return at.UTC().Format("15:04:05.000") }

// timeline merges the history, the watchers' logs, and Nomad's task events, errors and changes of members.
func (c *cluster) timeline(from time.Time) string {
	entries := c.history.since(from)
	for _, h := range c.Clients {
		entries = append(entries, logged(h.Name+" watcher", h.WatcherLog(), "", from)...)
		for _, prefix := range []string{"[ERROR] client", "[INFO]  nomad: serf: EventMember", "[INFO]  nomad: cluster leadership"} {
			entries = append(entries, logged(h.Name+" nomad", h.Log("nomad"), prefix, from)...)
		}
		for _, e := range c.taskEvents(h) {
			if e.at.After(from) && e.kind != "Task Setup" && e.kind != "Received" {
				entries = append(entries, entry{e.at, fmt.Sprintf("  %s task %.8s %s: %s: %.160s", h, e.allocation, e.task, e.kind, e.message)})
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.at.Compare(b.at) })
	var text strings.Builder
	for _, e := range entries {
		fmt.Fprintln(&text, clock(e.at), e.text)
	}
	return text.String()
}

// logged returns the lines of a log since a time that have this prefix after their time.
func logged(source, log, prefix string, from time.Time) (entries []entry) {
	for line := range strings.Lines(log) {
		stamp, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if at, err := logTime(stamp); err == nil && at.After(from) && strings.HasPrefix(text, prefix) {
			entries = append(entries, entry{at, fmt.Sprintf("  %s %.200s", source, text)})
		}
	}
	return entries
}
