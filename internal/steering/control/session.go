package control

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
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

// runOf returns the run that a message is from, unless that serves only where the VIP is not.
func runOf(m share.Message) *share.Run {
	if run := cmp.Or(m.Run, m.UnsteeredRun); run != nil && !run.Backup {
		return run
	}
	return nil
}

// take notes a message, and returns it if it is news of a run. A session is one
// run for good, so that an allocation cannot make the loop remember without limit.
func (c *Controller) take(m message) []message {
	last := c.sessions[m.session]
	switch was, is := runOf(last), runOf(m.said); {
	case m.gone:
		delete(c.sessions, m.session)
		m.said = last
	case is != nil && !is.Phase.Known():
		return nil // what the run last said stands
	case was != nil && (is == nil || is.VIP != was.VIP || is.Task != was.Task):
		return nil
	default:
		c.sessions[m.session] = m.said
	}
	if !c.speaksForRun(m.session, m.said) {
		return nil
	}
	return []message{m}
}

// speaksForRun reports whether a message is from a run that has not been restarted since.
// A plugin that was frozen or slow can hear from a run after it has heard from its successor.
func (c *Controller) speaksForRun(s *share.Session, m share.Message) bool {
	run := runOf(m)
	for other, said := range c.sessions {
		if next := runOf(said); run != nil && next != nil && next.VIP == run.VIP && next.Task == run.Task && other.Allocation == s.Allocation && other.Accepted.After(s.Accepted) {
			return false
		}
	}
	return run != nil
}

// connectedRuns repeats what each run has last said.
func (c *Controller) connectedRuns() []message {
	var runs []message
	for session, said := range c.sessions {
		if c.speaksForRun(session, said) {
			runs = append(runs, message{session: session, said: said})
		}
	}
	return runs
}

// watcherSaid returns what a connected watcher has last said. There are two while one replaces the other.
func (c *Controller) watcherSaid() (m share.Message) {
	for _, said := range c.sessions {
		if m.Watcher = cmp.Or(m.Watcher, said.Watcher); said.Advice != nil {
			m.Advice = said.Advice
		}
	}
	return m
}

// groupPrefix starts the name by which steering knows each run of a session's group. The state file and the reports have those names.
func groupPrefix(s *share.Session) string {
	return fmt.Sprintf("[%q %q %q ", s.Namespace, s.Job, s.Group)
}

func jobOf(s *share.Session, run *share.Run) string {
	return fmt.Sprintf("%s%q %q]", groupPrefix(s), run.Task, run.VIP)
}

func newsFor(u unit, heard []message) []steering.News {
	var news []steering.News
	for _, m := range heard {
		if run := runOf(m.said); u.has(run.VIP) {
			n := steering.News{
				Job: jobOf(m.session, run), Allocation: m.session.Allocation,
				Unsteered: m.said.Run == nil, Hooks: run.Promotes, Phase: run.Phase, Role: run.Role, HoldsLease: run.LeaseState == hostreport.LeaseHeld,
			}
			if m.gone {
				n.Phase = steering.Gone
			}
			news = append(news, n)
		}
	}
	return news
}
