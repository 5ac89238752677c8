//go:build e2e || chaos

package chaos

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

var (
	taskEventLine    = regexp.MustCompile(`(?m)^ *(\S+) .* Task event: alloc_id=(\S+) task=(\S+) type=("[^"]*"|\S+) msg=(.*) failed=\w+$`)
	electionLine     = regexp.MustCompile(`(?m)^ *(\S+) .*: cluster leadership acquired$`)
	failedPluginLine = regexp.MustCompile(`plugin process exited: driver=vip .* error="exit status`)
	lastWordsLine    = regexp.MustCompile(`(?m)^(nomad-vip|panic|fatal error): .*`)
	callLine         = regexp.MustCompile(`(?m)^(\S+) .*(?:allocation acted on|cannot act on allocation; retrying): allocation=(\S+) .* action=(\w+) (?:error=(.*))?`)
)

func logTime(text string) (time.Time, error) { return time.Parse("2006-01-02T15:04:05.000Z0700", text) }

// readLogs adds to the record what is new in a host's logs.
func (c *cluster) readLogs(h *lab.Host) {
	at := func(text string) time.Time {
		parsed, err := logTime(text)
		c.Must(err)
		return parsed
	}
	var news judge.Record
	nomads, consuls := c.unread(h, "nomad"), c.unread(h, "consul")
	for _, m := range taskEventLine.FindAllStringSubmatch(nomads, -1) {
		news.TaskEvents = append(news.TaskEvents, judge.TaskEvent{
			At: at(m[1]), Host: h.Name, Allocation: m[2], Task: m[3], Kind: strings.Trim(m[4], `"`), Message: strings.Trim(m[5], `"`),
		})
	}
	for _, m := range electionLine.FindAllStringSubmatch(consuls, -1) {
		news.Elections = append(news.Elections, judge.Election{Host: h.Name, At: at(m[1])})
	}
	if failedPluginLine.MatchString(nomads) {
		c.failedPlugins = append(c.failedPlugins, h.Name)
	}
	// The watcher's log shrinks when Nomad collects one of its allocations, so it is read whole.
	for _, m := range callLine.FindAllStringSubmatch(h.WatcherLog(), -1) {
		call := judge.Call{At: at(m[1]), Allocation: strings.Clone(m[2]), Restart: m[3] == "restart", Error: strings.Clone(m[4])}
		if !c.calls[call] {
			c.calls[call], news.Calls = true, append(news.Calls, call)
		}
	}
	c.history.add(func(r *judge.Record) {
		r.TaskEvents, r.Elections, r.Calls = append(r.TaskEvents, news.TaskEvents...), append(r.Elections, news.Elections...), append(r.Calls, news.Calls...)
	})
	if len(c.taskEvents(h)) == 0 {
		c.t.Fatalf("Nomad's log on %s has no task events to judge by", h)
	}
}

// unread returns the lines that an agent has logged since the last call. Each is parsed
// once, because parsing a long run's log in every round would keep a core busy.
func (c *cluster) unread(h *lab.Host, agent string) string {
	text, from := h.Log(agent), c.read[h.Name+agent]
	whole := strings.LastIndexByte(text, '\n') + 1
	c.read[h.Name+agent] = whole
	return strings.Clone(text[from:whole])
}

// taskEvents returns those of a host that readLogs has found.
func (c *cluster) taskEvents(h *lab.Host) (events []judge.TaskEvent) {
	for _, e := range c.history.snapshot().TaskEvents {
		if e.Host == h.Name {
			events = append(events, e)
		}
	}
	return events
}

// timeline merges the history, the watchers' logs, and Nomad's task events, errors and changes of members.
func (c *cluster) timeline(from time.Time) string {
	entries := c.history.since(from)
	for _, h := range c.Clients {
		entries = append(entries, logged(h.Name+" watcher", h.WatcherLog(), "", from)...)
		for _, prefix := range []string{"[ERROR] client", "[INFO]  nomad: serf: EventMember", "[INFO]  nomad: cluster leadership"} {
			entries = append(entries, logged(h.Name+" nomad", h.Log("nomad"), prefix, from)...)
		}
		c.readLogs(h)
		for _, e := range c.taskEvents(h) {
			if e.At.After(from) && e.Kind != "Task Setup" && e.Kind != "Received" {
				entries = append(entries, entry{e.At, fmt.Sprintf("  %s task %.8s %s: %s: %.160s", h, e.Allocation, e.Task, e.Kind, e.Message)})
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.at.Compare(b.at) })
	var text strings.Builder
	for _, e := range entries {
		fmt.Fprintln(&text, judge.Clock(e.at), e.text)
	}
	for _, h := range c.Clients {
		for _, line := range lastWordsLine.FindAllString(h.WatcherLog(), -1) {
			fmt.Fprintf(&text, "a watcher on %s has ended with: %s\n", h, line)
		}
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
