//go:build chaos

package chaos

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// Random faults revive an allocation only once in some hundreds, so this aims at it.
// It is a race within Nomad, which only some attempts win, so it takes several minutes.
func TestStatusReportsARevivedAllocation(t *testing.T) {
	t.Parallel()
	c := startCluster(t, layout{followers: true})
	for attempt := 1; c.tally.Rounds[judge.Revived] == 0; attempt++ {
		if attempt > 40 {
			t.Fatal("this Nomad revives no allocation: take that limit out of docs/failure-modes.md")
		}
		c.stage(c.others(c.nomadLeader())[0])
		c.play(fault{kind: kind{name: "an allocation ends behind a frozen leader", strike: endBehindFrozenLeader}})
	}
}

// endBehindFrozenLeader has a guarded allocation report its start to a frozen leader, and its end to the next.
func endBehindFrozenLeader(t target) func() {
	leader := t.nomadLeader()
	t.heir = t.hosts(func(h *lab.Host) bool { return h != leader && h != t.host })[0]
	ask := func(command string) string { return strings.TrimSpace(t.heir.Try(command).Stdout) }
	id := ask(`nomad job allocs -t '{{range .}}{{if and (eq .NodeName "` + t.heir.Name + `") (eq .ClientStatus "running")}}{{.ID}}{{end}}{{end}}' writer`)
	is := func(status string) func() error {
		return func() error { return lab.Equal(ask(`nomad alloc status -t '{{.ClientStatus}}' `+id), status) }
	}

	t.freeze(leader, lab.NomadAgent)
	moved := move(t)
	t.Await("the writer to start", func() error { return lab.Equal(t.heir.Listens(writerPort), true) })
	moved()
	t.Await("a new leader", func() error {
		return lab.Equal(strings.Contains(ask("nomad operator api /v1/status/leader"), leader.IP+":"), false)
	})
	t.maintain(true, t.heir)
	t.Await("the servers to know of the end", is("failed"))
	t.thaw(leader, lab.NomadAgent)
	_, _ = poll(5*time.Second, 0, func() error { return lab.Equal(is("failed")() == nil, false) }) // unless the attempt has lost the race
	return func() { t.maintain(false, t.heir) }
}

// The server can still hear of its leader in time, by gossip, so this too takes some attempts.
func TestWatcherRecoversWhenItsServerHearsOfTheLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, layout{followers: true})
	if len(c.lackingLeader()) > 0 {
		t.Fatal("a server seems to lack its leader before any fault")
	}
	for attempt, lacked := 1, false; !lacked; attempt++ {
		if attempt > 10 {
			t.Fatal("this Nomad's servers always know their leader: take that limit out of docs/failure-modes.md")
		}
		c.play(fault{kind: kind{name: "a server misses the return of the next leader", strike: func(t target) func() {
			missNextLeader(t)
			lacked = len(t.lackingLeader()) > 0
			return nil
		}}})
	}
}

// missNextLeader has a server join while another is cut off, and be cut off itself while that one returns and takes the lead.
func missNextLeader(t target) {
	leader := t.nomadLeader()
	next, joiner := t, t
	next.host, joiner.host = t.others(leader)[0], t.others(leader)[1]

	nextIsMissed := t.missedBy(leader, next.host)
	plugIn := pullCable(next)
	t.Await("the leader to miss a server", func() error { return lab.Equal(nextIsMissed(), true) })
	ending(lab.NomadAgent, syscall.SIGKILL)(joiner)()
	t.Await("the server to join", func() error { return lab.Equal(slices.Contains(t.liveServers(joiner.host), leader.IP), true) })
	joinerIsMissed := t.missedBy(leader, joiner.host)
	linkUp := downLink(joiner)
	plugIn()
	t.Await("the lead to pass, and the joiner to be missed", func() error {
		leader.Try("nomad operator api -X PUT '/v1/operator/raft/transfer-leadership?address=" + next.host.IP + ":4647' </dev/null")
		return lab.Equal(t.nomadLeader() == next.host && joinerIsMissed(), true)
	})
	linkUp()
}

// missedBy returns a check of whether one server has come to suspect another, or takes it for
// failed. It logs no suspicion if it has that from a peer, or took the other for failed already.
func (t target) missedBy(observer, absent *lab.Host) func() bool {
	before := len(observer.Log("nomad"))
	return func() bool {
		return strings.Contains(observer.Log("nomad")[before:], "Suspect "+absent.Name) || !slices.Contains(t.liveServers(observer), absent.IP)
	}
}
