//go:build chaos

package chaos

import (
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// Random faults revive an allocation only once in some hundreds, so this aims at it.
// It is a race within Nomad, which only some attempts win, so it takes several minutes.
func TestStatusGivesTheRemedyForARevivedAllocation(t *testing.T) {
	t.Parallel()
	c := startCluster(t, false)
	for attempt := 1; c.evidence.causes[revived] == 0; attempt++ {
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
