package inspect

import (
	"slices"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Readiness says whether a host would take a VIP over, and run each of its jobs.
type Readiness string

// The answers, for a host and for a VIP. Only a VIP can be Alone.
const (
	Prepared   Readiness = "ready"
	Unsure     Readiness = "unknown"
	Unprepared Readiness = "not_ready"
	Alone      Readiness = "no_candidate" // no other host declares it
)

// Failover is what would happen if the holder died now.
type Failover struct {
	State Readiness `json:"state"`
	// To is the host that keepalived would elect, or those that it might.
	To []string `json:"to"`
	// remark is empty unless there is something to say of it. With a code, that is a problem.
	code, remark string
}

var keepalivedWords = map[vip.KeepalivedState]string{vip.KeepalivedStopped: "stopped", vip.KeepalivedFault: "in FAULT"}

// backup is a host that declares a VIP and does not hold it.
type backup struct {
	candidacy
	// lasting obstacles stay until someone acts, passing ones end by themselves, and doubts cannot be settled from here.
	lasting, passing, doubts []string
	// mayBeAbsent means that it may or may not take part in an election.
	mayBeAbsent bool
}

func (b backup) readiness() Readiness {
	switch {
	case len(b.lasting)+len(b.passing) > 0:
		return Unprepared
	case len(b.doubts) > 0:
		return Unsure
	}
	return Prepared
}

func (b backup) obstacles() []string {
	return append([]string{}, slices.Concat(b.lasting, b.passing, b.doubts)...)
}

// beats reports whether b is sure to win an election against another.
func (b backup) beats(other backup) bool {
	return !b.mayBeAbsent && b.Keepalived.CanTakeOver() && other.Reported && b.Outranks(other.Candidacy) > 0
}

// addFailover fills in the readiness of a VIP and its candidates, which are in the order of its candidacies.
func (snap *Snapshot) addFailover(v *VIP, candidacies []candidacy) {
	v.Failover = Failover{State: Unsure, To: []string{}}
	if snap.NomadErr != nil {
		return
	}
	var backups, successors []backup
	for i, candidacy := range candidacies {
		if !candidacy.Held {
			b := snap.judgeBackup(candidacy, candidacies)
			v.Candidates[i].Readiness, v.Candidates[i].Obstacles = b.readiness(), b.obstacles()
			backups = append(backups, b)
		}
	}
	for _, b := range backups {
		// A host that went down with the VIP has just lost an election, or takes no part in them.
		if !b.stale && b.Keepalived.CanTakeOver() && !slices.ContainsFunc(backups, func(other backup) bool { return other.beats(b) }) {
			successors, v.Failover.To = append(successors, b), append(v.Failover.To, b.node.Name)
		}
	}
	blocked := func(b backup) bool { return len(b.lasting) > 0 }
	is := func(r Readiness) func(backup) bool { return func(b backup) bool { return b.readiness() == r } }
	// A report may lag, so after a change a host's obstacle may already have gone. And
	// a VIP that has not got one holder has a problem line already.
	settled := len(v.Holders) == 1 && !snap.recent(changed(candidacies))
	switch {
	case len(candidacies) == 1:
		v.Failover.State = Alone
		v.Failover.remark = "no other node declares it, so it cannot fail over"
	case len(successors) == 0 || every(backups, blocked):
		if v.Failover.State = Unprepared; settled {
			v.Failover.code, v.Failover.remark = "no_ready_candidate", "no candidate is ready to take over: "+explain(backups)
		}
	case every(successors, is(Unprepared)):
		if v.Failover.State = Unprepared; settled && every(successors, blocked) {
			v.Failover.code, v.Failover.remark = "successor_not_ready", "it would go to a host that is not ready: "+explain(successors)
		}
	case every(successors, is(Prepared)):
		v.Failover.State = Prepared
	case len(v.Holders) == 1:
		v.Failover.remark = "a failover may not work: " + explain(slices.DeleteFunc(successors, is(Prepared)))
	}
}

func every[T any](list []T, test func(T) bool) bool {
	return !slices.ContainsFunc(list, func(item T) bool { return !test(item) })
}

// explain gives the first obstacle of each host.
func explain(backups []backup) string {
	var parts []string
	for _, b := range backups {
		parts = append(parts, b.node.Name+" ("+b.obstacles()[0]+")")
	}
	return vip.Abridge(parts)
}

func (snap *Snapshot) judgeBackup(s candidacy, candidacies []candidacy) backup {
	b := backup{candidacy: s, mayBeAbsent: true}
	if snap.unreachable(s.node) {
		b.lasting = append(b.lasting, "its Nomad agent is down")
		return b
	}
	switch state := s.Keepalived; {
	case !s.Reported:
		b.doubts = append(b.doubts, "it has not reported keepalived's state")
	case !state.CanTakeOver():
		b.lasting = append(b.lasting, "keepalived is "+keepalivedWords[state])
	case state != vip.KeepalivedRunning:
		b.doubts = append(b.doubts, "keepalived may be in FAULT")
	default:
		b.mayBeAbsent = false
	}
	if !s.node.DrainBegan.IsZero() {
		b.lasting = append(b.lasting, "it is draining")
	} else if !s.node.Eligible {
		b.lasting = append(b.lasting, "it is ineligible")
	}
	for _, g := range snap.dueGroups() {
		snap.addCopyObstacle(&b, g)
	}
	if i := slices.IndexFunc(candidacies, candidacy.holds); i >= 0 {
		holder := candidacies[i].node
		followers := followersOf(s.Name, holder, snap.rows)
		b.lasting = append(b.lasting, snap.misfits(s, holder, followers)...)
		if len(followers) > 0 && len(snap.overdueStops(s.node)) > 0 {
			b.doubts = append(b.doubts, "an overdue stop may keep Nomad from placing jobs there")
		}
	}
	switch s.Steering {
	case vip.SteeringBroken:
		b.lasting = append(b.lasting, "a `run -steer` keeps crashing")
	case vip.SteeringFailing:
		b.passing = append(b.passing, "a `run -steer` is failing")
	default:
	}
	if snap.JobsErr != nil {
		b.doubts = append(b.doubts, "some jobs could not be read")
	}
	return b
}

// addCopyObstacle adds why a group that waits for the VIP would not start on the backup.
func (snap *Snapshot) addCopyObstacle(b *backup, g model.Group) {
	job, rows := page.Group(g), where(snap.rows, func(row jobRow) bool { return row.group.ID() == g.ID() })
	var names []string
	for _, row := range rows {
		names = append(names, awaitedVIPs(row.group, snap.node(row.nodeID))...)
	}
	switch i := slices.IndexFunc(rows, func(row jobRow) bool { return row.nodeID == b.node.ID }); {
	case !activeOnHolder(g) || !placement.Meets(b.node.Node, g): // it is not meant to wait on this backup
	case !slices.ContainsFunc(names, b.answersTo):
		if slices.ContainsFunc(names, hasVariable) {
			b.doubts = append(b.doubts, "the VIP of "+job+" is unknown")
		}
	case i < 0 && rows[0].nodeID == "" && rows[0].State == verdict.Moving:
		b.passing = append(b.passing, job+" is being placed")
	case i < 0 || rows[i].State == verdict.Stuck && rows[i].Reason == verdict.NoCopy:
		b.lasting = append(b.lasting, job+" has no copy")
	case rows[i].Reason == verdict.Unreported:
		b.doubts = append(b.doubts, job+" is unreported")
	case rows[i].State == verdict.Stuck:
		b.lasting = append(b.lasting, job+" is "+string(rows[i].Reason))
	case rows[i].State == verdict.Moving:
		b.passing = append(b.passing, job+" is "+string(rows[i].Reason))
	}
}
