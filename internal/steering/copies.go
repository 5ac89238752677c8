package steering

import (
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/share"
)

const (
	// brokenAt is how many failures in a row make a copy broken. A failure gives the VIP
	// away, so without a limit a program that fails everywhere would send it round for ever.
	brokenAt = 2
	// brokenFor is how long a copy stays broken at least, if its job serves on another host.
	brokenFor = time.Minute
	// reconnect is how long a run has to connect to a plugin that has restarted.
	reconnect = 30 * time.Second
	// keepFailed is how long the failures of a run that has gone are kept for its successor.
	keepFailed = 10 * time.Minute
	// mostCopies bounds what jobs can make the plugin remember of runs that have gone.
	mostCopies = 64
)

// News is something that a `run` has said or done.
type News struct {
	// Job names the job's task, whichever allocation runs it.
	Job, Allocation  string
	Unsteered, Hooks bool
	// Phase is Gone when its connection has closed.
	Phase share.Phase
	share.Role
	HoldsLease bool
}

// Gone is the phase of a run that has exited or was killed.
const Gone share.Phase = "gone"

// Copy is what is known of one `run` on this host.
type Copy struct {
	Job        string      `json:"Task"`
	Allocation string      `json:"Allocation"`
	Unsteered  bool        `json:"Unsteered"`
	Hooks      bool        `json:"Hooks"`
	Phase      share.Phase `json:"Phase"`
	share.Role
	HoldsLease bool `json:"HoldsLease"`
	// ExpiresAt is zero while it is connected. Ended means that its allocation has ended too.
	ExpiresAt time.Time `json:"CountsUntil"`
	Ended     bool      `json:"Ended"`

	// Failures counts those since it last proved itself, was stopped or got a new version.
	Failures int       `json:"Crashes"`
	FailedAt time.Time `json:"CrashedAt"`
	// Excused means that the job has served on another host since the last of them.
	Excused bool `json:"Excused"`
	Broken  bool `json:"Broken"`

	Version uint64 `json:"Version"`
	Stage   stage  `json:"Stage"`
	// Deploying means that its deployment has yet to call it healthy or not.
	Deploying bool `json:"Deploying"`
	// Rejected means that it should exit, so that its deployment fails.
	Rejected bool `json:"Rejected"`
}

func (c Copy) connected() bool { return c.ExpiresAt.IsZero() }

// up reports whether the run would start its program, or has.
func (c Copy) up() bool {
	return !c.Rejected && (c.Phase == share.Ready || c.Phase == share.Active || c.Phase == share.Proven)
}

func (c Copy) reported() hostreport.Copy {
	r := hostreport.Copy{Job: c.Job, State: hostreport.CopyReady, Unsteered: c.Unsteered, Version: c.Version, OnTrial: c.Stage == onTrial}
	switch {
	case !c.up():
		r.State = hostreport.CopyDown
	case c.Broken:
		r.State = hostreport.CopyBroken
	case c.Phase == share.Proven:
		r.State = hostreport.CopyProven
	}
	if c.Failures > 0 {
		r.Failures, r.FailedAt = c.Failures, c.FailedAt.UTC().Truncate(time.Millisecond)
	}
	return r
}

// updateCopies returns the copies after one step.
func updateCopies(s State, in Input) []Copy {
	copies := slices.DeleteFunc(slices.Clone(s.Copies), func(c Copy) bool { return !c.connected() && !in.Now.Before(c.ExpiresAt) })
	for _, news := range in.News {
		copies = hear(copies, news, in)
	}
	for i, c := range copies {
		if c.Deploying = false; in.Watcher != nil {
			version, lives := in.Watcher.Versions[c.Allocation]
			c.Deploying = version.Deploying
			if c.Ended = !lives && !c.connected() && (c.Ended || !c.up()); lives {
				c.setVersion(version)
			}
		}
		c.advance(s)
		c.Excused = c.Failures > 0 && (c.Excused || in.Advice != nil && anyCopy(s.Peers, func(p hostreport.Copy) bool {
			return p.Job == c.Job && p.State == hostreport.CopyProven
		}))
		forgiven := c.Excused && in.Now.Sub(c.FailedAt) >= brokenFor
		c.Broken = c.Failures >= brokenAt && !forgiven || c.Failures > 0 && c.Stage == onTrial
		copies[i] = c
	}
	reject(copies, s)
	return copies
}

// hear applies one piece of news.
func hear(copies []Copy, news News, in Input) []Copy {
	i := slices.IndexFunc(copies, func(c Copy) bool { return c.Job == news.Job && c.Allocation == news.Allocation })
	if i < 0 {
		i, copies = addCopy(copies, news)
	}
	c := &copies[i]
	c.Unsteered, c.Hooks, c.ExpiresAt = news.Unsteered, news.Hooks, time.Time{}
	if c.Role, c.HoldsLease = news.Role, news.HoldsLease; news.Phase == Gone {
		c.Role, c.HoldsLease = share.Role{}, false
	}
	switch {
	case c.Phase == share.Stopping && news.Phase == share.Failing: // how it ends is no failure
		return copies
	case news.Phase == share.Proven, news.Phase == share.Stopping:
		c.Failures = 0
	case c.up() && (news.Phase == share.Failing || news.Phase == Gone):
		c.Failures, c.FailedAt, c.Excused = c.Failures+1, in.Now, false
	case c.Hooks && c.Phase == share.Ready && news.Phase == share.Starting && in.Held && news.Obstacle == "": // -promote has hung, or has failed many times
		c.Failures, c.FailedAt, c.Excused = max(c.Failures+1, brokenAt), in.Now, false
	}
	if news.Phase == Gone && c.Phase == share.Stopping {
		return slices.Delete(copies, i, i+1)
	}
	if c.Phase = news.Phase; c.Phase == Gone {
		c.ExpiresAt = in.Now.Add(keepFailed)
	}
	return copies
}

// addCopy returns the index of a new allocation's copy. That takes over the failures of the
// allocation that it replaces, until the watcher says that it has another version.
func addCopy(copies []Copy, news News) (int, []Copy) {
	added := Copy{Job: news.Job}
	i := slices.IndexFunc(copies, func(c Copy) bool { return c.Job == news.Job && !c.connected() })
	if i >= 0 && copies[i].Version != 0 {
		added = copies[i]
	} else if i < 0 && len(copies) >= mostCopies {
		i = slices.IndexFunc(copies, func(c Copy) bool { return !c.connected() })
	}
	if added.Allocation, added.Phase = news.Allocation, share.Starting; i < 0 {
		return len(copies), append(copies, added)
	}
	copies[i] = added
	return i, copies
}
