package control

import (
	"fmt"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/steering"
)

// message is what a session has said, or with gone set its end.
type message struct {
	session *share.Session
	said    share.Message
	gone    bool
}

// Tell passes on what a session has said. It blocks until the loop has taken it.
func (c *Controller) Tell(s *share.Session, said share.Message) {
	c.send(message{session: s, said: said})
}

// End says that a session's connection has closed.
func (c *Controller) End(s *share.Session) { c.send(message{session: s, gone: true}) }

func (c *Controller) send(m message) {
	if c.Refusal(m.session) == "" {
		c.messages <- m
	}
}

// Trusts reports whether a session's namespace may steer, and so speak for other jobs.
func (c Config) Trusts(s *share.Session) bool { return slices.Contains(c.Namespaces, s.Namespace) }

// Refusal says why a session may not steer, or is empty.
func (c *Controller) Refusal(s *share.Session) string {
	switch {
	case c.TrackDir == "":
		return "steering is off on this node: set track_dir in the plugin's config"
	case !c.Trusts(s):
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
		m.said = last
	case m.said.Run != nil && !m.said.Run.Phase.Known():
		return nil // what the run last said stands
	case known && last.Run != nil && (m.said.Run == nil || m.said.Run.VIP != last.Run.VIP || m.said.Run.Task != last.Run.Task):
		return nil
	default:
		c.sessions[m.session] = m.said
	}
	if m.said.Run == nil {
		return nil
	}
	return []message{m}
}

// connectedRuns repeats what each run has last said.
func (c *Controller) connectedRuns() []message {
	var runs []message
	for session, said := range c.sessions {
		if said.Run != nil {
			runs = append(runs, message{session: session, said: said})
		}
	}
	return runs
}

// advice returns what a connected watcher has last said, by VIP, or nil.
func (c *Controller) advice() map[string]share.Advice {
	for _, said := range c.sessions {
		if said.Advice != nil {
			return said.Advice
		}
	}
	return nil
}

func newsFor(u unit, heard []message) []steering.News {
	var news []steering.News
	for _, m := range heard {
		if s, run := m.session, m.said.Run; u.has(run.VIP) {
			n := steering.News{Task: fmt.Sprintf("%q", []string{s.Namespace, s.Job, s.Group, run.Task, run.VIP}), Allocation: s.Allocation, Phase: run.Phase}
			if m.gone {
				n.Phase = steering.Gone
			}
			news = append(news, n)
		}
	}
	return news
}
