package steering

import (
	"cmp"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/share"
)

// comparison is this host beside the others. Hosts are compared only by the jobs that they have
// ready, so a job that is stopped, or broken everywhere, counts against nobody.
type comparison struct {
	self  share.Peer
	peers []share.Peer
	// holder is nil if no host says that it holds the VIP.
	holder *share.Peer
	// followed means that each move costs some job an outage. A follower on another host may be on its way to the holder.
	followed bool
}

func (s *State) compare(live bool) comparison {
	c := comparison{self: share.Peer{Eligible: !s.Ineligible, Held: s.Held, Fitness: s.Fitness()}, peers: slices.Clone(s.Peers)}
	for i, p := range c.peers {
		if !live { // a job that has no copy here may have been stopped since these reports
			c.peers[i].Copies = slices.DeleteFunc(slices.Clone(p.Copies), func(theirs hostreport.Copy) bool {
				return !slices.ContainsFunc(s.Copies, func(own Copy) bool { return own.Job == theirs.Job && !own.Ended })
			})
		}
		if p.Held && (c.holder == nil || p.Arrived.After(c.holder.Arrived)) {
			c.holder = &c.peers[i]
		}
	}
	c.followed = s.Followers || live && slices.ContainsFunc(c.peers, func(p share.Peer) bool { return p.Followers })
	if s.Held {
		c.holder = new(c.self)
	}
	return c
}

// jobs returns the jobs of which a host has a copy that passes a test, each once.
func jobs(p share.Peer, test func(hostreport.Copy) bool) (names []string) {
	for _, c := range p.Copies {
		if test(c) && !slices.Contains(names, c.Job) {
			names = append(names, c.Job)
		}
	}
	return names
}

// steeredJobs returns those that a host has ready, and that may move the VIP.
func steeredJobs(p share.Peer) []string {
	return jobs(p, func(c hostreport.Copy) bool { return c.Ready() && !c.Unsteered })
}

func anyCopy(hosts []share.Peer, test func(hostreport.Copy) bool) bool {
	return slices.ContainsFunc(hosts, func(p share.Peer) bool { return slices.ContainsFunc(p.Copies, test) })
}

// hasVersion reports whether a host has the job ready in this version or a later one.
func hasVersion(p share.Peer, wanted hostreport.Copy) bool {
	return slices.ContainsFunc(p.Copies, func(c hostreport.Copy) bool { return c.Job == wanted.Job && c.Ready() && c.Version >= wanted.Version })
}

// lacks counts the jobs that serve on the holder and are not ready on a host.
func (c comparison) lacks(p share.Peer) int {
	if c.holder == nil {
		return 0
	}
	ready := jobs(p, hostreport.Copy.Ready)
	return len(slices.DeleteFunc(jobs(*c.holder, hostreport.Copy.Ready), func(job string) bool { return slices.Contains(ready, job) }))
}

// beats reports whether one host is better than another: by lacking less of what
// serves now, or else by having more jobs ready, or else by being eligible.
func (c comparison) beats(p, other share.Peer) bool {
	order := cmp.Or(cmp.Compare(c.lacks(other), c.lacks(p)), cmp.Compare(len(steeredJobs(p)), len(steeredJobs(other))))
	return order > 0 || order == 0 && p.Eligible && !other.Eligible
}

// better reports whether a host beats this one.
func (c comparison) better(p share.Peer) bool { return c.beats(p, c.self) }

// fit reports whether no host is better than this one.
func (c comparison) fit() bool { return !slices.ContainsFunc(c.peers, c.better) }

// longestBroken returns the broken copy that has waited longest for another try, among these hosts' that do not hold the VIP.
func longestBroken(hosts ...share.Peer) (oldest hostreport.Copy, found bool) {
	for _, p := range hosts {
		for _, c := range p.Copies {
			if !p.Held && !c.Unsteered && c.State == hostreport.CopyBroken && (!found || c.FailedAt.Before(oldest.FailedAt)) {
				oldest, found = c, true
			}
		}
	}
	return oldest, found
}

// nextInLine reports whether no host has a job ready, and this one's broken copy is the next to be tried.
func (c comparison) nextInLine() bool {
	own, isBroken := longestBroken(c.self)
	theirs, others := longestBroken(c.peers...)
	return isBroken && !anyCopy(append([]share.Peer{c.self}, c.peers...), hostreport.Copy.Ready) && (!others || !theirs.FailedAt.Before(own.FailedAt))
}
