package control

import (
	"fmt"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering"
)

// Session is one process's connection to a share task.
type Session struct {
	// These come from Nomad, not from the process.
	Namespace, Job, Group, Allocation string
}

// message is a session's report, or with gone set its end.
type message struct {
	session *Session
	report  share.Report
	gone    bool
}

// Tell passes on what a session has said. It blocks until the loop has taken it.
func (c *Controller) Tell(s *Session, report share.Report) {
	c.send(message{session: s, report: report})
}

// End says that a session's connection has closed.
func (c *Controller) End(s *Session) { c.send(message{session: s, gone: true}) }

func (c *Controller) send(m message) {
	if c.Refusal(m.session) == "" {
		c.messages <- m
	}
}

// Refusal says why a session may not steer, or is empty.
func (c *Controller) Refusal(s *Session) string {
	switch {
	case c.TrackDir == "":
		return "steering is off on this node: set track_dir in the plugin's config"
	case !slices.Contains(c.Namespaces, s.Namespace):
		return fmt.Sprintf("jobs in namespace %q may not steer: add it to steer_namespaces in the plugin's config", s.Namespace)
	}
	return ""
}

// take notes a message, and returns it if it is news of a run. A session is one
// run for good, so that an allocation cannot make the loop remember without limit.
func (c *Controller) take(m message) []message {
	last, known := c.sessions[m.session]
	switch {
	case m.gone:
		delete(c.sessions, m.session)
		m.report = last
	case known && last.Run != nil && (m.report.Run == nil || m.report.Run.VIP != last.Run.VIP || m.report.Run.Task != last.Run.Task):
		return nil
	default:
		c.sessions[m.session] = m.report
	}
	if m.report.Run == nil {
		return nil
	}
	return []message{m}
}

// connectedRuns repeats what each run has last said.
func (c *Controller) connectedRuns() []message {
	var runs []message
	for session, report := range c.sessions {
		if report.Run != nil {
			runs = append(runs, message{session: session, report: report})
		}
	}
	return runs
}

// advice returns what a connected watcher has last said, by VIP, or nil.
func (c *Controller) advice() map[string]share.Advice {
	for _, report := range c.sessions {
		if report.Advice != nil {
			return report.Advice
		}
	}
	return nil
}

func newsFor(u unit, heard []message) []steering.News {
	var news []steering.News
	for _, m := range heard {
		if s, run := m.session, m.report.Run; u.has(run.VIP) {
			n := steering.News{Task: fmt.Sprintf("%q", []string{s.Namespace, s.Job, s.Group, run.Task, run.VIP}), Allocation: s.Allocation, Phase: run.Phase}
			if m.gone {
				n.Phase = steering.Gone
			}
			news = append(news, n)
		}
	}
	return news
}
