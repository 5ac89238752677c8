package run

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/lease"
	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

// settled returns a database whose primary is n1, with the others in step.
func settled(t *testing.T) (c *cluster, n1, n2, n3 *host) {
	c = newCluster(t, 1, database)
	c.pass(30 * time.Second)
	n1, n2, n3 = c.hosts[0], c.hosts[1], c.hosts[2]
	c.must(c.primary() == n1 && n2.state.reported.Phase == share.Ready && n3.state.reported.Phase == share.Ready, "it settles")
	return c, n1, n2, n3
}

func TestAPlannedHandoverPassesTheLeaseAtOnce(t *testing.T) {
	c, n1, n2, _ := settled(t)
	c.must(n1.state.reported.Release == share.ReleaseNeeded, "the plugin must ask first")
	n1.send(releaseAsked{2})
	c.pass(50 * time.Millisecond)
	c.must(n1.state.reported.Release == "" && n1.state.reported.Phase == share.Ready, "then it may hand over")
	c.moveVIP(n2)
	c.pass(200 * time.Millisecond)
	c.must(c.primary() == n2, "the new holder does not wait")
}

func TestAReleaseThatLeadsNowhereIsUndone(t *testing.T) {
	for name, end := range map[string]func(n1, n2 *host){
		"it fails":             func(_, n2 *host) { n2.unlinked = true },
		"the plugin gives up":  func(n1, _ *host) { n1.later(time.Second, func() { n1.send(releaseAsked{}) }) },
		"the plugin is frozen": func(_, _ *host) {},
	} {
		c, n1, n2, _ := settled(t)
		end(n1, n2)
		n1.send(releaseAsked{1})
		c.pass(undoAfter + time.Second)
		c.must(n1.state.reported.Phase == share.Active && n1.state.reported.Release != "", name+": it is promoted again, and a handover must wait")
		n1.send(releaseAsked{})
		c.must(n1.state.reported.Release == share.ReleaseNeeded, name+": the next handover may try again")
	}
}

func TestAReleaseIsNotUndoneWhileTheVIPMayBeLeaving(t *testing.T) {
	c, n1, _, _ := settled(t)
	for range 3 {
		n1.send(releaseAsked{2})
		c.pass(50 * time.Millisecond)
		n1.send(releaseAsked{})
		c.pass(undoAfter - time.Second)
		c.must(n1.state.reported.Phase == share.Ready, "it takes writes again")
	}
}

func TestACommandMayEndAsItGivesUpItsRole(t *testing.T) {
	for _, giveUp := range []func(*host){func(h *host) { h.send(releaseAsked{1}) }, func(h *host) { h.setVIP(false) }} {
		c, n1, _, _ := settled(t)
		giveUp(n1)
		n1.end(command, 0, func() outcome { return exited3 })
		c.pass(10 * time.Second)
		c.must(n1.exits == nil && n1.pids[command] != 0 && n1.active == n1.hasVIP, "it is started again, in the right role")
		n1.end(command, 0, func() outcome { return exited3 })
		c.pass(time.Second)
		c.must(slices.Equal(n1.exits, []int{3}), "any other end is a crash")
	}
}

func TestADeadPrimaryIsReplacedOnlyByACopyThatWasInStep(t *testing.T) {
	c, n1, n2, n3 := settled(t)
	n2.unlinked = true
	c.pass(14 * time.Second)
	n3.unlinked = true
	c.pass(6 * time.Second)
	c.must(n3.state.reported.Obstacle == verdict.NotReady, "no handover goes to a copy that lags")
	n1.crash()
	c.moveVIP(n2)
	c.pass(lease.Default - 3*time.Second)
	c.must(n3.state.reported.Phase == share.Ready, "beside a dead primary, one that lagged for a few seconds is ready")
	c.pass(time.Minute)
	c.must(c.primary() == nil && n2.state.reported.Obstacle == verdict.OutOfStep, "one that lagged for longer is never promoted")
	c.moveVIP(n3)
	c.pass(100 * time.Millisecond)
	c.must(c.primary() == n3, "the other is")
}

func TestADeadPrimaryIsReplacedWithinTheLease(t *testing.T) {
	c, n1, n2, _ := settled(t)
	n1.crash()
	c.moveVIP(n2)
	c.pass(lease.Default + 500*time.Millisecond)
	c.must(c.primary() == n2, "it has not been")
}

func TestAfterAStopWithNoReleaseOnlyThePrimaryIsInStep(t *testing.T) {
	c, n1, n2, _ := settled(t)
	for _, h := range slices.Backward(c.hosts) {
		h.send(stopAsked{syscall.SIGINT})
		c.pass(300 * time.Millisecond)
	}
	c.startAll()
	c.moveVIP(n2)
	c.pass(time.Hour)
	c.must(c.primary() == nil, "a replica may lack the last writes")
	c.moveVIP(n1)
	c.pass(100 * time.Millisecond)
	c.must(c.primary() == n1, "the primary has them")
}

func TestAfterAPowerCutThePrimaryHasAHeadStart(t *testing.T) {
	c, n1, n2, _ := settled(t)
	for _, h := range c.hosts {
		h.crash()
	}
	c.moveVIP(n2)
	n2.start()
	c.pass(2*lease.Default - time.Second)
	c.must(c.primary() == nil && n2.state.reported.Phase == share.Starting, "a replica waits, and is not ready")
	n1.start()
	c.pass(100 * time.Millisecond)
	c.must(n1.state.reported.Phase == share.Ready, "so steering would choose the primary")
	c.pass(2 * time.Second)
	c.must(c.primary() == n2, "but the wait has an end")
}

func TestALostRecordPromotesNoEmptyCopy(t *testing.T) {
	for _, text := range []string{"", "garbage"} {
		c, n1, n2, _ := settled(t)
		c.store(text)
		c.pass(time.Minute)
		c.must(c.primary() == n1 && n1.state.reported.Phase == share.Proven, "a live primary writes it again")

		for _, h := range c.hosts {
			h.crash()
		}
		c.store(text)
		n2.note, n2.has = lease.Note{}, -1
		c.moveVIP(n2)
		n2.start()
		c.pass(10 * time.Second)
		n1.start()
		c.pass(time.Hour)
		c.must(c.primary() == nil && n1.state.reported.Phase == share.Ready, "else a copy with data does")
	}
}

func TestADamagedRecordIsNotANewJob(t *testing.T) {
	for _, primaryReturns := range []bool{true, false} {
		c, n1, n2, _ := settled(t)
		for _, h := range c.hosts {
			h.crash()
		}
		c.store("garbage")
		n2.note, n2.has = lease.Note{}, -1
		c.moveVIP(n2)
		n2.start()
		c.pass(time.Hour)
		c.must(c.primary() == nil && n2.state.reported.Obstacle == verdict.OutOfStep, "an empty copy waits, however long")

		next := n1
		if primaryReturns {
			n1.start()
			c.moveVIP(n1)
		} else {
			record, _ := lease.Decode[lease.Record](c.variable.Text)
			record.Forced, c.served, next = n2.name, 0, n2
			c.store(lease.Encode(record))
		}
		c.pass(time.Minute)
		c.must(c.primary() == next, "until a copy with data returns, or it is forced")
	}
}

func TestDataFromBeforeAFreshStartIsNotOverwritten(t *testing.T) {
	c, n1, n2, _ := settled(t)
	for _, h := range c.hosts {
		h.crash()
	}
	c.store("")
	n2.note, c.served = lease.Note{}, 0
	c.moveVIP(n2)
	n2.start()
	c.pass(time.Minute)
	starts := c.starts + 1
	n1.start()
	c.pass(time.Second)
	c.must(c.primary() == n2 && c.starts == starts, "its run does not start the command")
	c.moveVIP(n1)
	c.pass(time.Hour)
	c.must(n1.pids[command] == 0, "not even with the VIP")
	c.must(n1.exits == nil && n1.state.reported.Obstacle == verdict.ForeignData, "it waits and says why, since an exit could fail a deployment for good")
}

func TestARestoredBackupIsNotTheLastPrimary(t *testing.T) {
	c, n1, _, _ := settled(t)
	backup := n1.note
	c.pass(time.Minute)
	n1.crash()
	n1.note = backup
	n1.start()
	c.pass(time.Hour)
	c.must(c.primary() == nil, "it has been promoted")
}

func TestAHostThatHasTheVIPBesideThePrimaryYields(t *testing.T) {
	c, n1, n2, _ := settled(t)
	n2.setVIP(true)
	c.pass(1900 * time.Millisecond)
	c.must(!n2.state.reported.Yields, "not while the primary may be giving way")
	c.pass(1600 * time.Millisecond)
	c.must(n2.state.reported.Yields && c.primary() == n1, "after three renewals")
	n2.setVIP(false)
	c.pass(20 * time.Second)
	c.must(n2.state.reported.Yields, "it does not come straight back")
	n1.crash()
	c.pass(5500 * time.Millisecond)
	c.must(!n2.state.reported.Yields && n2.state.reported.Phase == share.Ready, "unless the primary has died")
}

func TestWithNoServerThereIsNoPrimary(t *testing.T) {
	c, n1, _, _ := settled(t)
	n1.cutOff = true
	c.pass(10 * time.Second)
	c.must(n1.active, "an election is borne")
	c.pass(3 * time.Second)
	c.must(!n1.active && n1.pids[command] != 0 && n1.state.reported.Obstacle == verdict.LeaseUnknown, "then it is demoted, not killed")
	n1.cutOff = false
	c.pass(time.Second)
	c.must(n1.active, "it goes on as soon as they are back")
}

// After the leader's death an agent may dial it for 10 s, whenever that falls between two renewals. Its calls are then slow.
func TestADialOfADeadServerIsBorne(t *testing.T) {
	for phase := time.Duration(0); phase < 3*time.Second; phase += 50 * time.Millisecond {
		c, n1, _, _ := settled(t)
		c.pass(phase)
		for _, n1.cutOff = range []bool{true, false} {
			for range 110 {
				c.pass(100 * time.Millisecond)
				c.must(n1.active, "the primary bears 11 s with no answer")
			}
		}
	}
}
