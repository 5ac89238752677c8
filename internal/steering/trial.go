package steering

import (
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/share"
)

// Nomad calls a waiting copy healthy though its program has never run. So a deployment's first
// ready copy asks for the VIP, the next copy does not start until that one has proven itself, and
// if it fails instead, the copies that the deployment still waits for exit.

// stage is how far a copy of a new version is. It is empty for any other copy.
type stage string

const (
	// onTrial lasts until some copy of the version has proven itself.
	onTrial stage = "trial"
	// rollingOut is the copy that has. It keeps the VIP until the other hosts have its version.
	rollingOut stage = "rollout"
)

func (c *Copy) setVersion(v share.Version) {
	if v.Index == c.Version {
		return
	}
	if c.Version != 0 {
		c.Failures = 0
	}
	if c.Version, c.Stage = v.Index, ""; v.Deploying && !c.Unsteered {
		c.Stage = onTrial
	}
}

func (c Copy) sameVersion(other hostreport.Copy) bool {
	return other.Job == c.Job && other.Version == c.Version
}

// advance takes the copy to its next stage, if it is time.
func (c *Copy) advance(s State) {
	if c.Stage == onTrial && c.Phase == share.Proven {
		c.Stage = rollingOut
	}
	provenElsewhere := c.Stage == onTrial && anyCopy(s.Peers, func(p hostreport.Copy) bool { return c.sameVersion(p) && !p.OnTrial })
	rolledOut := c.Stage == rollingOut && (!s.Held || all(s.Peers, func(p share.Peer) bool { return !p.Eligible || hasVersion(p, c.reported()) }))
	if provenElsewhere || rolledOut {
		c.Stage = ""
	}
}

// wantsTrial reports whether the copy should have the VIP next. One with hooks is a replica
// that may still be empty, so it first has the deployment's min_healthy_time to catch up.
func (c Copy) wantsTrial(holder share.Peer) bool {
	return c.Stage == onTrial && c.reported().Ready() && !hasVersion(holder, c.reported()) && (!c.Hooks || !c.Deploying)
}

// reject marks the waiting copies whose version has failed its trial, and is not doing better on the holder now.
func reject(copies []Copy, s State) {
	holders := slices.DeleteFunc(slices.Clone(s.Peers), func(p share.Peer) bool { return !p.Held })
	for i, c := range copies {
		if c.Stage != onTrial || s.Held || !c.Deploying {
			copies[i].Rejected = false
			continue
		}
		failed := c.Failures > 0 || anyCopy(s.Peers, func(p hostreport.Copy) bool { return c.sameVersion(p) && p.Failures > 0 })
		copies[i].Rejected = failed && !anyCopy(holders, func(p hostreport.Copy) bool { return c.sameVersion(p) && p.Ready() })
	}
}

// AwaitsTrial reports whether an allocation should not start yet, because another host is trying its
// version. Its copies' Job starts with group, and version is 0 until the watcher has told it. Until then it
// waits even if that trial has failed, since it could not be rejected, and Nomad would call it healthy.
func (s State) AwaitsTrial(group string, version uint64) bool {
	// There is no use in waiting for a host that cannot get the VIP, unless this one could not either.
	trying := slices.DeleteFunc(slices.Clone(s.Peers), func(p share.Peer) bool {
		unfit := version != 0 && p.Value <= ValueNoOpinion && !s.hasBrokenCopy()
		return !p.Held && (s.Paused || unfit)
	})
	return !s.Held && anyCopy(trying, func(p hostreport.Copy) bool {
		return strings.HasPrefix(p.Job, group) && p.OnTrial && (version == 0 || version == p.Version && p.Ready())
	})
}
